{{- if (.Values.serviceMonitor).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "elbowroom.monitoringMetadata" (list . "elbowroom" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: elbowroom
  endpoints:
    - port: admin
      # Otherwise a workload's namespace is renamed exported_namespace.
      honorLabels: true
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "elbowroom.monitoringMetadata" (list . "elbowroom" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if (.Values.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "elbowroom.monitoringMetadata" (list . "elbowroom-dashboard" .Values.dashboard.labels) | nindent 2 }}
data:
  elbowroom.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
