apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: notebook-gpu, namespace: ml}
spec:
  devices:
    requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.nvidia.com
          allocationMode: ExactCount
          count: 1
status:
  allocation:
    devices:
      results:
        - {request: gpu, driver: gpu.nvidia.com, pool: gpu-a, device: gpu-0}
    nodeSelector:
      nodeSelectorTerms:
        - matchFields: [{key: metadata.name, operator: In, values: [gpu-a]}]
  reservedFor:
    - {resource: pods, name: notebook, uid: 5f0c2a7e-1b54-4c39-9d0e-7a61c2b8e301}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: embedder-gpu, namespace: ml}
spec:
  devices:
    requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.nvidia.com
          allocationMode: ExactCount
          count: 1
status:
  allocation:
    devices:
      results:
        - {request: gpu, driver: gpu.nvidia.com, pool: gpu-b, device: gpu-0}
    nodeSelector:
      nodeSelectorTerms:
        - matchFields: [{key: metadata.name, operator: In, values: [gpu-b]}]
  reservedFor:
    - {resource: pods, name: embedder, uid: a3d9e6b2-48f7-4a15-b6c3-0e92d5f17c44}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: trainer-gpu, namespace: ml}
spec:
  devices:
    requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.nvidia.com
          allocationMode: ExactCount
          count: 2
          selectors:
            - cel:
                expression: device.capacity["gpu.nvidia.com"].memory.isGreaterThan(quantity("40Gi"))
    constraints:
      - matchAttribute: resource.kubernetes.io/pcieRoot
