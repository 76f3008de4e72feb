"""What each node has allocatable, requested and free, and which resizes are open there."""
