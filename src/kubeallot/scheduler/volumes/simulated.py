"""Stores the objects that the simulation makes, without passing them off as a list from the cluster."""

from collections.abc import Callable, Hashable, Mapping

from kubeallot.api.codec import to_plain
from kubeallot.api.documents import Document
from kubeallot.api.store import ApiObject, ObjectStore

_VERSION = "version of the input"


def input_version(objects: ObjectStore, kind: str) -> object | None:
    """Return a token that every change except `store` replaces, or None if the kind is not listed."""
    return objects.derived(kind, _VERSION, object) if objects.is_listed(kind) else None


def input_lists(objects: ObjectStore, kind: str) -> bool:
    """Unlike `ObjectStore.is_listed`, this stays False when `store` adds the first object of the kind."""
    return input_version(objects, kind) is not None


def store(objects: ObjectStore, typed: ApiObject, indexes: Mapping[Hashable, object] | None = None) -> None:
    """`indexes` has those of the kind's derived indexes that are still valid after this change, by key."""
    kind = type(typed).__name__
    kept = {**(indexes or {}), _VERSION: input_version(objects, kind)}
    objects.put(Document(kind, to_plain(typed)))
    for key, value in kept.items():
        objects.derived(kind, key, _constant(value))


def _constant(value: object) -> Callable[[], object]:
    return lambda: value
