apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: web
  namespace: shop
spec:
  targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: web}
  updatePolicy:
    updateMode: InPlaceOrRecreate
status:
  recommendation:
    containerRecommendations:
    - containerName: app
      lowerBound: {cpu: 1200m, memory: 2500Mi}
      target: {cpu: 1500m, memory: 3Gi}
      upperBound: {cpu: "2", memory: 4Gi}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: api
  namespace: shop
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: api}
  updatePolicy:
    updateMode: "Off"
  resourcePolicy:
    containerPolicies:
    - containerName: "*"
      controlledValues: RequestsOnly
    - containerName: proxy
      mode: "Off"
status:
  recommendation:
    containerRecommendations:
    - containerName: app
      target: {cpu: 350m, memory: 786432k}
