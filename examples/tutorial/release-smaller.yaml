# The same release, with the recommended CPU request.
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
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
        image: example.com/api:2
        resources:
          requests: {cpu: '1', memory: 1Gi}
