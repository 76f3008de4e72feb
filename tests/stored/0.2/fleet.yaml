name: stored
nodes:
  - name: general
    count: 2
    version: "1.34"
    labels: {pool: general}
    machine: {cpus: 4, memory: 8Gi}
    kubelet: {cpuManagerPolicy: static, reservedSystemCPUs: "0"}
    capacity: {ephemeral-storage: 50Gi, example.com/dongle: 4}
