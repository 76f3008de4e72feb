"""Talking to a cluster, through kubectl or directly to its API server."""
