"""The kubelet's state files: formats, checksums and atomic writes."""
