apiVersion: apps/v1
kind: Deployment
metadata: {name: encoder, namespace: media}
spec:
  replicas: 2
  selector:
    matchLabels: {app: encoder}
  template:
    metadata:
      labels: {app: encoder}
    spec:
      containers:
      - name: encoder
        image: example.com/encoder:1
        resources:
          requests: {cpu: '8', memory: 8Gi}
          limits: {cpu: '8', memory: 8Gi}
