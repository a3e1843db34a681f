# Healthy, and says nothing about placement.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plain
spec:
  replicas: 3
  selector:
    matchLabels: {app: plain}
  template:
    metadata:
      labels: {app: plain}
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 100m}
