apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels: {kubernetes.io/hostname: node-a, kubernetes.io/os: linux, topology.kubernetes.io/zone: zone-1}
status:
  capacity: {cpu: '4', memory: 16Gi, pods: '110'}
  allocatable: {cpu: 3920m, memory: 15260Mi, pods: '110'}
  nodeInfo: {kubeletVersion: v1.35.2, operatingSystem: linux}
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  labels: {kubernetes.io/hostname: node-b, kubernetes.io/os: linux, topology.kubernetes.io/zone: zone-2}
status:
  capacity: {cpu: '4', memory: 16Gi, pods: '110'}
  allocatable: {cpu: 3920m, memory: 15260Mi, pods: '110'}
  nodeInfo: {kubeletVersion: v1.35.2, operatingSystem: linux}
