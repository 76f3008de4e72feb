# A scenario that both `kubeallot replay` and the lab can play. The lab needs the machine in this long form.
node:
  machine:
    lscpu: |
      # CPU,Core,Socket,Node,,L1d,L1i,L2,L3
      0,0,0,0,,0,0,0,0
      1,1,0,0,,1,1,1,0
    numa: [{memory: 4Gi}]
steps:
  - create:
      metadata: {name: web}
      spec: {containers: [{name: app, resources: {requests: {cpu: "1"}}}]}
  - resize:
      pod: web
      patch: {spec: {containers: [{name: app, resources: {requests: {cpu: "3"}}}]}}
