# A database of one replica, whose resize from 1 CPU to 2 is Deferred, and its disruption budget.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop, uid: uid-db, resourceVersion: '1'}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
      - name: postgres
        image: example.com/db:1
        resources:
          requests: {cpu: '1', memory: 4Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-0
  namespace: shop
  labels: {app: db, controller-revision-hash: db-5f6b7}
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: db, uid: uid-db, controller: true}
spec:
  nodeName: node-a
  containers:
  - name: postgres
    image: example.com/db:1
    resources:
      requests: {cpu: '2', memory: 4Gi}
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
  - type: PodResizePending
    status: 'True'
    reason: Deferred
    lastTransitionTime: '2026-03-02T09:14:07Z'
    message: "Node didn't have enough resource: cpu, requested: 2000, used: 2500, capacity: 3920"
  containerStatuses:
  - name: postgres
    ready: true
    state: {running: {}}
    allocatedResources: {cpu: '1', memory: 4Gi}
    resources:
      requests: {cpu: '1', memory: 4Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: shop}
spec:
  selector:
    matchLabels: {app: db}
  minAvailable: 1
