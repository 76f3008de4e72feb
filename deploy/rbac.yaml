apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubeallot-watch
  namespace: kubeallot
---
# Only nodes and pods are required. Without another kind, the answers that need it are less certain.
# nodes/proxy is left out on purpose: even `get` on it allows running commands in any container.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeallot-watch
rules:
  - apiGroups: [""]
    resources:
      - nodes
      - pods
      - namespaces
      - limitranges
      - resourcequotas
      - replicationcontrollers
      - services
      - persistentvolumeclaims
      - persistentvolumes
      - events
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubeallot-watch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubeallot-watch
subjects:
  - kind: ServiceAccount
    name: kubeallot-watch
    namespace: kubeallot
