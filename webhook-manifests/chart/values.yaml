image:
  # No image is published. Build one, push it, and name it here.
  repository: localhost/elbowroom
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# auto, patch, deny, warn or "off". Quote "off", or YAML reads it as false.
mode: auto
# soft, hard or "off".
spread: soft
spreadKeys: [kubernetes.io/hostname, topology.kubernetes.io/zone]
# Whether the nodes can grow in number: auto, "yes" or "no".
elastic: auto
# Where Cluster Autoscaler keeps its status. A ConfigMap of that name in any other namespace is ignored.
autoscalerNamespaces: [kube-system]
logLevel: info

# The server sets pods' deletion costs, so that a scale-down keeps a Deployment's spread. For that it gets the right
# to patch pods, which a ValidatingAdmissionPolicy confines to that one annotation.
keepSpread:
  enabled: false
  writesPerSecond: 100

# The server keeps judging the workloads that run.
audit:
  enabled: true
  # Where it tells of trouble. The role may write policy reports only if reports is listed.
  outputs: [metrics, events, reports]
  # How long a new verdict must hold before it is told.
  settleSeconds: 20
  # The share of one core that it may take on a cluster that never rests, up to 25.
  cpuPercent: 10

# The first two need the Prometheus Operator's CRDs. The labels are for whatever selects each object.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Not admitted, audited or kept spread. The release's own namespace is always left out too.
excludedNamespaces: [kube-system]
# With Fail, no workload can be changed while every replica is down.
failurePolicy: Ignore
timeoutSeconds: 3
# A priority level of its own at the API server, so that others' load does not keep it from confirming a denial.
flowControl:
  enabled: true

tls:
  # A kubernetes.io/tls Secret that something else keeps, such as cert-manager. Empty lets elbowroom keep its own.
  existingSecret: ""
# For both webhook configurations, such as cert-manager.io/inject-ca-from.
webhookAnnotations: {}

replicas: 2
disruptionBudget:
  # 1 keeps a replica up through any drain, but blocks the drain of the last node that can run one.
  maxUnavailable: 100%
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 512Mi
podAnnotations: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
