{{- if or (include "elbowroom.audit" . | fromYaml).enabled (.Values.keepSpread).enabled }}
# What has been told, for the next leader. It ships empty, because RBAC cannot limit `create` to one name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: elbowroom-audit
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: elbowroom
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: elbowroom-audit
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: elbowroom
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [elbowroom-audit]
    verbs: [get, update]
  # It never deletes the Lease, but some clusters ask for that right of whoever gives an object an owner.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [elbowroom-audit]
    verbs: [get, update, delete]
  # The server makes the Lease, since a GitOps tool may be set to leave that kind out.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: elbowroom-audit
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: elbowroom
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: elbowroom-audit
subjects:
  - kind: ServiceAccount
    name: elbowroom
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
