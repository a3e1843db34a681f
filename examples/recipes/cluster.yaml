# Two idle on-demand nodes, and three spot nodes that are three quarters full.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-0
      labels: {kubernetes.io/hostname: node-0, topology.kubernetes.io/zone: zone-a, karpenter.sh/capacity-type: on-demand}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-1
      labels: {kubernetes.io/hostname: node-1, topology.kubernetes.io/zone: zone-b, karpenter.sh/capacity-type: on-demand}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-2
      labels: {kubernetes.io/hostname: node-2, topology.kubernetes.io/zone: zone-c, karpenter.sh/capacity-type: spot}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-3
      labels: {kubernetes.io/hostname: node-3, topology.kubernetes.io/zone: zone-a, karpenter.sh/capacity-type: spot}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-4
      labels: {kubernetes.io/hostname: node-4, topology.kubernetes.io/zone: zone-b, karpenter.sh/capacity-type: spot}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: batch-2, namespace: jobs}
    spec: {nodeName: node-2, containers: [{name: main, resources: {requests: {cpu: "3", memory: 12Gi}}}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: batch-3, namespace: jobs}
    spec: {nodeName: node-3, containers: [{name: main, resources: {requests: {cpu: "3", memory: 12Gi}}}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: batch-4, namespace: jobs}
    spec: {nodeName: node-4, containers: [{name: main, resources: {requests: {cpu: "3", memory: 12Gi}}}]}
