"""The files that describe one node: its hardware, its kubelet's configuration, and what runs there."""
