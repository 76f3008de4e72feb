apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cpuManagerPolicy: static
reservedSystemCPUs: 0,16
memoryManagerPolicy: Static
systemReserved: {memory: 1536Mi}
evictionHard: {memory.available: 512Mi}
reservedMemory:
- numaNode: 0
  limits: {memory: 2Gi}
topologyManagerPolicy: single-numa-node
