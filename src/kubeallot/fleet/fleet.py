"""One process's share of a fleet: how it starts, and what keeps running."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from kubeallot.client.rest.client import Client
from kubeallot.client.rest.failures import GONE, persist, together
from kubeallot.client.rest.watch import Listing, Watch
from kubeallot.fleet.events import EventWriter
from kubeallot.fleet.fleet_file import FleetFile, Shard
from kubeallot.fleet.node import FleetNode, SharedWriters
from kubeallot.fleet.node_handler import NodeEventHandler
from kubeallot.fleet.node_leases import NodeLeases
from kubeallot.fleet.pod_handler import BOUND, PODS, PodEventHandler, pods_by_node
from kubeallot.fleet.pod_writer import PodWriter
from kubeallot.fleet.recovery import StateDir
from kubeallot.fleet.registration import NODES, Registered, Registrar
from kubeallot.fleet.shard_lease import ShardLease
from kubeallot.fleet.topology_report import TopologyReporter
from kubeallot.fleet.work_queue import WorkQueue
from kubeallot.kubelet.metrics import Metrics


class Fleet:
    """Everything runs on one event loop. Nothing is written unless the shard's Lease is held."""

    def __init__(
        self,
        client: Client,
        file: FleetFile,
        shard: Shard,
        lease: ShardLease,
        state_dir: StateDir | None = None,
        is_own_cluster: bool = False,
    ) -> None:
        self.client = client
        self.metrics = Metrics()
        self.nodes: dict[str, FleetNode] = {}
        self._file = file
        self._shard = shard
        self._lease = lease
        self._state_dir = state_dir
        self._registrar = Registrar(client, file, state_dir, is_own_cluster)
        permit = lease.wait_until_held
        self.leases = NodeLeases(client, permit)
        self._pods = PodWriter(client, permit, shard, self.nodes)
        self._events = EventWriter(client, permit)
        self._topologies = TopologyReporter(client, permit, self.nodes)
        self._node_handler = NodeEventHandler(client, permit, self.nodes, self.leases.remove)
        writers = (self.leases, self._pods, self._events, self._topologies, self._node_handler)
        self.queues: list[WorkQueue[Any]] = [writer.queue for writer in writers]
        self._watches: list[Watch] = []

    @property
    def pod_count(self) -> int:
        return sum(len(node.pods) for node in self.nodes.values())

    @property
    def health_problem(self) -> str:
        """Why the nodes may be behind the API server; empty when they are not."""
        if not self._watches:
            return "starting"
        if not self._lease.is_held:
            return "the shard's lease has not been renewed"
        return next((f"not watching {each.path}" for each in self._watches if not each.is_open), "")

    async def run(self, on_ready: Callable[[], None]) -> None:
        """Run until cancelled. Raises FleetError if the fleet cannot go on."""
        await together(self.leases.run(), *(queue.run() for queue in self.queues), self._run_nodes(on_ready))

    async def finish_writes(self, seconds: float) -> None:
        """Wait for the queued writes. The next process writes an unwritten status, but Events are lost."""
        deadline = time.monotonic() + seconds
        while (len(self._pods.queue) or len(self._events.queue)) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)

    async def _run_nodes(self, on_ready: Callable[[], None]) -> None:
        version = await self._start_nodes(await self._register())
        self._watches = [
            Watch(self.client, PODS, BOUND, PodEventHandler(self.nodes, self._pods.queue.add), version),
            Watch(self.client, NODES, self._file.selector, self._node_handler),
        ]
        await together(
            self._topologies.run(), self._announce(on_ready), *(each.run() for each in self._watches)
        )

    async def _register(self) -> dict[str, Registered]:
        registered: dict[str, Registered] = {}

        def on_registered(node: Registered) -> None:
            registered[node.owner.name] = node
            self.leases.add(node.owner)

        await self._registrar.register(dict(self._file.nodes_of(self._shard)), on_registered)
        return registered

    async def _start_nodes(self, registered: dict[str, Registered]) -> str:
        """Start each node with its pods, and return the resourceVersion of that list of pods."""
        listing = Listing(self.client, PODS, BOUND)
        pods = await persist(lambda: pods_by_node(aiter(listing), registered), also=(GONE,))
        self._pods.addresses.skip(tracked.address for each in pods.values() for tracked in each)
        writers = SharedWriters(
            self._pods.queue.add, self._events.record, self._topologies.assignments_changed, self.metrics
        )
        for name, each in registered.items():
            folder = self._state_dir.path / name if self._state_dir else None
            self.nodes[name] = FleetNode(
                each.owner, each.group, each.node, pods.pop(name, []), folder, writers
            )
            await asyncio.sleep(0)
        return listing.version

    async def _announce(self, on_ready: Callable[[], None]) -> None:
        while self.health_problem:
            await asyncio.sleep(0.05)
        on_ready()
