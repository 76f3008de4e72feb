"""Dynamic Resource Allocation: the device tracker, the allocator and CEL selectors."""
