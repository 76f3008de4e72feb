# Three workloads with their pods, and two disruption budgets.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, uid: uid-web, resourceVersion: '1', namespace: shop}
spec:
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: app
        image: example.com/web:1
        resources:
          requests: {cpu: 500m}
  selector:
    matchLabels: {app: web}
  replicas: 3
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: web-7c9d8
  uid: uid-web-7c9d8
  ownerReferences:
  - {kind: Deployment, name: web, uid: uid-web, controller: true}
  namespace: shop
spec:
  replicas: 3
  selector:
    matchLabels: {app: web, pod-template-hash: 7c9d8}
  template:
    metadata:
      labels: {app: web, pod-template-hash: 7c9d8}
    spec:
      containers:
      - name: app
        image: example.com/web:1
        resources:
          requests: {cpu: 500m}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-7c9d8-4xk2p
  labels: {app: web, pod-template-hash: 7c9d8}
  ownerReferences:
  - {kind: ReplicaSet, name: web-7c9d8, uid: uid-web-7c9d8, controller: true}
  namespace: shop
spec:
  containers:
  - name: app
    image: example.com/web:1
    resources:
      requests: {cpu: 500m}
  nodeName: node-a
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-7c9d8-b7wqn
  labels: {app: web, pod-template-hash: 7c9d8}
  ownerReferences:
  - {kind: ReplicaSet, name: web-7c9d8, uid: uid-web-7c9d8, controller: true}
  namespace: shop
spec:
  containers:
  - name: app
    image: example.com/web:1
    resources:
      requests: {cpu: 500m}
  nodeName: node-c
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-7c9d8-m9fzt
  labels: {app: web, pod-template-hash: 7c9d8}
  ownerReferences:
  - {kind: ReplicaSet, name: web-7c9d8, uid: uid-web-7c9d8, controller: true}
  namespace: shop
spec:
  containers:
  - name: app
    image: example.com/web:1
    resources:
      requests: {cpu: 500m}
  nodeName: node-c
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, uid: uid-api, resourceVersion: '1', namespace: shop}
spec:
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
      - name: app
        image: example.com/api:1
        resources:
          requests: {cpu: 2500m}
  selector:
    matchLabels: {app: api}
  replicas: 2
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: api-7c9d8
  uid: uid-api-7c9d8
  ownerReferences:
  - {kind: Deployment, name: api, uid: uid-api, controller: true}
  namespace: shop
spec:
  replicas: 2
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
          requests: {cpu: 2500m}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-7c9d8-p2kx4
  labels: {app: api, pod-template-hash: 7c9d8}
  ownerReferences:
  - {kind: ReplicaSet, name: api-7c9d8, uid: uid-api-7c9d8, controller: true}
  namespace: shop
spec:
  containers:
  - name: app
    image: example.com/api:1
    resources:
      requests: {cpu: 2500m}
  nodeName: node-a
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-7c9d8-nqw7b
  labels: {app: api, pod-template-hash: 7c9d8}
  ownerReferences:
  - {kind: ReplicaSet, name: api-7c9d8, uid: uid-api-7c9d8, controller: true}
  namespace: shop
spec:
  containers:
  - name: app
    image: example.com/api:1
    resources:
      requests: {cpu: 2500m}
  nodeName: node-b
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, uid: uid-db, resourceVersion: '1', namespace: shop}
spec:
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
      - name: app
        image: example.com/db:1
        resources:
          requests: {cpu: '1'}
  selector:
    matchLabels: {app: db}
  replicas: 1
---
apiVersion: v1
kind: Pod
metadata:
  name: db-0
  labels: {app: db, controller-revision-hash: 7c9d8}
  ownerReferences:
  - {kind: StatefulSet, name: db, uid: uid-db, controller: true}
  namespace: shop
spec:
  containers:
  - name: app
    image: example.com/db:1
    resources:
      requests: {cpu: '1'}
  nodeName: node-c
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec:
  selector:
    matchLabels: {app: web}
  maxUnavailable: 1
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: shop}
spec:
  selector:
    matchLabels: {app: db}
  minAvailable: 1
