# A resize waits for CPU, loses some of it to a new pod, and goes through once a neighbour leaves.
version: "1.35"
node:
  machine: {cpus: 4, memory: 16Gi}
steps:
  - create:
      metadata: {name: web}
      spec: {containers: [{name: app, resources: {requests: {cpu: "1"}}}]}
  - create:
      metadata: {name: batch}
      spec: {containers: [{name: app, resources: {requests: {cpu: "2"}}}]}
  - resize:
      pod: web
      patch: {spec: {containers: [{name: app, resources: {requests: {cpu: 2500m}}}]}}
  - create:
      metadata: {name: late}
      spec: {containers: [{name: app, resources: {requests: {cpu: 500m}}}]}
  - delete: batch
