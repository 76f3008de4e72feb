"""Typed Kubernetes objects, quantities, pod arithmetic and the release table."""
