apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: shop
spec:
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
      - name: app
        image: example.com/api:2
        resources:
          requests: {cpu: 750m, memory: 1Gi}
          limits: {memory: 2Gi}
      - name: proxy
        image: example.com/proxy:1
        resources:
          requests: {cpu: 50m, memory: 128Mi}
          limits: {memory: 256Mi}
