apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-pg-0
  namespace: shop
  annotations: {pv.kubernetes.io/bind-completed: 'yes'}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Gi}}
  volumeName: pv-pg-0
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-pg-0}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 100Gi}
  claimRef: {namespace: shop, name: data-pg-0}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions:
        - {key: topology.kubernetes.io/zone, operator: In, values: [zone-1]}
status: {phase: Bound}
