"""A client for programs that keep running against an API server: requests, and list and watch."""
