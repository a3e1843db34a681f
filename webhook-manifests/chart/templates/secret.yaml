{{- if not .Values.tls.existingSecret }}
# It ships empty and the server fills it, because RBAC cannot limit `create` to one name.
apiVersion: v1
kind: Secret
metadata:
  name: elbowroom-tls
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: elbowroom
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "elbowroom.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [elbowroom-tls]
    verbs: [get, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "elbowroom.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: elbowroom
subjects:
  - kind: ServiceAccount
    name: elbowroom
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
