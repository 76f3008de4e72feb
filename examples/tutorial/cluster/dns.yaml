apiVersion: v1
kind: Pod
metadata:
  name: coredns-5d78c-x8r2v
  namespace: kube-system
  labels: {k8s-app: kube-dns, pod-template-hash: 5d78c}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: coredns-5d78c, controller: true}
spec:
  nodeName: node-c
  containers:
  - name: coredns
    image: example.com/coredns:1
    resources:
      requests: {cpu: 100m, memory: 70Mi}
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
