"""Turns what a caller hands to a cluster state into typed objects."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from kubeallot.api.codec import from_plain
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.kinds import DOCUMENTS, known_kind
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.workload import Controller, Workload, template_json, with_label_selector
from kubeallot.apiserver.stored_pod import as_stored

Typed = Pod | Node | Workload | Document


def decoded(item: object) -> Iterator[Typed]:
    """An object of a kind that bears on no answer gives nothing."""
    if isinstance(item, Pod):
        yield as_stored(_named(item, "Pod"))
    elif isinstance(item, Node):
        yield _named(item, "Node")
    elif isinstance(item, Workload | Document):
        yield item
    elif isinstance(item, Mapping):
        yield from _from_plain(dict(item))
    else:
        raise InputError(f"expected an API object as a dict, a Pod or a Node, found {item!r:.60}")


def _named(item: Any, kind: str) -> Any:
    if not item.metadata.name:
        raise InputError("a name is required", subject=kind, field="metadata.name")
    return item


def _from_plain(plain: dict[str, Any]) -> Iterator[Typed]:
    name = plain.get("kind")
    if not isinstance(name, str) or not name:
        raise InputError("is missing", field="kind")
    if name == "List":
        for each in from_plain(plain.get("items") or [], list[Any]):
            yield from decoded(each)
        return
    kind = known_kind(name, str(plain.get("apiVersion") or ""))
    if kind is None:
        return
    try:
        if name in ("Pod", "Node"):
            yield from decoded(from_plain(plain, Pod) if name == "Pod" else from_plain(plain, Node))
            return
        metadata = _named(from_plain({"metadata": plain.get("metadata")}, Controller), name).metadata
        namespace = (metadata.namespace or "default") if kind.namespaced else ""
        if kind in DOCUMENTS:
            yield Document(name, plain | {"metadata": plain["metadata"] | {"namespace": namespace}})
        elif workload := from_plain(with_label_selector(plain), Controller).as_workload(
            name, template_json(plain)
        ):
            yield replace(workload, metadata=replace(metadata, namespace=namespace))
    except InputError as error:
        raise error.within(subject=name) from None
