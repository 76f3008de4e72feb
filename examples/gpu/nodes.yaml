apiVersion: v1
kind: Node
metadata:
  name: gpu-a
  labels: {kubernetes.io/hostname: gpu-a, kubernetes.io/os: linux, pool: gpu}
status:
  capacity: {cpu: '48', memory: 384Gi, pods: '110'}
  allocatable: {cpu: 47800m, memory: 380Gi, pods: '110'}
  nodeInfo: {kubeletVersion: v1.36.2, operatingSystem: linux}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-b
  labels: {kubernetes.io/hostname: gpu-b, kubernetes.io/os: linux, pool: gpu}
status:
  capacity: {cpu: '48', memory: 384Gi, pods: '110'}
  allocatable: {cpu: 47800m, memory: 380Gi, pods: '110'}
  nodeInfo: {kubeletVersion: v1.36.2, operatingSystem: linux}
