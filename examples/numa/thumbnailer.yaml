apiVersion: apps/v1
kind: Deployment
metadata: {name: thumbnailer, namespace: media}
spec:
  replicas: 4
  selector:
    matchLabels: {app: thumbnailer}
  template:
    metadata:
      labels: {app: thumbnailer}
    spec:
      containers:
      - name: thumbnailer
        image: example.com/thumbnailer:1
        resources:
          requests: {cpu: '4', memory: 2Gi}
          limits: {cpu: '4', memory: 2Gi}
