apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors:
    - cel: {expression: device.driver == "gpu.nvidia.com"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-a-gpu.nvidia.com}
spec:
  driver: gpu.nvidia.com
  nodeName: gpu-a
  pool: {name: gpu-a, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes:
        productName: {string: NVIDIA H100 80GB HBM3}
        driverVersion: {version: 570.86.15}
        resource.kubernetes.io/pcieRoot: {string: 'pci0000:00'}
      capacity:
        memory: {value: 80Gi}
    - name: gpu-1
      attributes:
        productName: {string: NVIDIA H100 80GB HBM3}
        driverVersion: {version: 570.86.15}
        resource.kubernetes.io/pcieRoot: {string: 'pci0000:00'}
      capacity:
        memory: {value: 80Gi}
    - name: gpu-2
      attributes:
        productName: {string: NVIDIA H100 80GB HBM3}
        driverVersion: {version: 570.86.15}
        resource.kubernetes.io/pcieRoot: {string: 'pci0000:80'}
      capacity:
        memory: {value: 80Gi}
    - name: gpu-3
      attributes:
        productName: {string: NVIDIA H100 80GB HBM3}
        driverVersion: {version: 570.86.15}
        resource.kubernetes.io/pcieRoot: {string: 'pci0000:80'}
      capacity:
        memory: {value: 80Gi}
      taints:
        - {key: gpu.nvidia.com/xid, value: '79', effect: NoSchedule}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-b-gpu.nvidia.com}
spec:
  driver: gpu.nvidia.com
  nodeName: gpu-b
  pool: {name: gpu-b, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes:
        productName: {string: NVIDIA L4}
        driverVersion: {version: 570.86.15}
        resource.kubernetes.io/pcieRoot: {string: 'pci0000:00'}
      capacity:
        memory: {value: 24Gi}
    - name: gpu-1
      attributes:
        productName: {string: NVIDIA L4}
        driverVersion: {version: 570.86.15}
        resource.kubernetes.io/pcieRoot: {string: 'pci0000:00'}
      capacity:
        memory: {value: 24Gi}
