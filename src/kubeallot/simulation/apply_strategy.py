"""How a client-side `kubectl apply` merges a manifest's strategy into the stored one.

A field that the manifest states wins. One that it leaves out keeps its stored value, unless the manifest that
was last applied had it: kubectl then removes it, and the API server fills in the default.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from kubeallot.api.workload import RollingUpdate, Strategy

T = TypeVar("T")


def merged_strategy(
    stored: Strategy | None, new: Strategy | None, spec_applied: Mapping[str, Any], key: str
) -> Strategy | None:
    """`key` is `strategy` or `updateStrategy`, and `spec_applied` is the spec that was last applied."""
    if stored is None or new is None:
        return _kept(new, stored, spec_applied, key)
    applied = _mapping(spec_applied.get(key))
    kind = _kept(new.type or None, stored.type, applied, "type") or ""
    limits = _kept(new.rolling_update, stored.rolling_update, applied, "rollingUpdate")
    if new.rolling_update and stored.rolling_update:
        old, own, last = stored.rolling_update, new.rolling_update, _mapping(applied.get("rollingUpdate"))
        limits = RollingUpdate(
            _kept(own.max_surge, old.max_surge, last, "maxSurge"),
            _kept(own.max_unavailable, old.max_unavailable, last, "maxUnavailable"),
            _kept(own.partition, old.partition, last, "partition"),
        )
    if key == "strategy" and new != Strategy():
        # A Deployment's strategy has the patch strategy retainKeys: only the keys that are stated survive.
        return Strategy(new.type, limits if new.rolling_update else None)
    return Strategy(kind, limits)


def _kept(new: T | None, stored: T | None, applied: Mapping[str, Any], key: str) -> T | None:
    return stored if new is None and key not in applied else new


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}
