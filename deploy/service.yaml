apiVersion: v1
kind: Service
metadata:
  name: kubeallot-watch
spec:
  selector: {app.kubernetes.io/name: kubeallot-watch}
  # Prometheus has to reach an unready pod too, to learn that its view is stale.
  publishNotReadyAddresses: true
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
