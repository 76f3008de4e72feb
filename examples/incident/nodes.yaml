apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels: {kubernetes.io/hostname: node-a, topology.kubernetes.io/zone: zone-1}
status:
  capacity: {cpu: '4', memory: 16Gi, pods: '110'}
  allocatable: {cpu: 3920m, memory: 15260Mi, pods: '110'}
  conditions:
  - {type: Ready, status: 'True'}
  nodeInfo: {kubeletVersion: v1.35.2, operatingSystem: linux}
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  labels: {kubernetes.io/hostname: node-b, topology.kubernetes.io/zone: zone-2}
status:
  capacity: {cpu: '4', memory: 16Gi, pods: '110'}
  allocatable: {cpu: 3920m, memory: 15260Mi, pods: '110'}
  conditions:
  - {type: Ready, status: 'True'}
  nodeInfo: {kubeletVersion: v1.35.2, operatingSystem: linux}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a
  labels: {kubernetes.io/hostname: gpu-a, topology.kubernetes.io/zone: zone-1}
spec:
  taints:
  - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
status:
  capacity: {cpu: '8', memory: 16Gi, pods: '110', nvidia.com/gpu: '2'}
  allocatable: {cpu: 7910m, memory: 15260Mi, pods: '110', nvidia.com/gpu: '1'}
  conditions:
  - {type: Ready, status: 'True'}
  nodeInfo: {kubeletVersion: v1.35.2, operatingSystem: linux}
