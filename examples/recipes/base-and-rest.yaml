# One replica on an on-demand node and the rest on spot, at any count that the autoscaler picks.
# A Service that selects app=web gets the pods of both Deployments.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web-base
spec:
  replicas: 1
  selector:
    matchLabels: {app: web, elbowroom.dev/part: base}
  template:
    metadata:
      labels: {app: web, elbowroom.dev/part: base}
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 100m}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
      topologySpreadConstraints:
        - maxSkew: 100
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: web}
          matchLabelKeys: [pod-template-hash]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web-rest
spec:
  selector:
    matchLabels: {app: web, elbowroom.dev/part: rest}
  template:
    metadata:
      labels: {app: web, elbowroom.dev/part: rest}
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 100m}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]
      topologySpreadConstraints:
        - maxSkew: 100
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: web}
          matchLabelKeys: [pod-template-hash]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: web
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web-rest}
  minReplicas: 1
  maxReplicas: 19
