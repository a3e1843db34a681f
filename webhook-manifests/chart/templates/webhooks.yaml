apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "elbowroom.metadata" . | nindent 2 }}
  annotations: {{- include "elbowroom.webhookAnnotations" . | nindent 4 }}
webhooks:
  - name: mutate.elbowroom.dev
    {{- include "elbowroom.webhook" (list . "/mutate") | nindent 4 }}
    # A later webhook that rewrites images changes whether the template is a new one.
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "elbowroom.metadata" . | nindent 2 }}
  annotations: {{- include "elbowroom.webhookAnnotations" . | nindent 4 }}
webhooks:
  - name: validate.elbowroom.dev
    {{- include "elbowroom.webhook" (list . "/validate") | nindent 4 }}
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets, deployments/scale, statefulsets/scale]
      - apiGroups: [autoscaling]
        apiVersions: [v2]
        operations: [CREATE, UPDATE]
        resources: [horizontalpodautoscalers]
