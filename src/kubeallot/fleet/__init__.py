"""Simulated nodes on a real API server.

Each node runs kubeallot's kubelet with a simulated container runtime. `fleet.Fleet` registers the Nodes,
watches the pods that are bound to them, and passes each change to a `node.FleetNode`. What that kubelet
decides goes back to the API server through work queues: pod statuses, Events, Leases and NodeResourceTopology
objects. A pod's allocation is also written to its annotations, so a fleet that restarts carries on from the
API alone.

The package stands for the parts of the kubelet that talk to the API server: pkg/kubelet/config/apiserver.go,
pkg/kubelet/status, pkg/kubelet/kubelet_node_status.go and the node lease controller.
"""
