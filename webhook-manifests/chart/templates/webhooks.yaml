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
      - apiGroups: [keda.sh]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [scaledobjects]
      - apiGroups: [argoproj.io]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [rollouts, rollouts/scale]
  - name: hooks.elbowroom.dev
    {{- include "elbowroom.webhook" (list . "/validate") | nindent 4 }}
    rules:
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [jobs]
    # Other Jobs are many, and nobody reads their warnings.
    matchConditions:
      - name: is-a-hook
        expression: >-
          has(object.metadata.annotations) &&
          ("helm.sh/hook" in object.metadata.annotations || "argocd.argoproj.io/hook" in object.metadata.annotations)
