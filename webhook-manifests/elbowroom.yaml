# Generated from chart/ by `just manifests`. Change the chart, or patch this with kustomize.
---
# Source: elbowroom/templates/server.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: elbowroom
  labels:
    app.kubernetes.io/name: elbowroom
  namespace: "elbowroom"
spec:
  maxUnavailable: 100%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: elbowroom

---
# Source: elbowroom/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: elbowroom
  labels:
    app.kubernetes.io/name: elbowroom
  namespace: "elbowroom"
---
# Source: elbowroom/templates/secret.yaml
# It ships empty and the server fills it, because RBAC cannot limit `create` to one name.
apiVersion: v1
kind: Secret
metadata:
  name: elbowroom-tls
  namespace: "elbowroom"
  labels:
    app.kubernetes.io/name: elbowroom
type: Opaque
---
# Source: elbowroom/templates/audit.yaml
# What has been told, for the next leader. It ships empty, because RBAC cannot limit `create` to one name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: elbowroom-audit
  namespace: "elbowroom"
  labels:
    app.kubernetes.io/name: elbowroom
---
# Source: elbowroom/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: elbowroom
  labels:
    app.kubernetes.io/name: elbowroom
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, limitranges, resourcequotas, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets, controllerrevisions]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list, watch]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports]
    verbs: [list, create, patch, delete]
  - apiGroups: [openreports.io]
    resources: [reports]
    verbs: [list, create, patch, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [elbowroom]
    verbs: [get, watch, update]
---
# Source: elbowroom/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: elbowroom
  labels:
    app.kubernetes.io/name: elbowroom
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: elbowroom
subjects:
  - kind: ServiceAccount
    name: elbowroom
    namespace: "elbowroom"

---
# Source: elbowroom/templates/audit.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: elbowroom-audit
  namespace: "elbowroom"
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
# Source: elbowroom/templates/secret.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: elbowroom
  labels:
    app.kubernetes.io/name: elbowroom
  namespace: "elbowroom"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [elbowroom-tls]
    verbs: [get, watch, update]
---
# Source: elbowroom/templates/audit.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: elbowroom-audit
  namespace: "elbowroom"
  labels:
    app.kubernetes.io/name: elbowroom
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: elbowroom-audit
subjects:
  - kind: ServiceAccount
    name: elbowroom
    namespace: "elbowroom"

---
# Source: elbowroom/templates/secret.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: elbowroom
  labels:
    app.kubernetes.io/name: elbowroom
  namespace: "elbowroom"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: elbowroom
subjects:
  - kind: ServiceAccount
    name: elbowroom
    namespace: "elbowroom"

---
# Source: elbowroom/templates/server.yaml
apiVersion: v1
kind: Service
metadata:
  name: elbowroom
  labels:
    app.kubernetes.io/name: elbowroom
  namespace: "elbowroom"
spec:
  selector:
    app.kubernetes.io/name: elbowroom
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}
---
# Source: elbowroom/templates/server.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: elbowroom
  labels:
    app.kubernetes.io/name: elbowroom
  namespace: "elbowroom"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: elbowroom
  template:
    metadata:
      labels:
        app.kubernetes.io/name: elbowroom
    spec:
      serviceAccountName: elbowroom
      # A Service named elbowroom would otherwise add variables with our prefix.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # Soft, so that it rolls on a single node too.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: elbowroom
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: elbowroom
          image: "localhost/elbowroom:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --tls-secret=elbowroom/elbowroom-tls
          env:
            - name: ELBOWROOM_MODE
              value: "auto"
            - name: ELBOWROOM_SPREAD
              value: "soft"
            - name: ELBOWROOM_SPREAD_KEYS
              value: "kubernetes.io/hostname,topology.kubernetes.io/zone"
            - name: ELBOWROOM_ELASTIC
              value: "auto"
            - name: ELBOWROOM_AUTOSCALER_NAMESPACES
              value: "kube-system"
            - name: ELBOWROOM_AUDIT
              value: "on"
            - name: ELBOWROOM_AUDIT_EXCLUDED_NAMESPACES
              value: "kube-system,elbowroom"
            - name: ELBOWROOM_AUDIT_STATE_NAMESPACE
              value: "elbowroom"
            - name: ELBOWROOM_AUDIT_OUTPUTS
              value: "metrics,events,reports"
            - name: ELBOWROOM_AUDIT_SETTLE_SECONDS
              value: "20"
            - name: ELBOWROOM_AUDIT_CPU_PERCENT
              value: "10"
            - name: ELBOWROOM_LOG_LEVEL
              value: "info"
          ports:
            - name: https
              containerPort: 8443
            - name: admin
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
# Source: elbowroom/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: elbowroom
  labels:
    app.kubernetes.io/name: elbowroom
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: mutate.elbowroom.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: elbowroom
        namespace: "elbowroom"
        path: /mutate
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","elbowroom"]
        - key: elbowroom.dev/mode
          operator: NotIn
          values: ["off"]
    # A later webhook that rewrites images changes whether the template is a new one.
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets]
---
# Source: elbowroom/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: elbowroom
  labels:
    app.kubernetes.io/name: elbowroom
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: validate.elbowroom.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: elbowroom
        namespace: "elbowroom"
        path: /validate
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","elbowroom"]
        - key: elbowroom.dev/mode
          operator: NotIn
          values: ["off"]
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
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: elbowroom
        namespace: "elbowroom"
        path: /validate
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","elbowroom"]
        - key: elbowroom.dev/mode
          operator: NotIn
          values: ["off"]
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

---
# Source: elbowroom/templates/flow-control.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: elbowroom
  labels:
    app.kubernetes.io/name: elbowroom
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
            namespace: "elbowroom"
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: [get]}

---
# Source: elbowroom/templates/flow-control.yaml
# A few of the API server's seats for elbowroom alone. Among other ServiceAccounts' requests, a confirmation can miss its deadline.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: elbowroom
  labels:
    app.kubernetes.io/name: elbowroom
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
