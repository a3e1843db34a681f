# More replicas than nodes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: crowded
spec:
  replicas: 4
  selector:
    matchLabels: {app: crowded}
  template:
    metadata:
      labels: {app: crowded}
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 100m}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: crowded}
