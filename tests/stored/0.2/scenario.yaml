version: "1.36.3"
node:
  machine: {sockets: 2, coresPerSocket: 2, memory: 8Gi}
  kubelet:
    cpuManagerPolicy: static
    reservedSystemCPUs: "0"
    memoryManagerPolicy: Static
    reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]
    topologyManagerPolicy: single-numa-node
  devices: {example.com/gpu: [{id: gpu0, numa: 1}]}
steps:
  - create:
      metadata: {name: db}
      spec: {containers: [{name: app, resources: {limits: {cpu: 2, memory: 1Gi, example.com/gpu: 1}}}]}
  - restart: kubelet
