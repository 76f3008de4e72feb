"""Reading and saving whole snapshots."""
