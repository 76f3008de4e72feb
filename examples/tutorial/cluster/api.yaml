# A Deployment that requests most of each node's CPU.
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop, uid: uid-api, resourceVersion: '1'}
spec:
  replicas: 3
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
      - name: app
        image: example.com/api:1
        resources:
          requests: {cpu: 2500m, memory: 1Gi}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: api-7c9d8
  namespace: shop
  uid: uid-api-7c9d8
  ownerReferences:
  - {apiVersion: apps/v1, kind: Deployment, name: api, uid: uid-api, controller: true}
spec:
  replicas: 3
  selector:
    matchLabels: {app: api, pod-template-hash: 7c9d8}
  template:
    metadata:
      labels: {app: api, pod-template-hash: 7c9d8}
    spec:
      containers:
      - name: app
        image: example.com/api:1
        resources:
          requests: {cpu: 2500m, memory: 1Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-7c9d8-b7wqn
  namespace: shop
  labels: {app: api, pod-template-hash: 7c9d8}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: api-7c9d8, uid: uid-api-7c9d8, controller: true}
spec:
  nodeName: node-a
  containers:
  - name: app
    image: example.com/api:1
    resources:
      requests: {cpu: 2500m, memory: 1Gi}
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
  containerStatuses:
  - name: app
    ready: true
    state: {running: {}}
    allocatedResources: {cpu: 2500m, memory: 1Gi}
    resources:
      requests: {cpu: 2500m, memory: 1Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-7c9d8-m9fzt
  namespace: shop
  labels: {app: api, pod-template-hash: 7c9d8}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: api-7c9d8, uid: uid-api-7c9d8, controller: true}
spec:
  nodeName: node-b
  containers:
  - name: app
    image: example.com/api:1
    resources:
      requests: {cpu: 2500m, memory: 1Gi}
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
  containerStatuses:
  - name: app
    ready: true
    state: {running: {}}
    allocatedResources: {cpu: 2500m, memory: 1Gi}
    resources:
      requests: {cpu: 2500m, memory: 1Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-7c9d8-p2kx4
  namespace: shop
  labels: {app: api, pod-template-hash: 7c9d8}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: api-7c9d8, uid: uid-api-7c9d8, controller: true}
spec:
  nodeName: node-c
  containers:
  - name: app
    image: example.com/api:1
    resources:
      requests: {cpu: 2500m, memory: 1Gi}
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
  containerStatuses:
  - name: app
    ready: true
    state: {running: {}}
    allocatedResources: {cpu: 2500m, memory: 1Gi}
    resources:
      requests: {cpu: 2500m, memory: 1Gi}
