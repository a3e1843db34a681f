{{- if dig "flowControl" "enabled" true .Values.AsMap }}
# A few of the API server's seats for elbowroom alone. Among other ServiceAccounts' requests, a confirmation can miss its deadline.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  {{- include "elbowroom.metadata" . | nindent 2 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "elbowroom.metadata" . | nindent 2 }}
spec:
  priorityLevelConfiguration:
    name: elbowroom
  matchingPrecedence: 1000
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: elbowroom
            namespace: {{ .Release.Namespace | quote }}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: [get]}
{{- end }}
