"""Decodes the objects that a watch brings, in a form that is small enough to keep for a large cluster."""

from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import Model, decode_quantity, field_error
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.kinds import NODE, POD, Kind
from kubeallot.api.meta import Metadata
from kubeallot.api.node import Node
from kubeallot.api.pod import ENDED_PHASES, Pod
from kubeallot.inputs.objects.odd_objects import settle_odd_objects
from kubeallot.simulation.decoding import Typed, decoded
from kubeallot.simulation.snapshot import Snapshot

T = TypeVar("T")

# An object's kind, namespace and name.
Key = tuple[str, str, str]

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_MOST_CONTROLLERS = 5000
_decode_pod = msgspec.json.Decoder(Pod, dec_hook=decode_quantity).decode
_decode_node = msgspec.json.Decoder(Node, dec_hook=decode_quantity).decode


class _Name(Model, frozen=True):
    name: str = ""
    namespace: str = ""


class _Named(Model, frozen=True):
    metadata: _Name = _Name()


class _Placement(Model, frozen=True):
    node_name: str = ""


class _Phase(Model, frozen=True):
    phase: str = ""


class _Placed(Model, frozen=True):
    spec: _Placement = _Placement()
    status: _Phase = _Phase()


_decode_name = msgspec.json.Decoder(_Named).decode


def key_in(kind: Kind, data: msgspec.Raw) -> Key:
    metadata = _decode_name(data).metadata
    return kind.name, metadata.namespace, metadata.name


def key_of(kind: Kind, item: Typed) -> Key:
    return kind.name, "" if isinstance(item, Node) else item.namespace, item.name


def occupied_node(kind: Kind, data: msgspec.Raw) -> str:
    """Return the node whose free resources an unreadable object puts in doubt, if there is one."""
    if kind is NODE:
        return key_in(kind, data)[2]
    if kind is not POD:
        return ""
    pod = msgspec.json.decode(data, type=_Placed)
    return "" if pod.status.phase in ENDED_PHASES else pod.spec.node_name


class Reader:
    """Replicas are nearly alike, so a pod shares its equal parts with an earlier pod of its controller."""

    def __init__(self) -> None:
        self._last_replica: dict[str, Pod] = {}

    def read(self, kind: Kind, data: msgspec.Raw, server_version: str) -> Typed | None:
        """Return None for an object that bears on no answer. Raise InputError for one that cannot be read."""
        try:
            if kind is POD:
                return self._shared(_decode_pod(data))
            if kind is NODE:
                return _with_readable_version(_decode_node(data), server_version)
            plain = msgspec.json.decode(data, type=dict[str, Any])
        except msgspec.ValidationError as error:
            raise field_error(error) from None
        metadata = plain.get("metadata")
        if not isinstance(metadata, dict):
            raise InputError("is missing", field="metadata")
        metadata.pop("managedFields", None)
        (metadata.get("annotations") or {}).pop(_LAST_APPLIED, None)
        # The items of a list do not state their kind.
        item = next(decoded({"apiVersion": kind.api_version, **plain, "kind": kind.name}), None)
        return item if item is None or isinstance(item, Document) else _without_last_applied(item)

    def _shared(self, pod: Pod) -> Pod:
        pod = _without_last_applied(pod)
        owners = pod.metadata.owner_references
        group = owners[0].uid if owners else ""
        if like := self._last_replica.get(group):
            status = _sharing(pod.status, like.status)
            if (own := status.container_statuses) is not (others := like.status.container_statuses):
                status = replace(status, container_statuses=_each_sharing(own, others))
            if (conditions := status.conditions) is not like.status.conditions:
                status = replace(status, conditions=_each_sharing(conditions, like.status.conditions))
            pod = Pod(_sharing(pod.metadata, like.metadata), _sharing(pod.spec, like.spec), status)
        elif len(self._last_replica) >= _MOST_CONTROLLERS:
            self._last_replica.clear()
        # Most pods that are kept are running, so one that is starting or ending would be a poor model.
        if like is None or pod.status.phase == "Running":
            self._last_replica[group] = pod
        return pod


def _sharing(new: T, like: T) -> T:
    """Return an object equal to `new` that takes from `like` every field that is equal."""
    pairs = zip(msgspec.structs.astuple(new), msgspec.structs.astuple(like), strict=True)  # type: ignore[arg-type]
    return type(new)(*[other if own == other else own for own, other in pairs])


def _each_sharing(new: tuple[T, ...], like: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(map(_sharing, new, like)) if len(new) == len(like) else new


def _without_last_applied(item: Any) -> Any:
    """kubectl keeps a copy of the whole manifest in this annotation."""
    metadata: Metadata = item.metadata
    if _LAST_APPLIED not in metadata.annotations:
        return item
    kept = {key: value for key, value in metadata.annotations.items() if key != _LAST_APPLIED}
    return replace(item, metadata=replace(metadata, annotations=kept))


def _with_readable_version(node: Node, server_version: str) -> Node:
    snapshot = Snapshot({node.name: _without_last_applied(node)}, server_version=server_version)
    settle_odd_objects(snapshot)
    return snapshot.nodes[node.name]
