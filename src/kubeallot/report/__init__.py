"""Writing tables, JSON and HTML."""
