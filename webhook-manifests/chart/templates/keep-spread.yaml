{{- if (.Values.keepSpread).enabled }}
# RBAC cannot limit a patch to one field, so this policy does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "elbowroom.keepSpreadMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: is-elbowroom
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:elbowroom"
  variables:
    - name: cost
      expression: '"controller.kubernetes.io/pod-deletion-cost"'
    - name: before
      expression: dyn(oldObject.metadata)
    - name: after
      expression: dyn(object.metadata)
    - name: sides
      expression: "[[variables.before, variables.after], [variables.after, variables.before]]"
  validations:
    - message: elbowroom may not change a pod's spec
      expression: object.spec == oldObject.spec
    - message: elbowroom may not change a pod's labels, owners, finalizers or other metadata
      expression: >-
        variables.sides.all(side, side[0].all(field, field in ["annotations", "managedFields"] ||
          (field in side[1] && side[0][field] == side[1][field])))
    - message: elbowroom may change no annotation of a pod but its deletion cost
      expression: >-
        variables.sides.all(side, !has(side[0].annotations) || side[0].annotations.all(key, key == variables.cost ||
          (has(side[1].annotations) && key in side[1].annotations && side[0].annotations[key] == side[1].annotations[key])))
    - message: elbowroom may not change a deletion cost that another wrote, nor the record of who wrote what
      expression: >-
        variables.sides.all(side, !has(side[0].managedFields) || side[0].managedFields.all(entry,
          (has(entry.manager) && entry.manager == "elbowroom") || (has(side[1].managedFields) && entry in side[1].managedFields)))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "elbowroom.keepSpreadMetadata" . | nindent 2 }}
spec:
  policyName: elbowroom-keep-spread
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "elbowroom.keepSpreadMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "elbowroom.keepSpreadMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: elbowroom-keep-spread
subjects:
  - kind: ServiceAccount
    name: elbowroom
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
