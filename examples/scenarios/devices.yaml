# Two GPUs, and three pods that want them.
objects:
  - {apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}}
  - {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {}}
  - apiVersion: resource.k8s.io/v1
    kind: ResourceSlice
    metadata: {name: n1-gpus}
    spec:
      driver: gpu.example.com
      nodeName: n1
      pool: {name: n1, generation: 1, resourceSliceCount: 1}
      devices: [{name: gpu-0}, {name: gpu-1}]
  - apiVersion: resource.k8s.io/v1
    kind: ResourceClaim
    metadata: {name: one}
    spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}
  - apiVersion: resource.k8s.io/v1
    kind: ResourceClaim
    metadata: {name: two}
    spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu, count: 2}}]}}
steps:
  - schedule:
      metadata: {name: small}
      spec:
        containers: &containers [{name: app, image: example.com/app:1}]
        resourceClaims: [{name: gpu, resourceClaimName: one}]
  - schedule:
      metadata: {name: large}
      spec: &large
        containers: *containers
        resourceClaims: [{name: gpu, resourceClaimName: two}]
  - delete: small
  - schedule: {metadata: {name: large-again}, spec: *large}
