"""What ails a kubelet's state files, and how much of them can be saved."""
