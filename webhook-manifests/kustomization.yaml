apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - elbowroom.yaml
# No image is published. Build one, push it, and name it here.
images:
  - name: localhost/elbowroom
    newName: localhost/elbowroom
    newTag: 0.1.0
