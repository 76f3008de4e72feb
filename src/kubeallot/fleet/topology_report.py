"""Each node's NodeResourceTopology, as an exporter on a real node would publish it."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from typing import Any

from kubeallot.api.kinds import KINDS
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.api.quantity import Quantity
from kubeallot.checkpoint.states import CpuState, DeviceState, MemoryState, State
from kubeallot.client.rest.client import Client
from kubeallot.client.rest.failures import ApiError
from kubeallot.fleet.fleet_file import NodeGroup
from kubeallot.fleet.node import FleetNode
from kubeallot.fleet.node_object import Owner
from kubeallot.fleet.work_queue import WorkQueue
from kubeallot.topology.allocatable import listed_reserved_cpus
from kubeallot.topology.cpu_policy import cpu_policy
from kubeallot.topology.machine import NumaNode
from kubeallot.topology.memory_accounts import Accounts, refunded

_KIND = KINDS["NodeResourceTopology"]
TOPOLOGIES = _KIND.path()

_WORKERS = 4
_DISCOVERY_SECONDS = 10

# The resource managers' states at one moment, and the UIDs of the pods in them that still run.
_Assignments = tuple[tuple[State, ...], frozenset[str]]


class TopologyReporter:
    """Writes the objects, once the cluster has their CustomResourceDefinition."""

    def __init__(
        self, client: Client, permit: Callable[[], Awaitable[None]], nodes: dict[str, FleetNode]
    ) -> None:
        self._client = client
        self._nodes = nodes
        self._is_served = False
        self._due: dict[FleetNode, _Assignments] = {}
        self.queue = WorkQueue("node topologies", self._write, permit, _WORKERS)

    async def run(self) -> None:
        while not await self._discover():
            await asyncio.sleep(_DISCOVERY_SECONDS)
        self._is_served = True
        for node in self._nodes.values():
            self._enqueue(node, _assignments(node))

    async def _discover(self) -> bool:
        with suppress(ApiError):
            return await self._client.find(f"/apis/{_KIND.api_version}") is not None
        return False

    def assignments_changed(self, node: FleetNode) -> None:
        if self._is_served:
            # The assignments are read later, when the kubelet has finished its current work.
            asyncio.get_running_loop().call_soon(self._delay, node)

    def _delay(self, node: FleetNode) -> None:
        asyncio.get_running_loop().call_later(
            node.group.topology_delay, self._enqueue, node, _assignments(node)
        )

    def _enqueue(self, node: FleetNode, assignments: _Assignments) -> None:
        self._due[node] = assignments
        self.queue.add(node)

    async def _write(self, node: FleetNode) -> None:
        assignments = self._due.get(node)
        if assignments and node.owner.name in self._nodes:
            await self._client.put_in_place(TOPOLOGIES, topology_object(node.owner, node.group, *assignments))
        if self._due.get(node) is assignments:
            self._due.pop(node, None)


def _assignments(node: FleetNode) -> _Assignments:
    return node.managers.states(), frozenset(node.with_assignments)


def topology_object(
    owner: Owner, group: NodeGroup, states: Iterable[State], running: Collection[str]
) -> dict[str, Any]:
    config, numa_nodes = group.block.config, group.block.machine.numa_nodes
    policies = {
        "topologyManagerPolicy": config.topology_manager_policy,
        "topologyManagerScope": config.topology_manager_scope,
    }
    resources = _ZoneResources(group, states, running)
    return {
        "apiVersion": _KIND.api_version,
        "kind": _KIND.name,
        "metadata": owner.metadata(owner.name),
        "attributes": [{"name": name, "value": value} for name, value in policies.items()],
        "zones": [
            {
                "name": f"node-{node.id}",
                "type": "Node",
                "costs": [
                    {"name": f"node-{other.id}", "value": distance}
                    for other, distance in zip(numa_nodes, node.distances, strict=True)
                ],
                "resources": [resources.cpus(node), *resources.memory(node), *resources.devices(node)],
            }
            for node in numa_nodes
        ],
    }


class _ZoneResources:
    """The capacity, allocatable and available amounts of each NUMA node.

    Only exclusive assignments count as used. The resource managers keep a terminated pod's assignments for a
    while, but here they count as available at once.
    """

    def __init__(self, group: NodeGroup, states: Iterable[State], running: Collection[str]) -> None:
        self._block = block = group.block
        policy = cpu_policy(block.machine, block.config, group.release)
        self._reserved = policy.reserved if policy else listed_reserved_cpus(block.config)
        self._pinned: set[int] = set()
        self._accounts: Accounts = {}
        self._devices: set[tuple[str, str]] = set()
        for state in states:
            if isinstance(state, CpuState):
                held = (each for uid, each in state.assignments.items() if uid in running)
                self._pinned.update(*(cpus for containers in held for cpus in containers.values()))
            elif isinstance(state, MemoryState):
                self._accounts = _without_ended(state, running)
            elif isinstance(state, DeviceState):
                entries = (each for each in state.assignments if each.pod_uid in running)
                self._devices = {
                    (each.resource, one) for each in entries for ids in each.devices.values() for one in ids
                }

    def cpus(self, node: NumaNode) -> dict[str, str]:
        cpus = {cpu.id for cpu in self._block.machine.cpus if cpu.numa_node == node.id}
        allocatable = cpus - self._reserved
        return _entry(CPU, len(cpus), len(allocatable), len(allocatable - self._pinned))

    def memory(self, node: NumaNode) -> list[dict[str, str]]:
        entries = []
        for resource, size in {MEMORY: node.memory or 0, **node.huge_pages}.items():
            table = self._accounts[node.id].tables.get(resource) if self._accounts else None
            figures = (size, table.allocatable, table.free) if table else (size, size, size)
            if size:
                entries.append(_entry(resource, *map(Quantity.of_bytes, figures)))
        return entries

    def devices(self, node: NumaNode) -> list[dict[str, str]]:
        entries = []
        for resource, listed in self._block.devices.items():
            if here := [(resource, each.id) for each in listed if each.numa == node.id]:
                entries.append(_entry(resource, len(here), len(here), len(set(here) - self._devices)))
        return entries


def _without_ended(state: MemoryState, running: Collection[str]) -> Accounts:
    accounts = state.numa_nodes
    for uid, containers in state.assignments.items():
        for blocks in () if uid in running else containers.values():
            for block in blocks:
                accounts = refunded(accounts, block)
    return accounts


def _entry(resource: str, *figures: object) -> dict[str, str]:
    return {
        "name": resource,
        **dict(zip(("capacity", "allocatable", "available"), map(str, figures), strict=True)),
    }
