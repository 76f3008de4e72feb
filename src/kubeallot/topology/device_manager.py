"""The device manager: which container has which devices of the device plugins."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Container, Pod
from kubeallot.api.release import Behaviour, Release
from kubeallot.api.requests import Amounts, served_by_dra
from kubeallot.checkpoint.states import DeviceAssignment, DeviceState
from kubeallot.topology.hints import (
    MOST_NUMA_NODES,
    Hints,
    Mask,
    TopologyHint,
    counted_hints,
    fewest_nodes,
    mask_of,
)
from kubeallot.topology.machine import Machine, PluginDevice, PluginDevices
from kubeallot.topology.outcome import AllocationError, Demand
from kubeallot.topology.pinning import IsStale, asked, init_container_names

NO_NODE = -1


class DeviceManager:
    def __init__(
        self, machine: Machine, devices: PluginDevices, state: DeviceState, release: Release
    ) -> None:
        self._release = release
        self._hints_cover_every_node = release.has(Behaviour.DEVICE_HINTS_COVER_EVERY_NUMA_NODE)
        self._numa_nodes = [node.id for node in machine.numa_nodes]
        # A checkpoint tells only where the devices in use lie, which is too little to align by.
        self._node_of = {resource: dict.fromkeys(ids, NO_NODE) for resource, ids in state.registered.items()}
        for resource, listed in devices.items():
            self._node_of[resource] = {
                each.id: NO_NODE if each.numa is None else each.numa for each in listed
            }
        self.state = replace(state, registered={name: tuple(ids) for name, ids in self._node_of.items()})
        # By pod UID, but only for the pod that was last allocated; then by resource.
        self._reusable: dict[str, dict[str, set[str]]] = {}

    @property
    def unplaced_resources(self) -> list[str]:
        """The resources whose devices lie on NUMA nodes, but are known only from the checkpoint."""
        placed = {entry.resource for entry in self.state.assignments if entry.devices.keys() - {NO_NODE}}
        return sorted(resource for resource in placed if not self._has_nodes(resource))

    def stalling_resources(self, pod: Pod) -> list[str]:
        """Return the pod's resources whose hints this kubelet would never finish listing."""
        if not self._hints_cover_every_node or len(self._numa_nodes) <= MOST_NUMA_NODES:
            return []
        return sorted(filter(self._has_nodes, asked(pod, None, partial(self._limits, pod))))

    def held(self, pod_uid: str) -> dict[str, PluginDevices]:
        held: dict[str, PluginDevices] = {}
        for entry in self.state.assignments:
            if entry.pod_uid == pod_uid:
                held.setdefault(entry.container, {})[entry.resource] = tuple(
                    PluginDevice(device, None if node == NO_NODE else node)
                    for node, ids in sorted(entry.devices.items())
                    for device in sorted(ids)
                )
        return held

    def hints(self, pod: Pod, container: Container | None) -> list[Hints]:
        return [
            self._hints(pod, container, resource, need)
            for resource, need in asked(pod, container, partial(self._limits, pod)).items()
            if self._has_nodes(resource)
        ]

    def allocate(self, pod: Pod, container: Container, affinity: TopologyHint) -> Refusal | None:
        reusable = dict(self._reusable.get(pod.uid, {}))
        for resource, need in self._limits(pod, container).items():
            try:
                ids = self._assign(pod, container, resource, need, affinity.mask)
            except AllocationError as error:
                return error.refusal
            before = reusable.get(resource, set())
            reusable[resource] = before | ids if container.name in init_container_names(pod) else before - ids
        self._reusable = {pod.uid: reusable}
        return None

    def release(self, is_stale: IsStale) -> None:
        kept = tuple(
            entry for entry in self.state.assignments if not is_stale(entry.pod_uid, entry.container)
        )
        if len(kept) < len(self.state.assignments):
            self.state = replace(self.state, assignments=kept)
            holders = {entry.pod_uid for entry in kept}
            self._reusable = {uid: ids for uid, ids in self._reusable.items() if uid in holders}

    def demands(self, pod: Pod, container: Container | None) -> list[Demand]:
        demands = []
        for resource, need in asked(pod, container, partial(self._limits, pod)).items():
            reusable = self._reusable_ids(pod, resource)
            usable = self._free(resource) | reusable | self._own(pod, container, resource)
            free = self._count(resource, usable)
            if nowhere := len(usable) - sum(free.values()):
                free[NO_NODE] = nowhere
            tied_by = {
                init.name: nodes
                for init in pod.spec.init_containers
                if (nodes := self._nodes(resource, self._own(pod, init, resource) & reusable))
            }
            width = fewest_nodes(need, self._count(resource, self._node_of[resource]))
            demands.append(Demand(resource, need, free, width, tied_by))
        return demands

    def _limits(self, pod: Pod, container: Container) -> Amounts:
        limits, left_to_dra = container.resources.limits, served_by_dra(pod, self._release)
        registered = sorted(limits.keys() & self._node_of.keys())
        return {resource: limits[resource].value for resource in registered if resource not in left_to_dra}

    def _has_nodes(self, resource: str) -> bool:
        return any(node != NO_NODE for node in self._node_of.get(resource, {}).values())

    def _free(self, resource: str) -> set[str]:
        return self._node_of[resource].keys() - _ids(self.state.assignments, resource)

    def _own(self, pod: Pod, container: Container | None, resource: str) -> set[str]:
        entries = [entry for entry in self.state.assignments if entry.pod_uid == pod.uid]
        return _ids((each for each in entries if not container or each.container == container.name), resource)

    def _reusable_ids(self, pod: Pod, resource: str) -> set[str]:
        return self._reusable.get(pod.uid, {}).get(resource, set())

    def _count(self, resource: str, ids: Iterable[str]) -> dict[int, int]:
        on_node = Counter(map(self._node_of[resource].get, ids))
        return {node: on_node[node] for node in self._numa_nodes}

    def _nodes(self, resource: str, ids: Iterable[str]) -> tuple[int, ...]:
        return tuple(node for node, count in self._count(resource, ids).items() if count)

    def _hints(self, pod: Pod, container: Container | None, resource: str, need: int) -> Hints:
        own = self._own(pod, container, resource)
        if own and len(own) != need:
            return Hints(resource)
        reusable = set() if own else self._reusable_ids(pod, resource)
        usable = self._count(resource, own or self._free(resource) | reusable)
        installed = self._count(resource, self._node_of[resource])
        if not self._hints_cover_every_node and any(installed.values()):
            installed = {node: count for node, count in installed.items() if count}
        return counted_hints(resource, need, usable, installed, mask_of(self._nodes(resource, reusable)))

    def _assign(
        self, pod: Pod, container: Container, resource: str, need: int, mask: Mask | None
    ) -> set[str]:
        own = self._own(pod, container, resource)
        if own and len(own) != need:
            who = f'pod "{pod.uid}" container "{container.name}"'
            cause = f'{who} changed request for resource "{resource}" from {len(own)} to {need}'
            raise AllocationError(cause, resource=resource)
        if own or not need:
            return own
        chosen = self._choose(resource, need, self._reusable_ids(pod, resource), mask)
        by_node: dict[int, tuple[str, ...]] = {}
        for device in sorted(chosen):
            node = self._node_of[resource].get(device, NO_NODE)
            by_node[node] = (*by_node.get(node, ()), device)
        entry = DeviceAssignment(pod.uid, container.name, resource, by_node)
        self.state = replace(self.state, assignments=(*self.state.assignments, entry))
        return set(chosen)

    def _choose(self, resource: str, need: int, reusable: set[str], mask: Mask | None) -> list[str]:
        """Among equally good devices the kubelet picks at random; this goes by id."""
        node_of, free = self._node_of[resource], self._free(resource)
        if not node_of:
            cause = f"no healthy devices present; cannot allocate unhealthy devices {resource}"
            raise AllocationError(cause, resource=resource, requested=need, available=0)
        if (lacking := need - len(reusable)) > len(free):
            raise AllocationError(
                f"requested number of devices unavailable for {resource}. "
                f"Requested: {lacking}, Available: {len(free)}",
                resource=resource,
                requested=lacking,
                available=len(free),
            )

        def remoteness(device: str) -> int:
            """Rank a device: 0 in the mask, 1 on another NUMA node, and 2 on none."""
            if mask is None:
                return 0
            return 2 if node_of[device] == NO_NODE else 1 - (mask >> node_of[device] & 1)

        return [*sorted(reusable), *sorted(sorted(free), key=remoteness)][:need]


def _ids(entries: Iterable[DeviceAssignment], resource: str) -> set[str]:
    return {
        device
        for entry in entries
        if entry.resource == resource
        for ids in entry.devices.values()
        for device in ids
    }
