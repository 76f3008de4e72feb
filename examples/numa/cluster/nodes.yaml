apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels: {kubernetes.io/hostname: node-a, kubernetes.io/os: linux}
status:
  capacity: {cpu: '32', memory: 128Gi, pods: '110'}
  allocatable: {cpu: '30', memory: 126Gi, pods: '110'}
  nodeInfo: {kubeletVersion: v1.34.3, operatingSystem: linux}
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  labels: {kubernetes.io/hostname: node-b, kubernetes.io/os: linux}
status:
  capacity: {cpu: '32', memory: 128Gi, pods: '110'}
  allocatable: {cpu: '30', memory: 126Gi, pods: '110'}
  nodeInfo: {kubeletVersion: v1.34.3, operatingSystem: linux}
