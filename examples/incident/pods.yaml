apiVersion: v1
kind: Pod
metadata:
  name: pg-0
  namespace: shop
  uid: a71e2950-a851-506b-9038-11452e7de65b
  creationTimestamp: '2026-03-02T09:14:07Z'
  labels: {app: pg}
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: pg, controller: true}
spec:
  priority: 0
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data-pg-0}}
  containers:
  - name: app
    image: example.com/pg:1
    resources:
      requests: {cpu: '2', memory: 4Gi}
status:
  phase: Pending
  conditions:
  - type: PodScheduled
    status: 'False'
    reason: Unschedulable
    lastTransitionTime: '2026-03-02T09:14:07Z'
    message: "0/3 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match PersistentVolume's node affinity, 1 node(s) had untolerated taint(s). no new claims to deallocate, preemption: 0/3 nodes are available: 1 No preemption victims found for incoming pod, 2 Preemption is not helpful for scheduling."
---
apiVersion: v1
kind: Pod
metadata:
  name: api-6d4f9c7b8-k2x9p
  namespace: shop
  uid: c05935c5-1f93-5d61-ab36-8a2c5997e79d
  creationTimestamp: '2026-03-02T07:02:11Z'
  labels: {app: api, pod-template-hash: 6d4f9c7b8}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: api-6d4f9c7b8, controller: true}
spec:
  nodeName: node-a
  priority: 0
  containers:
  - name: app
    image: example.com/api:1
    resources:
      requests: {cpu: 1200m, memory: 1Gi}
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-6d4f9c7b8-m7q4d
  namespace: shop
  uid: f4334a1f-a9b5-57ee-b921-d7dde5f8e8e9
  creationTimestamp: '2026-03-02T07:02:11Z'
  labels: {app: api, pod-template-hash: 6d4f9c7b8}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: api-6d4f9c7b8, controller: true}
spec:
  nodeName: node-a
  priority: 0
  containers:
  - name: app
    image: example.com/api:1
    resources:
      requests: {cpu: 1200m, memory: 1Gi}
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-6d4f9c7b8-w5z8t
  namespace: shop
  uid: ea6cca9d-8822-5978-9cb9-e3ab5e5fac16
  creationTimestamp: '2026-03-02T07:02:11Z'
  labels: {app: api, pod-template-hash: 6d4f9c7b8}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: api-6d4f9c7b8, controller: true}
spec:
  nodeName: node-b
  priority: 0
  containers:
  - name: app
    image: example.com/api:1
    resources:
      requests: {cpu: 1200m, memory: 1Gi}
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: infer-7b9c6d5f4-b6n2v
  namespace: ml
  uid: f8a4f15a-5c09-579b-b260-ffa301eb347a
  creationTimestamp: '2026-03-02T06:30:00Z'
  labels: {app: infer, pod-template-hash: 7b9c6d5f4}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: infer-7b9c6d5f4, controller: true}
spec:
  nodeName: gpu-a
  priority: 0
  tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  containers:
  - name: app
    image: example.com/infer:1
    resources:
      requests: {cpu: '1', memory: 4Gi}
      limits: {nvidia.com/gpu: '1'}
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: infer-7b9c6d5f4-c8r5h
  namespace: ml
  uid: cbafb5c0-42f5-54c8-8365-9fb7d8d18529
  creationTimestamp: '2026-03-02T08:51:00Z'
  labels: {app: infer, pod-template-hash: 7b9c6d5f4}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: infer-7b9c6d5f4, controller: true}
spec:
  nodeName: gpu-a
  priority: 0
  tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  containers:
  - name: app
    image: example.com/infer:1
    resources:
      requests: {cpu: '1', memory: 4Gi}
      limits: {nvidia.com/gpu: '1'}
status:
  phase: Failed
  reason: UnexpectedAdmissionError
  message: 'Pod was rejected: Allocate failed due to requested number of devices unavailable for nvidia.com/gpu. Requested: 1, Available: 0, which is unexpected'
---
apiVersion: v1
kind: Pod
metadata:
  name: infer-7b9c6d5f4-f3j7w
  namespace: ml
  uid: b5e32ef3-0de8-512b-96c1-f63d6e82eb5b
  creationTimestamp: '2026-03-02T08:51:01Z'
  labels: {app: infer, pod-template-hash: 7b9c6d5f4}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: infer-7b9c6d5f4, controller: true}
spec:
  nodeName: gpu-a
  priority: 0
  tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  containers:
  - name: app
    image: example.com/infer:1
    resources:
      requests: {cpu: '1', memory: 4Gi}
      limits: {nvidia.com/gpu: '1'}
status:
  phase: Failed
  reason: UnexpectedAdmissionError
  message: 'Pod was rejected: Allocate failed due to requested number of devices unavailable for nvidia.com/gpu. Requested: 1, Available: 0, which is unexpected'
---
apiVersion: v1
kind: Pod
metadata:
  name: infer-7b9c6d5f4-t5x9c
  namespace: ml
  uid: d0eb70ee-60e0-56e3-a715-24caf87ee6ee
  creationTimestamp: '2026-03-02T08:51:02Z'
  labels: {app: infer, pod-template-hash: 7b9c6d5f4}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: infer-7b9c6d5f4, controller: true}
spec:
  nodeName: gpu-a
  priority: 0
  tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  containers:
  - name: app
    image: example.com/infer:1
    resources:
      requests: {cpu: '1', memory: 4Gi}
      limits: {nvidia.com/gpu: '1'}
status:
  phase: Failed
  reason: UnexpectedAdmissionError
  message: 'Pod was rejected: Allocate failed due to requested number of devices unavailable for nvidia.com/gpu. Requested: 1, Available: 0, which is unexpected'
