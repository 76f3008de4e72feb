"""Stores the objects that the simulation makes, without passing them off as a list from the cluster."""

from collections.abc import Callable, Hashable, Mapping

from kubeallot.api.codec import to_plain
from kubeallot.api.documents import Document
from kubeallot.api.store import ApiObject, ObjectStore

_VERSION = "version of the input"
_IS_LISTED = "is listed in the input"


def input_version(objects: ObjectStore, kind: str) -> object | None:
    """Return a token that every change except `store` replaces, or None if the kind is not listed."""
    return objects.derived(kind, _VERSION, object) if objects.is_listed(kind) else None


def input_lists(objects: ObjectStore, kind: str) -> bool:
    """Say whether an object of the kind that the store lacks is known not to exist.

    Unlike `ObjectStore.is_listed`, this stays False when `store` adds the first object of the kind. It is
    also False when the only claims are those of a manifest, since its pod may use the cluster's too.
    """

    def work_out() -> bool:
        if kind != "PersistentVolumeClaim" or not objects.namespaces(kind):
            return True
        return any(map(_is_from_cluster, objects.documents(kind)))

    return objects.is_listed(kind) and objects.derived(kind, _IS_LISTED, work_out)


def _is_from_cluster(document: Document) -> bool:
    plain = document.plain
    return bool(plain.get("status") or (plain.get("metadata") or {}).get("resourceVersion"))


def store(objects: ObjectStore, typed: ApiObject, indexes: Mapping[Hashable, object] | None = None) -> None:
    """`indexes` has those of the kind's derived indexes that are still valid after this change, by key."""
    kind = type(typed).__name__
    kept = {**(indexes or {}), _VERSION: input_version(objects, kind), _IS_LISTED: input_lists(objects, kind)}
    objects.put(Document(kind, to_plain(typed)))
    for key, value in kept.items():
        objects.derived(kind, key, _constant(value))


def _constant(value: object) -> Callable[[], object]:
    return lambda: value
