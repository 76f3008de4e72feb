"""What happens to an in-place resize, why, and what would help."""
