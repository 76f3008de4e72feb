apiVersion: v1
kind: Namespace
metadata:
  name: kubeallot
  labels:
    pod-security.kubernetes.io/enforce: restricted
