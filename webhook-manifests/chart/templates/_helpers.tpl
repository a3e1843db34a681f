{{/* One installation serves a cluster, so every object has the same fixed name. */}}
{{- define "elbowroom.metadata" -}}
name: elbowroom
labels:
  app.kubernetes.io/name: elbowroom
{{- end }}

{{- define "elbowroom.keepSpreadMetadata" -}}
name: elbowroom-keep-spread
labels:
  app.kubernetes.io/name: elbowroom
{{- end }}

{{/* What the two webhooks share. It takes the root context and a path. */}}
{{- define "elbowroom.webhook" -}}
{{- $root := index . 0 -}}
admissionReviewVersions: [v1]
clientConfig:
  service:
    name: elbowroom
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ index . 1 }}
failurePolicy: {{ $root.Values.failurePolicy }}
timeoutSeconds: {{ $root.Values.timeoutSeconds }}
sideEffects: NoneOnDryRun
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ append $root.Values.excludedNamespaces $root.Release.Namespace | uniq | toJson }}
    - key: elbowroom.dev/mode
      operator: NotIn
      values: ["off"]
{{- end }}

{{/* Without the first, AKS rewrites each namespaceSelector, and the next upgrade conflicts with it. */}}
{{- define "elbowroom.webhookAnnotations" -}}
{{- mergeOverwrite (dict "admissions.enforcer/disabled" "true") (.Values.webhookAnnotations | default dict) | toYaml -}}
{{- end }}

{{/* The audit's values. `helm upgrade --reuse-values` from a release without them brings none. */}}
{{- define "elbowroom.audit" -}}
{{- $defaults := dict "enabled" true "outputs" (list "metrics" "events" "reports") "settleSeconds" 20 "cpuPercent" 10 -}}
{{- mergeOverwrite $defaults (.Values.audit | default dict) | toYaml -}}
{{- end }}

{{/* The metadata of a monitoring object. It takes the root context, a name and more labels. */}}
{{- define "elbowroom.monitoringMetadata" -}}
name: {{ index . 1 }}
namespace: {{ (index . 0).Release.Namespace | quote }}
labels: {{- mergeOverwrite (dict "app.kubernetes.io/name" "elbowroom") (index . 2 | default dict) | toYaml | nindent 2 }}
{{- end }}
