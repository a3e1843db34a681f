{{/* One installation serves a cluster, so every object has the same fixed name. */}}
{{- define "elbowroom.metadata" -}}
name: elbowroom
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
