apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubeallot-fleet}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [nodes/status, pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, create, patch, delete]}
  - {apiGroups: [topology.node.k8s.io], resources: [noderesourcetopologies], verbs: [list, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubeallot-fleet, namespace: kube-node-lease}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update, patch, delete]}
