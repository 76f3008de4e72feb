"""Kubernetes' strategic merge patch, on a pod as plain JSON."""

from typing import Any


class PatchError(Exception):
    """A patch that cannot be applied, in the API server's words."""


_MERGE_KEYS = {"containers": "name", "initContainers": "name"}


def strategic_merge(original: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    merged = dict(original)
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = strategic_merge(merged[key], value)
        elif isinstance(value, list) and key in _MERGE_KEYS and key in merged:
            changes = {item.get("name"): item for item in value}
            kept = [strategic_merge(item, changes.pop(item["name"], {})) for item in merged[key]]
            merged[key] = [*changes.values(), *kept]
        else:
            merged[key] = value
    return merged
