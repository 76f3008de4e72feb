"""Reads what the kubelet's podresources API lists, and puts it in the form of the checkpoints."""

import re
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import field_error, without_nulls
from kubeallot.api.cpuset import MOST_CPUS
from kubeallot.api.errors import InputError
from kubeallot.checkpoint.states import (
    CpuState,
    DeviceAssignment,
    DeviceState,
    MemoryBlock,
    MemoryState,
    State,
)
from kubeallot.cluster.snapshot import NodeFiles, Snapshot
from kubeallot.sources.builder import name_some
from kubeallot.sources.coverage import kubelet_uid
from kubeallot.topology.machine import PluginDevice, PluginDevices

_Natural = Annotated[int, msgspec.Meta(ge=0)]
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NO_NUMA_NODE = -1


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


class _Pod(msgspec.Struct, frozen=True):
    name: str
    namespace: str
    containers: tuple[_Container, ...] = ()

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"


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
    held: dict[str, tuple[_Container, ...]] = {}
    strangers = []
    for each in listed.pod_resources:
        pod = snapshot.pods.get(each.full_name)
        if pod and pod.spec.node_name == node:
            held[kubelet_uid(pod)] = each.containers
        elif any(container.cpu_ids or container.memory or container.devices for container in each.containers):
            strangers.append(each.full_name)
    devices = files.devices or _offered(listed.devices) or files.devices
    known = {type(state) for state in files.states}
    found = _cpu_state(held, files), _memory_state(held, files), _device_state(held, devices or {})
    states = tuple(state for state in found if state and type(state) not in known)
    assumptions = files.assumptions
    if states and strangers:
        assumptions += (
            f"What podresources lists for {name_some(strangers)} is taken to be free, since the input has "
            f"no such pod on node {node}.",
        )
    return replace(files, devices=devices, states=files.states + states, assumptions=assumptions)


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


def _cpu_state(held: dict[str, tuple[_Container, ...]], files: NodeFiles) -> State | None:
    pins = {uid: {each.name: each.cpu_ids for each in listed if each.cpu_ids} for uid, listed in held.items()}
    taken = {cpu for pod in pins.values() for cpus in pod.values() for cpu in cpus}
    is_static = files.config.cpu_manager_policy == "static" if files.config else bool(taken)
    if not is_static:
        return None
    shared = frozenset(cpu.id for cpu in files.machine.cpus) - taken if files.machine else frozenset()
    return CpuState("static", shared, {uid: pod for uid, pod in pins.items() if pod})


def _memory_state(held: dict[str, tuple[_Container, ...]], files: NodeFiles) -> State | None:
    pins = {
        uid: {
            container.name: tuple(
                MemoryBlock(each.topology.ids, each.memory_type, each.size) for each in container.memory
            )
            for container in listed
            if container.memory
        }
        for uid, listed in held.items()
    }
    assignments = {uid: pod for uid, pod in pins.items() if pod}
    is_static = files.config.memory_manager_policy == "Static" if files.config else bool(assignments)
    return MemoryState("Static", assignments=assignments) if is_static else None


def _device_state(held: dict[str, tuple[_Container, ...]], offered: PluginDevices) -> State | None:
    by_holder: dict[tuple[str, str, str], dict[int, tuple[str, ...]]] = {}
    for uid, listed in held.items():
        for container in listed:
            for each in container.devices:
                by_node = by_holder.setdefault((uid, container.name, each.resource_name), {})
                for node in each.topology.ids or (_NO_NUMA_NODE,):
                    by_node[node] = by_node.get(node, ()) + each.device_ids
    assignments = tuple(DeviceAssignment(*holder, by_node) for holder, by_node in by_holder.items())
    registered = {resource: tuple(each.id for each in devices) for resource, devices in offered.items()}
    return DeviceState(assignments, registered) if assignments or registered else None
