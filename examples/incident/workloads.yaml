apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers:
      - name: app
        image: example.com/api:1
        resources:
          requests: {cpu: 1200m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: report, namespace: batch}
spec:
  replicas: 2
  selector: {matchLabels: {app: report}}
  template:
    metadata: {labels: {app: report}}
    spec:
      containers:
      - name: app
        image: example.com/report:1
        resources:
          requests: {cpu: '3', memory: 1Gi}
status:
  conditions:
  - type: ReplicaFailure
    status: 'True'
    reason: FailedCreate
    message: 'pods "report-5b8d7f6c9-n4v7z" is forbidden: exceeded quota: compute, requested: requests.cpu=3, used: requests.cpu=0, limited: requests.cpu=2'
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: compute, namespace: batch}
spec:
  hard: {requests.cpu: '2'}
status:
  hard: {requests.cpu: '2'}
  used: {requests.cpu: '0'}
