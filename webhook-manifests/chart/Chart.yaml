apiVersion: v2
name: elbowroom
description: An admission webhook that repairs or rejects rollouts that would deadlock
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
