"""What a snapshot fails to tell about the CPUs, memory and devices that a node would assign to a pod."""

from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum, auto
from typing import TypeVar

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.node import Node
from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.checkpoint.states import CpuState, DeviceState, MemoryState, State
from kubeallot.simulation.restore import NodeSetup
from kubeallot.simulation.snapshot import NodeFiles
from kubeallot.topology.device_manager import NO_NODE
from kubeallot.topology.numactl import with_estimated_memory
from kubeallot.topology.pinning import may_be_pinned, whole_cpus

S = TypeVar("S", bound=State)


class UnusableNode(InputError):
    """What is known of one node cannot be true of a running kubelet. It says nothing against the others."""

    @classmethod
    def of(cls, error: InputError, subject: str) -> "UnusableNode":
        subject = ": ".join(filter(None, (subject, error.subject)))
        return cls(error.problem, file=error.file, subject=subject, field=error.field, hint=error.hint)


class Unknown(StrEnum):
    CONFIGURATION = auto()
    HARDWARE = auto()
    # How much memory each NUMA node has, or on which of them a plugin's devices lie.
    LAYOUT = auto()
    # Which CPUs, memory or devices the running pods hold.
    ASSIGNMENTS = auto()


class Gap(msgspec.Struct, frozen=True):
    unknown: Unknown
    # `cpu`, `memory` for all its types, or a device plugin's resource.
    resource: str
    # For ASSIGNMENTS, the pods that hold them.
    pods: tuple[Pod, ...] = ()


def state_of(states: Sequence[State], kind: type[S]) -> S | None:
    return next((state for state in states if isinstance(state, kind)), None)


def is_aligned(config: KubeletConfig) -> bool:
    return config.topology_manager_policy not in ("", "none")


def plugin_resources(pod: Pod) -> list[str]:
    limits = (each.resources.limits for each in pod.spec.all_containers)
    names = {name for each in limits for name, size in each.items() if "/" in name and size.value}
    return sorted(names.difference(pod.status.resources_served_by_dra))


def knows_numa_memory(files: NodeFiles) -> bool:
    stored = state_of(files.states, MemoryState)
    return bool(files.machine and files.machine.knows_memory) or bool(stored and stored.numa_nodes)


def with_numactl_memory(files: NodeFiles, node: Node) -> NodeFiles:
    """Fall back on numactl's rounded sizes, unless the memory manager's checkpoint has the exact ones."""
    if files.machine is None or knows_numa_memory(files):
        return files
    return msgspec.structs.replace(files, machine=with_estimated_memory(files.machine, node.status.capacity))


class Gaps:
    """`files` holds the states under the pods' API UIDs, and `running` gives the node's active pods."""

    def __init__(self, setup: NodeSetup, files: NodeFiles, running: Callable[[], Sequence[Pod]]) -> None:
        self._setup = setup
        self._files = files
        self._running = running

    def for_pod(self, pod: Pod) -> list[Gap]:
        """Return the gaps that could change this pod's answer."""
        resources = [name for name in plugin_resources(pod) if name in self._setup.node.status.allocatable]
        if may_be_pinned(pod, self._setup.release):
            resources[:0] = [CPU, MEMORY] if any(map(whole_cpus, pod.spec.all_containers)) else [MEMORY]
        return self.of(*resources)

    def of(self, *resources: str) -> list[Gap]:
        return [
            gap for resource in resources if self._may_be_managed(resource) for gap in self._gaps(resource)
        ]

    def _gaps(self, resource: str) -> Iterator[Gap]:
        files = self._files
        if files.config is None:
            yield Gap(Unknown.CONFIGURATION, resource)
            yield from () if files.machine else (Gap(Unknown.HARDWARE, resource),)
        elif self._knows_layout(resource):
            if holders := tuple(self._unrecorded(resource)):
                yield Gap(Unknown.ASSIGNMENTS, resource, holders)
        elif resource in (CPU, MEMORY) or self._aligns_devices():
            yield Gap(Unknown.LAYOUT if files.machine else Unknown.HARDWARE, resource)

    def _may_be_managed(self, resource: str) -> bool:
        files, config = self._files, self._setup.config
        if resource == CPU:
            return config.cpu_manager_policy == "static" or not (
                files.config or state_of(files.states, CpuState)
            )
        if resource == MEMORY:
            return config.memory_manager_policy == "Static" or not (
                files.config or state_of(files.states, MemoryState)
            )
        stored = state_of(files.states, DeviceState) or DeviceState()
        listed = {*(files.devices or ()), *stored.registered}
        return resource in listed or (files.devices is None and not listed)

    def _aligns_devices(self) -> bool:
        machine = self._files.machine
        return is_aligned(self._setup.config) and (machine is None or len(machine.numa_nodes) > 1)

    def _knows_layout(self, resource: str) -> bool:
        files = self._files
        if files.machine is None or resource == CPU:
            return files.machine is not None
        if resource == MEMORY:
            return knows_numa_memory(files)
        stored = state_of(files.states, DeviceState) or DeviceState()
        nodes = {node for each in stored.assignments if each.resource == resource for node in each.devices}
        return resource in (files.devices or ()) or nodes == {NO_NODE}

    def _unrecorded(self, resource: str) -> Iterator[Pod]:
        """The pods that must hold some of it, and that no state mentions. A checkpoint may be too old."""
        states, release = self._files.states, self._setup.release
        if resource == CPU:
            recorded = (state_of(states, CpuState) or CpuState("static")).assignments
            pinned = (
                pod for pod in self._running() if pod.uid not in recorded and may_be_pinned(pod, release)
            )
            return (pod for pod in pinned if any(map(whole_cpus, pod.spec.all_containers)))
        if resource == MEMORY:
            blocks = (state_of(states, MemoryState) or MemoryState("Static")).assignments
            return (pod for pod in self._running() if pod.uid not in blocks and may_be_pinned(pod, release))
        entries = (state_of(states, DeviceState) or DeviceState()).assignments
        holders = {each.pod_uid for each in entries if each.resource == resource}
        return (
            pod for pod in self._running() if pod.uid not in holders and resource in plugin_resources(pod)
        )
