apiVersion: v1
kind: Pod
metadata: {name: notebook, namespace: ml, uid: 5f0c2a7e-1b54-4c39-9d0e-7a61c2b8e301}
spec:
  nodeName: gpu-a
  containers:
    - name: notebook
      image: example.com/notebook:1
      resources:
        requests: {cpu: '4', memory: 32Gi}
        claims: [{name: gpu}]
  resourceClaims:
    - {name: gpu, resourceClaimName: notebook-gpu}
status:
  phase: Running
  qosClass: Burstable
  containerStatuses:
    - name: notebook
      state: {running: {startedAt: '2026-03-02T09:14:00Z'}}
      allocatedResources: {cpu: '4', memory: 32Gi}
      resources:
        requests: {cpu: '4', memory: 32Gi}
---
apiVersion: v1
kind: Pod
metadata: {name: embedder, namespace: ml, uid: a3d9e6b2-48f7-4a15-b6c3-0e92d5f17c44}
spec:
  nodeName: gpu-b
  containers:
    - name: embedder
      image: example.com/embedder:1
      resources:
        requests: {cpu: '2', memory: 16Gi}
        claims: [{name: gpu}]
  resourceClaims:
    - {name: gpu, resourceClaimName: embedder-gpu}
status:
  phase: Running
  qosClass: Burstable
  containerStatuses:
    - name: embedder
      state: {running: {startedAt: '2026-03-02T09:14:00Z'}}
      allocatedResources: {cpu: '2', memory: 16Gi}
      resources:
        requests: {cpu: '2', memory: 16Gi}
---
apiVersion: v1
kind: Pod
metadata: {name: trainer, namespace: ml, uid: c71b8f40-9e2d-4d86-8a57-3f4e6b0a9d12}
spec:
  containers:
    - name: trainer
      image: example.com/trainer:1
      resources:
        requests: {cpu: '16', memory: 128Gi}
        claims: [{name: gpu}]
  resourceClaims:
    - {name: gpu, resourceClaimName: trainer-gpu}
status:
  phase: Pending
  qosClass: Burstable
  conditions:
    - type: PodScheduled
      status: 'False'
      reason: Unschedulable
      message: '0/2 nodes are available: 2 cannot allocate all claims.'
