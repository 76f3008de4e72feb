"""Stores the objects that the simulation makes, and keeps what was worked out from the others."""

from collections.abc import Callable, Hashable, Mapping

from kubeallot.api.codec import to_plain
from kubeallot.api.documents import Document
from kubeallot.api.store import ApiObject, ObjectStore

# The name of a volume that the simulation provisions starts so. No real volume's name can.
NEW_VOLUME_PREFIX = "(new volume for "
_VERSION = "version of the input"


def input_version(objects: ObjectStore, kind: str) -> object:
    """Return a token that every change to the kind replaces, except for those that `store` makes."""
    return objects.derived(kind, _VERSION, object) if kind in objects.kinds() else None


def store(objects: ObjectStore, typed: ApiObject, indexes: Mapping[Hashable, object] | None = None) -> None:
    """`indexes` has those of the kind's derived indexes that are still valid after this change, by key."""
    kind = type(typed).__name__
    kept = {**(indexes or {}), _VERSION: input_version(objects, kind)}
    objects.put(Document(kind, to_plain(typed)), lists_kind=False)
    for key, value in kept.items():
        objects.derived(kind, key, _constant(value))


def _constant(value: object) -> Callable[[], object]:
    return lambda: value
