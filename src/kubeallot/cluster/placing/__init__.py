"""Takes a new pod past the API server, the scheduler's filters and a node's kubelet."""
