"""Makes the fleet's Nodes and their ResourceSlices, and removes them. It touches no other node."""

import hashlib
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import Model, decode_quantity, to_json
from kubeallot.api.meta import Metadata
from kubeallot.api.node import Node
from kubeallot.client.rest.client import STRATEGIC_PATCH, Client
from kubeallot.client.rest.failures import (
    CONFLICT,
    FORBIDDEN,
    GONE,
    NOT_FOUND,
    ApiError,
    FleetError,
    log,
    persist,
    together,
)
from kubeallot.client.rest.watch import Listing
from kubeallot.fleet.fleet_file import FleetFile, NodeGroup
from kubeallot.fleet.node_leases import LEASES
from kubeallot.fleet.node_object import SAFETY_TAINT, Owner, node_metadata, node_status
from kubeallot.fleet.recovery import STATE_MARK, StateDir
from kubeallot.fleet.resource_slices import slices_of
from kubeallot.fleet.topology_report import TOPOLOGIES
from kubeallot.inputs.annotations.fleet import FLEET_LABEL, PREFIX
from kubeallot.inputs.objects.builder import name_some

T = TypeVar("T")

NODES = "/api/v1/nodes"
SLICES = "/apis/resource.k8s.io/v1/resourceslices"

_SPEC_DIGEST = f"{PREFIX}spec-digest"
_AT_ONCE = 16
_NODE = msgspec.json.Decoder(Node, dec_hook=decode_quantity)


class _Named(Model, frozen=True):
    metadata: Metadata


class Registered(msgspec.Struct, frozen=True):
    owner: Owner
    group: NodeGroup
    node: Node


def read_node(data: bytes | msgspec.Raw) -> Node:
    """Decode a Node without its annotations, which are long and which no decision reads."""
    node = _NODE.decode(data)
    return replace(node, metadata=replace(node.metadata, annotations={}))


class Registrar:
    def __init__(
        self, client: Client, file: FleetFile, state_dir: StateDir | None, is_own_cluster: bool
    ) -> None:
        self._client = client
        self._file = file
        self._state_dir = state_dir
        self._default_taints = () if is_own_cluster else (SAFETY_TAINT,)

    async def register(
        self, wanted: dict[str, NodeGroup], on_registered: Callable[[Registered], None]
    ) -> None:
        """Register the nodes. If one of the names belongs to another node, nothing is created."""
        existing = {each.name: each for each in await _list(self._client, NODES, {})}
        self._refuse_taken([existing[name] for name in wanted if name in existing])
        in_file = {name for group in self._file.groups for name in group.node_names}
        if left := [name for name, each in existing.items() if self._owns(each) and name not in in_file]:
            log.warning("The file no longer has %s; `kubectl delete node` removes them.", name_some(left))
        slices: dict[str, list[Metadata]] = {}
        for each in await _list_if_served(self._client, SLICES, self._file.selector):
            slices.setdefault(each.owner_references[0].name if each.owner_references else "", []).append(each)

        async def register_one(name: str) -> None:
            group = wanted[name]
            node = await persist(lambda: self._put_node(name, group, existing.get(name)), also=(CONFLICT,))
            owner = Owner(self._file.name, name, node.metadata.uid)
            on_registered(Registered(owner, group, node))
            await self._put_slices(owner, group, slices.get(name, []))

        await _for_each(wanted, register_one)

    def _owns(self, node: Metadata) -> bool:
        return node.labels.get(FLEET_LABEL) == self._file.name

    def _refuse_taken(self, nodes: list[Metadata]) -> None:
        if taken := [each for each in nodes if not self._owns(each)]:
            other = taken[0].labels.get(FLEET_LABEL)
            maker = f"the fleet {other}" if other else "something else"
            raise FleetError(
                f"node name taken: {name_some([each.name for each in taken])}, made by {maker} and not by "
                f"the fleet {self._file.name}"
            )

    async def _put_node(self, name: str, group: NodeGroup, existing: Metadata | None) -> Node:
        metadata = node_metadata(self._file.name, name, group)
        mark = self._state_dir and self._state_dir.mark
        if self._state_dir and not (existing and existing.annotations.get(STATE_MARK) == mark):
            self._state_dir.discard(name)
        if existing is None:
            taints = self._default_taints if group.taints is None else group.taints
            metadata["annotations"] |= {STATE_MARK: mark} if mark else {}
            try:
                body = {"metadata": metadata, "spec": {"taints": taints}, "status": node_status(group)}
                return read_node(await self._client.request("POST", NODES, body))
            except ApiError as error:
                # Either an earlier attempt succeeded and its answer was lost, or someone else took the name.
                if error.status != CONFLICT or not (existing := await self._find(name)):
                    raise
        self._refuse_taken([existing])
        metadata["annotations"][STATE_MARK] = mark
        return await self._renew_node(metadata | {"uid": existing.uid}, group)

    async def _renew_node(self, metadata: dict[str, Any], group: NodeGroup) -> Node:
        """Update an existing Node. As with a kubelet, its taints and others' conditions are kept."""
        status = node_status(group)
        for replaced in ("capacity", "allocatable"):
            status[replaced] = {"$patch": "replace", **status[replaced]}
        path = f"{NODES}/{metadata['name']}/status"
        patch = {"metadata": metadata, "status": status}
        return read_node(await self._client.request("PATCH", path, patch, STRATEGIC_PATCH))

    async def _find(self, name: str) -> Metadata | None:
        found = await self._client.find(f"{NODES}/{name}")
        return msgspec.convert(found, _Named).metadata if found else None

    async def _put_slices(self, owner: Owner, group: NodeGroup, existing: list[Metadata]) -> None:
        wanted = {}
        for name, spec in slices_of(owner.name, group.slices).items():
            digest = hashlib.sha256(to_json([owner.uid, spec])).hexdigest()[:16]
            wanted[name, digest] = {
                "metadata": owner.metadata(name) | {"annotations": {_SPEC_DIGEST: digest}},
                "spec": spec,
            }
        for each in existing:
            if not wanted.pop((each.name, each.annotations.get(_SPEC_DIGEST, "")), None):
                await _delete(self._client, SLICES, each)
        for body in wanted.values():
            await persist(partial(self._client.put_in_place, SLICES, body), also=(CONFLICT,))


async def remove_fleet(client: Client, file: FleetFile) -> int:
    """Returns the number of nodes. The control plane deletes their pods, as it does any lost node's."""
    nodes = await _list(client, NODES, file.selector)
    await _for_each(nodes, partial(_delete, client, NODES))
    # A garbage collector would remove these with their nodes, but not every control plane runs one.
    for path in (LEASES, SLICES, TOPOLOGIES):
        owned = [each for each in await _list_if_served(client, path, file.selector) if each.owner_references]
        await _for_each(owned, partial(_delete, client, path))
    return len(nodes)


async def _delete(client: Client, path: str, target: Metadata) -> None:
    await persist(lambda: client.delete(f"{path}/{target.name}", target.uid), also=(CONFLICT,))


async def _list(client: Client, path: str, selectors: dict[str, str]) -> list[Metadata]:
    async def read() -> list[Metadata]:
        return [
            msgspec.json.decode(data, type=_Named).metadata async for data in Listing(client, path, selectors)
        ]

    return await persist(read, also=(GONE,))


async def _list_if_served(client: Client, path: str, selectors: dict[str, str]) -> list[Metadata]:
    """List a collection. One that is missing or forbidden is empty, as the fleet made nothing in it."""
    try:
        return await _list(client, path, selectors)
    except ApiError as error:
        if error.status not in (NOT_FOUND, FORBIDDEN):
            raise
        return []


async def _for_each(items: Iterable[T], call: Callable[[T], Awaitable[None]]) -> None:
    """Make the call for each item, several at a time. The first failure cancels the rest."""
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await call(item)

    await together(*(work() for _ in range(_AT_ONCE)))
