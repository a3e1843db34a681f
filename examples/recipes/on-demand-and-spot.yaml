# One replica on an on-demand node and the rest on spot. A Service selects both by `app: web`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web-steady
spec:
  replicas: 1
  selector:
    matchLabels: {app: web, capacity: on-demand}
  template:
    metadata:
      labels: {app: web, capacity: on-demand}
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 100m}
      nodeSelector:
        karpenter.sh/capacity-type: on-demand
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web-spot
spec:
  replicas: 4
  selector:
    matchLabels: {app: web, capacity: spot}
  template:
    metadata:
      labels: {app: web, capacity: spot}
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 100m}
      nodeSelector:
        karpenter.sh/capacity-type: spot
