"""Looks into plain values whose shape has not been checked."""

from typing import Any


def value_at(plain: object, path: str) -> Any:
    """Return the value at a path such as `spec.nodeName`, or None if anything on the way is missing."""
    for key in path.split("."):
        plain = plain.get(key) if isinstance(plain, dict) else None
    return plain
