"""A kubelet's folder of checkpoints, and what is known of the node that it belongs to."""
