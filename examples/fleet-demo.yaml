# The fleet of `make fleet-demo`.
nodes:
  - name: demo
    machine: {cpus: 4, memory: 16Gi}
