apiVersion: v1
kind: Pod
metadata:
  name: web-0
  namespace: shop
  uid: fe259b5e-8ccd-479f-b2ad-8dc4b919d738
  generation: 1
  labels: {app: web}
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: web, controller: true}
spec:
  nodeName: node-a
  priority: 0
  containers:
  - name: app
    image: example.com/web:1
    resources:
      requests: {cpu: '1', memory: 2Gi}
      limits: {memory: 3Gi}
status:
  phase: Running
  qosClass: Burstable
  containerStatuses:
  - name: app
    state:
      running: {}
    allocatedResources: {cpu: '1', memory: 2Gi}
    resources:
      requests: {cpu: '1', memory: 2Gi}
      limits: {memory: 3Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-6d4f9c7b8-k2x9p
  namespace: shop
  uid: c05935c5-1f93-4d61-ab36-8a2c5997e79d
  generation: 1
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
      requests: {cpu: 500m, memory: 1Gi}
      limits: {memory: 2Gi}
  - name: proxy
    image: example.com/proxy:1
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {memory: 256Mi}
status:
  phase: Running
  qosClass: Burstable
  containerStatuses:
  - name: app
    state:
      running: {}
    allocatedResources: {cpu: 500m, memory: 1Gi}
    resources:
      requests: {cpu: 500m, memory: 1Gi}
      limits: {memory: 2Gi}
  - name: proxy
    state:
      running: {}
    allocatedResources: {cpu: 100m, memory: 128Mi}
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {memory: 256Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: search-0
  namespace: shop
  uid: 285c0f20-a1a2-44e6-afa6-ef1520480a7e
  generation: 1
  labels: {app: search}
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: search, controller: true}
spec:
  nodeName: node-a
  priority: 0
  containers:
  - name: app
    image: example.com/search:1
    resources:
      requests: {cpu: 1500m, memory: 6Gi}
      limits: {cpu: 1500m, memory: 6Gi}
    resizePolicy:
    - {resourceName: memory, restartPolicy: RestartContainer}
status:
  phase: Running
  qosClass: Guaranteed
  containerStatuses:
  - name: app
    state:
      running: {}
    allocatedResources: {cpu: 1500m, memory: 6Gi}
    resources:
      requests: {cpu: 1500m, memory: 6Gi}
      limits: {cpu: 1500m, memory: 6Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: logs-7hq4m
  namespace: kube-system
  uid: 4d82c003-b060-4e3f-99b7-8f8f87803d6d
  generation: 1
  labels: {app: logs}
  ownerReferences:
  - {apiVersion: apps/v1, kind: DaemonSet, name: logs, controller: true}
spec:
  nodeName: node-a
  priority: 0
  containers:
  - name: logs
    image: example.com/logs:1
    resources:
      requests: {cpu: 100m, memory: 200Mi}
      limits: {memory: 500Mi}
status:
  phase: Running
  qosClass: Burstable
  containerStatuses:
  - name: logs
    state:
      running: {}
    allocatedResources: {cpu: 100m, memory: 200Mi}
    resources:
      requests: {cpu: 100m, memory: 200Mi}
      limits: {memory: 500Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  namespace: shop
  uid: 4fa44310-91b3-4314-8938-157d348ec32e
  generation: 1
  labels: {app: web}
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: web, controller: true}
spec:
  nodeName: node-b
  priority: 0
  containers:
  - name: app
    image: example.com/web:1
    resources:
      requests: {cpu: '1', memory: 2Gi}
      limits: {memory: 3Gi}
status:
  phase: Running
  qosClass: Burstable
  containerStatuses:
  - name: app
    state:
      running: {}
    allocatedResources: {cpu: '1', memory: 2Gi}
    resources:
      requests: {cpu: '1', memory: 2Gi}
      limits: {memory: 3Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-6d4f9c7b8-w8r5t
  namespace: shop
  uid: c129eb3e-e890-4462-964d-f446ac34fbdd
  generation: 1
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
      requests: {cpu: 500m, memory: 1Gi}
      limits: {memory: 2Gi}
  - name: proxy
    image: example.com/proxy:1
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {memory: 256Mi}
status:
  phase: Running
  qosClass: Burstable
  containerStatuses:
  - name: app
    state:
      running: {}
    allocatedResources: {cpu: 500m, memory: 1Gi}
    resources:
      requests: {cpu: 500m, memory: 1Gi}
      limits: {memory: 2Gi}
  - name: proxy
    state:
      running: {}
    allocatedResources: {cpu: 100m, memory: 128Mi}
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {memory: 256Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-0
  namespace: shop
  uid: 4a0b8896-cd09-4413-8f03-761b9dd027ec
  generation: 2
  labels: {app: db}
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}
spec:
  nodeName: node-b
  priority: 1000
  containers:
  - name: app
    image: example.com/db:1
    resources:
      requests: {cpu: '1', memory: 10Gi}
      limits: {cpu: '1', memory: 10Gi}
status:
  phase: Running
  qosClass: Guaranteed
  conditions:
  - {type: PodResizePending, status: 'True', reason: Deferred, message: 'Node didn''t have enough resource: memory, requested:
      10737418240, used: 6786383872, capacity: 16001269760', observedGeneration: 2, lastTransitionTime: '2026-03-02T09:14:07Z'}
  containerStatuses:
  - name: app
    state:
      running: {}
    allocatedResources: {cpu: '1', memory: 8Gi}
    resources:
      requests: {cpu: '1', memory: 8Gi}
      limits: {cpu: '1', memory: 8Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: report-5b8d7f6c9-n4v7z
  namespace: batch
  uid: a540d602-785f-4c9b-9520-5f6678e14ca4
  generation: 1
  labels: {app: report, pod-template-hash: 5b8d7f6c9}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: report-5b8d7f6c9, controller: true}
spec:
  nodeName: node-b
  priority: 0
  containers:
  - name: app
    image: example.com/report:1
    resources:
      requests: {cpu: 250m, memory: 3Gi}
      limits: {memory: 4Gi}
status:
  phase: Running
  qosClass: Burstable
  containerStatuses:
  - name: app
    state:
      running: {}
    allocatedResources: {cpu: 250m, memory: 3Gi}
    resources:
      requests: {cpu: 250m, memory: 3Gi}
      limits: {memory: 4Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: logs-c9t2d
  namespace: kube-system
  uid: 210b7ae7-2a82-4662-abf2-b732bbef7e62
  generation: 1
  labels: {app: logs}
  ownerReferences:
  - {apiVersion: apps/v1, kind: DaemonSet, name: logs, controller: true}
spec:
  nodeName: node-b
  priority: 0
  containers:
  - name: logs
    image: example.com/logs:1
    resources:
      requests: {cpu: 100m, memory: 200Mi}
      limits: {memory: 500Mi}
status:
  phase: Running
  qosClass: Burstable
  containerStatuses:
  - name: logs
    state:
      running: {}
    allocatedResources: {cpu: 100m, memory: 200Mi}
    resources:
      requests: {cpu: 100m, memory: 200Mi}
      limits: {memory: 500Mi}
