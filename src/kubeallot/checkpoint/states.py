"""What the kubelet's five state files hold, apart from how a release spells it."""

from typing import ClassVar, get_args

import msgspec

from kubeallot.api.pod import ResourceList, Resources


class PodRecord(msgspec.Struct, frozen=True, gc=False):
    """One pod's allocated or actuated resources."""

    containers: dict[str, Resources]
    pod_level: Resources | None = None
    volume_limits: ResourceList | None = None


class AllocatedState(msgspec.Struct, frozen=True):
    file_name: ClassVar[str] = "allocated_pods_state"
    pods: dict[str, PodRecord] = {}


class ActuatedState(msgspec.Struct, frozen=True):
    file_name: ClassVar[str] = "actuated_pods_state"
    pods: dict[str, PodRecord] = {}


class CpuState(msgspec.Struct, frozen=True):
    file_name: ClassVar[str] = "cpu_manager_state"
    policy: str
    shared_cpus: frozenset[int] = frozenset()
    # Pod UID, then container name.
    assignments: dict[str, dict[str, frozenset[int]]] = {}
    pod_assignments: dict[str, frozenset[int]] = {}
    baselines: dict[str, dict[str, frozenset[int]]] = {}


class MemoryTable(msgspec.Struct, frozen=True):
    """Bytes of one type of memory on one NUMA node. `reserved` is what pods hold."""

    total: int
    system_reserved: int
    allocatable: int
    reserved: int
    free: int


class NumaMemory(msgspec.Struct, frozen=True):
    block_count: int
    tables: dict[str, MemoryTable]
    group: tuple[int, ...]


class MemoryBlock(msgspec.Struct, frozen=True):
    numa_nodes: tuple[int, ...]
    resource: str
    size: int


class MemoryState(msgspec.Struct, frozen=True):
    file_name: ClassVar[str] = "memory_manager_state"
    policy: str
    numa_nodes: dict[int, NumaMemory] = {}
    # Pod UID, then container name.
    assignments: dict[str, dict[str, tuple[MemoryBlock, ...]]] = {}
    pod_assignments: dict[str, tuple[MemoryBlock, ...]] = {}


class DeviceAssignment(msgspec.Struct, frozen=True):
    pod_uid: str
    container: str
    resource: str
    # NUMA node to device ids; -1 holds the devices that have no node.
    devices: dict[int, tuple[str, ...]]
    plugin_response: bytes = b""


class DeviceState(msgspec.Struct, frozen=True):
    file_name: ClassVar[str] = "device-plugins/kubelet_internal_checkpoint"
    assignments: tuple[DeviceAssignment, ...] = ()
    registered: dict[str, tuple[str, ...]] = {}


State = AllocatedState | ActuatedState | CpuState | MemoryState | DeviceState
KINDS: tuple[type[State], ...] = get_args(State)


def pods_of(*states: State) -> set[str]:
    """The UIDs that the states mention."""
    uids: set[str] = set()
    for state in states:
        if isinstance(state, CpuState | MemoryState):
            uids.update(state.assignments, state.pod_assignments)
        elif isinstance(state, DeviceState):
            uids.update(each.pod_uid for each in state.assignments)
        else:
            uids.update(state.pods)
    return uids
