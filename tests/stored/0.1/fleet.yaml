name: example
nodes:
  - name: general
    count: 20
    labels: {pool: general}
    machine: {cpus: 8, memory: 32Gi}
    kubelet:
      kubeReserved: {cpu: 500m, memory: 1Gi}

  # Guaranteed pods get CPUs, memory and GPUs of their own, all from one NUMA node.
  - name: gpu
    count: 4
    version: "1.34"
    labels: {pool: gpu}
    machine: {sockets: 2, coresPerSocket: 8, threadsPerCore: 2, memory: 128Gi}
    kubelet:
      cpuManagerPolicy: static
      reservedSystemCPUs: "0,16"
      memoryManagerPolicy: Static
      reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]
      topologyManagerPolicy: single-numa-node
    devices:
      example.com/gpu: [{id: gpu0, numa: 0}, {id: gpu1, numa: 0}, {id: gpu2, numa: 1}, {id: gpu3, numa: 1}]
    topologyDelay: 2s

  # These offer their devices to dynamic resource allocation, as the driver fpga.example.com.
  - name: fpga
    count: 2
    labels: {pool: fpga}
    machine: {sockets: 2, coresPerSocket: 4, memory: 32Gi}
    devices:
      example.com/fpga: [{id: fpga0, numa: 0}, {id: fpga1, numa: 1}]
    resourceSlices: true
