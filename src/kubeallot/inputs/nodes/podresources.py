"""Reads what the kubelet's podresources API lists, and puts it in the form of the checkpoints."""

import re
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import field_error, without_nulls
from kubeallot.api.cpuset import MOST_CPUS
from kubeallot.api.errors import InputError
from kubeallot.api.meta import parse_time
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import (
    CpuState,
    DeviceAssignment,
    DeviceState,
    MemoryBlock,
    MemoryState,
    State,
)
from kubeallot.inputs.annotations.manager_states import with_cpus, with_memory
from kubeallot.inputs.objects.builder import name_some
from kubeallot.inputs.objects.coverage import kubelet_uid
from kubeallot.simulation.snapshot import AssignmentSource, NodeFiles, Snapshot
from kubeallot.topology.device_manager import NO_NODE
from kubeallot.topology.machine import PluginDevice, PluginDevices
from kubeallot.topology.pinning import init_container_names
from kubeallot.topology.startup import empty_cpu_state, empty_memory_state

_Natural = Annotated[int, msgspec.Meta(ge=0)]
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")


class _NumaNode(msgspec.Struct, frozen=True):
    # Protobuf leaves out a zero.
    id: _Natural = 0


class _Topology(msgspec.Struct, frozen=True):
    nodes: tuple[_NumaNode, ...] = ()

    @property
    def ids(self) -> tuple[int, ...]:
        return tuple(sorted(node.id for node in self.nodes))


class _Devices(msgspec.Struct, frozen=True):
    resource_name: str
    device_ids: tuple[str, ...] = ()
    topology: _Topology = _Topology()


class _Memory(msgspec.Struct, frozen=True):
    memory_type: str
    size: _Natural = 0
    topology: _Topology = _Topology()


class _Container(msgspec.Struct, frozen=True):
    name: str
    cpu_ids: frozenset[Annotated[int, msgspec.Meta(ge=0, lt=MOST_CPUS)]] = frozenset()
    devices: tuple[_Devices, ...] = ()
    memory: tuple[_Memory, ...] = ()

    @property
    def blocks(self) -> list[MemoryBlock]:
        return [MemoryBlock(each.topology.ids, each.memory_type, each.size) for each in self.memory]


class _Pod(msgspec.Struct, frozen=True):
    name: str
    namespace: str
    containers: tuple[_Container, ...] = ()

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def has_assignments(self) -> bool:
        return any(each.cpu_ids or each.memory or each.devices for each in self.containers)


# Containers by the UID of their pod.
_ContainersByPod = dict[str, tuple[_Container, ...]]


class PodResources(msgspec.Struct, frozen=True):
    """The reply of List, and the devices from that of GetAllocatableResources."""

    pod_resources: tuple[_Pod, ...] = ()
    devices: tuple[_Devices, ...] = ()


def parse_pod_resources(replies: list[Any]) -> PodResources:
    """Takes Go's spelling of the replies, and protobuf's, which has camel case and numbers as text."""
    merged: dict[str, Any] = {}
    for reply in map(_snake_case, without_nulls(replies)):
        merged |= reply if isinstance(reply, dict) else {"pod_resources": reply}
    if not replies or (merged and not merged.keys() & set(PodResources.__struct_fields__)):
        raise InputError("expected the reply of the podresources API's List", field="pod_resources")
    try:
        return msgspec.convert(merged, PodResources, strict=False)
    except msgspec.ValidationError as error:
        raise field_error(error) from None


def with_pod_resources(files: NodeFiles, listed: PodResources, node: str, snapshot: Snapshot) -> NodeFiles:
    """Add the states for which there is no checkpoint. A checkpoint knows more, such as init containers."""
    here = {
        each: pod
        for each in listed.pod_resources
        if (pod := snapshot.pods.get(each.full_name)) and pod.spec.node_name == node
    }
    version = snapshot.nodes[node].status.node_info.kubelet_version if node in snapshot.nodes else None
    files = replace(files, devices=files.devices or _offered(listed.devices) or files.devices)
    by_age = sorted(here, key=lambda each: parse_time(here[each].metadata.creation_timestamp))
    try:
        states = _new_states({kubelet_uid(here[each]): each.containers for each in by_age}, files, version)
    except InputError as error:
        raise error.within(subject=f"Node {node}", field="podresources") from None
    files = files.with_rebuilt(states, AssignmentSource.POD_RESOURCES)
    unknown_pods = [
        each.full_name for each in listed.pod_resources if each not in here and each.has_assignments
    ]
    if states and unknown_pods:
        files = files.assuming(
            f"What podresources lists for {name_some(unknown_pods)} is taken to be free, since the input has "
            f"no such pod on node {node}."
        )
    with_init = {kubelet_uid(pod) for pod in here.values() if init_container_names(pod)}
    if any(isinstance(state, CpuState) and state.assignments.keys() & with_init for state in states):
        files = files.assuming(
            f"Finished init containers on node {node} are taken to hold no CPUs: podresources does not list "
            "them, as cpu_manager_state does."
        )
    return files


def _new_states(by_pod: _ContainersByPod, files: NodeFiles, version: str | None) -> tuple[State, ...]:
    known = {type(state) for state in files.states}
    states = [
        _with_assignments(each, by_pod) for each in _empty_states(files, version) if type(each) not in known
    ]
    if DeviceState not in known and (devices := _device_state(by_pod, files.devices or {})):
        states.append(devices)
    return tuple(states)


def _empty_states(files: NodeFiles, version: str | None) -> list[CpuState | MemoryState]:
    """Return no state for a configuration that the kubelet would refuse. A later question says why."""
    if not (files.machine and files.config):
        return []
    try:
        cpus = empty_cpu_state(files.machine, files.config, Release.of(version, files.config.feature_gates))
        return (
            [cpus, empty_memory_state(files.machine, files.config)] if files.machine.knows_memory else [cpus]
        )
    except InputError:
        return []


def _snake_case(plain: Any) -> Any:
    if isinstance(plain, dict):
        return {_WORD_START.sub("_", key).lower(): _snake_case(value) for key, value in plain.items()}
    return [_snake_case(item) for item in plain] if isinstance(plain, list) else plain


def _offered(listed: tuple[_Devices, ...]) -> PluginDevices:
    """A device on several NUMA nodes is listed once for each, and counts for the first."""
    offered: dict[str, dict[str, PluginDevice]] = {}
    for each in listed:
        for name in each.device_ids:
            device = PluginDevice(name, min(each.topology.ids, default=None))
            offered.setdefault(each.resource_name, {}).setdefault(name, device)
    return {resource: tuple(devices.values()) for resource, devices in offered.items()}


def _with_assignments(state: CpuState | MemoryState, by_pod: _ContainersByPod) -> State:
    for uid, listed in by_pod.items():
        if isinstance(state, CpuState):
            state = with_cpus(state, uid, {each.name: each.cpu_ids for each in listed})
        else:
            state = with_memory(state, uid, {each.name: each.blocks for each in listed})
    return state


def _device_state(by_pod: _ContainersByPod, offered: PluginDevices) -> State | None:
    by_holder: dict[tuple[str, str, str], dict[int, tuple[str, ...]]] = {}
    for uid, listed in by_pod.items():
        for container in listed:
            for each in container.devices:
                by_node = by_holder.setdefault((uid, container.name, each.resource_name), {})
                for node in each.topology.ids or (NO_NODE,):
                    by_node[node] = by_node.get(node, ()) + each.device_ids
    assignments = tuple(DeviceAssignment(*holder, by_node) for holder, by_node in by_holder.items())
    registered = {resource: tuple(each.id for each in devices) for resource, devices in offered.items()}
    return DeviceState(assignments, registered) if assignments or registered else None
