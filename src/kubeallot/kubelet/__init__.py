"""One node: admission, the allocation manager, the resize queue and actuation."""
