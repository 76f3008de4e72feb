"""Follows the fleet's Nodes: their labels and taints bear on admission, and a deleted one stops."""

from collections.abc import AsyncIterator, Awaitable, Callable

import msgspec

from kubeallot.client.rest.client import STRATEGIC_PATCH, Client
from kubeallot.client.rest.failures import ApiError, FleetError, log, warn
from kubeallot.fleet.node import FleetNode
from kubeallot.fleet.node_object import Owner, healthy_conditions
from kubeallot.fleet.registration import NODES, read_node
from kubeallot.fleet.work_queue import WorkQueue

_WORKERS = 4


class _Identity(msgspec.Struct):
    name: str
    uid: str


class _Identified(msgspec.Struct):
    metadata: _Identity


class NodeEventHandler:
    def __init__(
        self,
        client: Client,
        permit: Callable[[], Awaitable[None]],
        nodes: dict[str, FleetNode],
        on_removed: Callable[[Owner], None],
    ) -> None:
        self._client = client
        self._nodes = nodes
        self._on_removed = on_removed
        self.queue = WorkQueue("nodes", self._report_ready, permit, _WORKERS)

    async def listed(self, objects: AsyncIterator[msgspec.Raw]) -> None:
        present = set()
        async for data in objects:
            present.add(self._find(data))
            self.changed(data)
        for node in [each for each in self._nodes.values() if each not in present]:
            self._remove(node)

    def changed(self, data: msgspec.Raw) -> None:
        if (ours := self._find(data)) is None:
            return
        try:
            node = read_node(data)
        except msgspec.DecodeError as error:
            warn("reading nodes", FleetError(f"a change to {ours.owner.name} is passed over: {error}"))
            return
        ours.update_node(node)
        # The node controller marks a node as not ready when it has missed the node's heartbeats.
        if not any(each.type == "Ready" and each.status == "True" for each in node.status.conditions):
            self.queue.add(ours.owner)

    def deleted(self, data: msgspec.Raw) -> None:
        if node := self._find(data):
            self._remove(node)

    def _find(self, data: msgspec.Raw) -> FleetNode | None:
        identity = msgspec.json.decode(data, type=_Identified).metadata
        node = self._nodes.get(identity.name)
        return node if node and node.owner.uid == identity.uid else None

    def _remove(self, node: FleetNode) -> None:
        log.info("Node %s has left the fleet.", node.owner.name)
        del self._nodes[node.owner.name]
        node.stop()
        self._on_removed(node.owner)

    async def _report_ready(self, node: Owner) -> None:
        patch = {"metadata": {"uid": node.uid}, "status": {"conditions": healthy_conditions()}}
        try:
            await self._client.request("PATCH", f"{NODES}/{node.name}/status", patch, STRATEGIC_PATCH)
        except ApiError as error:
            if not error.means_object_is_gone:
                raise
