"""Predicts how the kubelet allots a node's CPU, memory and devices."""

__version__ = "0.1.0"
