# A release that gives api a new image, and leaves web as it is.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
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
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
      - name: app
        image: example.com/api:2
        resources:
          requests: {cpu: 2500m}
  selector:
    matchLabels: {app: api}
  replicas: 2
