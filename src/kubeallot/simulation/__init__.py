"""A cluster whose components are wired together, so that a question can try something on it.

A `Snapshot` is what was read, and a `Cluster` pairs it with releases. A `ClusterState` forks the cluster's
objects and adds a kubelet for each node that is touched. Requests go to the API server's rules, pods without
a node to the scheduler, and bound pods to their kubelet, whose statuses come back to the objects.
"""
