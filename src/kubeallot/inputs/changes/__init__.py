"""Reading what `plan` is asked to change: VPA objects, KRR reports, edited manifests and tables."""
