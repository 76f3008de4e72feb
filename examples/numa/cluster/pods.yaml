apiVersion: v1
kind: Pod
metadata:
  name: postgres-0
  namespace: data
  uid: 21636369-8b52-4b4a-97b7-50923ceb3ffd
  labels: {app: postgres}
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: postgres, controller: true}
spec:
  nodeName: node-a
  containers:
  - name: postgres
    image: example.com/postgres:1
    resources:
      requests: {cpu: '8', memory: 32Gi}
      limits: {cpu: '8', memory: 32Gi}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: packager-5c7d9f8b6-q4zt7
  namespace: media
  uid: 795b929e-9a9a-40fd-aa7b-5bf55eb561a4
  labels: {app: packager, pod-template-hash: 5c7d9f8b6}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: packager-5c7d9f8b6, controller: true}
spec:
  nodeName: node-a
  initContainers:
  - name: warm-cache
    image: example.com/warm-cache:1
    resources:
      requests: {cpu: '10', memory: 2Gi}
      limits: {cpu: '10', memory: 2Gi}
  containers:
  - name: packager
    image: example.com/packager:1
    resources:
      requests: {cpu: '8', memory: 4Gi}
      limits: {cpu: '8', memory: 4Gi}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: exporter-x7k2p
  namespace: monitoring
  uid: 9b08923d-10c6-4fd9-94b2-b8fda02f34a6
  labels: {app: exporter}
  ownerReferences:
  - {apiVersion: apps/v1, kind: DaemonSet, name: exporter, controller: true}
spec:
  nodeName: node-a
  containers:
  - name: exporter
    image: example.com/exporter:1
    resources:
      requests: {cpu: 100m, memory: 64Mi}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: encoder-7b9c6d5f4-t5x9c
  namespace: media
  uid: 65aa9c82-79f2-48b0-8cb4-a0d7d6225675
  labels: {app: encoder, pod-template-hash: 7b9c6d5f4}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: encoder-7b9c6d5f4, controller: true}
spec:
  nodeName: node-a
  containers:
  - name: encoder
    image: example.com/encoder:1
    resources:
      requests: {cpu: '8', memory: 8Gi}
      limits: {cpu: '8', memory: 8Gi}
status: {phase: Failed, reason: TopologyAffinityError, message: 'Pod was rejected: Resources cannot be allocated
    with Topology locality'}
---
apiVersion: v1
kind: Pod
metadata:
  name: kafka-0
  namespace: data
  uid: 781f9c58-d664-4fa9-a8a8-529f035efa25
  labels: {app: kafka}
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: kafka, controller: true}
spec:
  nodeName: node-b
  containers:
  - name: kafka
    image: example.com/kafka:1
    resources:
      requests: {cpu: '14', memory: 24Gi}
      limits: {cpu: '14', memory: 24Gi}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: encoder-7b9c6d5f4-h8m2w
  namespace: media
  uid: 31162427-3bfd-4d33-8d00-38ec42650644
  labels: {app: encoder, pod-template-hash: 7b9c6d5f4}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: encoder-7b9c6d5f4, controller: true}
spec:
  nodeName: node-b
  containers:
  - name: encoder
    image: example.com/encoder:1
    resources:
      requests: {cpu: '8', memory: 8Gi}
      limits: {cpu: '8', memory: 8Gi}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: exporter-b5n9d
  namespace: monitoring
  uid: 8a7d43b5-7863-4074-b797-0386fee29476
  labels: {app: exporter}
  ownerReferences:
  - {apiVersion: apps/v1, kind: DaemonSet, name: exporter, controller: true}
spec:
  nodeName: node-b
  containers:
  - name: exporter
    image: example.com/exporter:1
    resources:
      requests: {cpu: 100m, memory: 64Mi}
status: {phase: Running}
