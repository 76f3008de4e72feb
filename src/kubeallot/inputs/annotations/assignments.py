"""The annotation that records a fleet pod's CPUs, memory and devices, to and from the managers' states."""

from collections.abc import Iterable
from typing import Annotated

import msgspec

from kubeallot.api.codec import Model, to_json
from kubeallot.api.cpuset import format_cpus, parse_cpus
from kubeallot.api.errors import InputError
from kubeallot.api.meta import parse_time
from kubeallot.api.pod import Pod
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
from kubeallot.kubelet.recovery import has_containers
from kubeallot.topology.device_manager import NO_NODE
from kubeallot.topology.machine import Machine
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.node_block import NodeBlock
from kubeallot.topology.startup import empty_cpu_state, empty_memory_state

ASSIGNMENTS = "kubeallot.dev/pins"


class _Assigned(Model, frozen=True):
    cpus: str = ""
    # The NUMA nodes of the CPUs, memory and devices together. It is written for people, and not read back.
    numa_nodes: tuple[int, ...] = ()
    memory_nodes: dict[str, tuple[int, ...]] = {}
    memory_bytes: dict[str, Annotated[int, msgspec.Meta(ge=0)]] = {}
    devices: dict[str, tuple[str, ...]] = {}

    @property
    def blocks(self) -> list[MemoryBlock]:
        sizes = self.memory_bytes
        return [MemoryBlock(nodes, kind, sizes.get(kind, 0)) for kind, nodes in self.memory_nodes.items()]


# Each pod, with its assignments by container name.
_PodAssignments = list[tuple[Pod, dict[str, _Assigned]]]


def assignments_annotation(uid: str, managers: ResourceManagers, machine: Machine) -> str | None:
    """Return None for a pod that has no assignments."""
    if not (by_container := managers.assignments(uid)):
        return None
    memory = next(state for state in managers.states() if isinstance(state, MemoryState))
    held = {}
    for name, own in sorted(by_container.items()):
        nodes = {cpu.numa_node for cpu in machine.cpus if cpu.id in own.cpus}.union(
            *own.memory_nodes.values(),
            (each.numa for listed in own.devices.values() for each in listed if each.numa is not None),
        )
        held[name] = _Assigned(
            format_cpus(own.cpus),
            tuple(sorted(nodes)),
            own.memory_nodes,
            {block.resource: block.size for block in memory.assignments.get(uid, {}).get(name, ())},
            {resource: tuple(each.id for each in listed) for resource, listed in own.devices.items()},
        )
    return to_json(held).decode()


def states_from_annotations(pods: Iterable[Pod], block: NodeBlock, release: Release) -> tuple[State, ...]:
    """A pod that has not started is skipped, since its annotation came with a copied manifest."""
    annotated = [pod for pod in pods if ASSIGNMENTS in pod.metadata.annotations and has_containers(pod)]
    annotated.sort(key=lambda pod: parse_time(pod.metadata.creation_timestamp))
    assigned = [(pod, _read(pod)) for pod in annotated]
    return *_cpu_and_memory_states(assigned, block, release), _device_state(assigned, block)


def _read(pod: Pod) -> dict[str, _Assigned]:
    try:
        return msgspec.json.decode(pod.metadata.annotations[ASSIGNMENTS], type=dict[str, _Assigned])
    except msgspec.DecodeError as error:
        raise _fault(pod, str(error)) from None


def _fault(pod: Pod, problem: str) -> InputError:
    return InputError(problem, subject=f"Pod {pod.full_name}", field=ASSIGNMENTS)


def _cpu_and_memory_states(
    assigned: _PodAssignments, block: NodeBlock, release: Release
) -> tuple[CpuState, MemoryState]:
    """Assignments from a manager whose policy is now off are ignored."""
    cpus = empty_cpu_state(block.machine, block.config, release)
    memory = empty_memory_state(block.machine, block.config)
    for pod, containers in assigned:
        try:
            if cpus.policy == "static":
                cpus = with_cpus(
                    cpus, pod.uid, {name: parse_cpus(each.cpus) for name, each in containers.items()}
                )
            if memory.numa_nodes:
                memory = with_memory(
                    memory, pod.uid, {name: each.blocks for name, each in containers.items()}
                )
        except InputError as error:
            raise _fault(pod, error.problem) from None
    return cpus, memory


def _device_state(assigned: _PodAssignments, block: NodeBlock) -> DeviceState:
    node_of = {
        resource: {each.id: NO_NODE if each.numa is None else each.numa for each in listed}
        for resource, listed in block.devices.items()
    }
    assignments = []
    for pod, containers in assigned:
        for name, held in containers.items():
            for resource, ids in held.devices.items():
                by_node: dict[int, tuple[str, ...]] = {}
                for device in ids:
                    if (node := node_of.get(resource, {}).get(device)) is None:
                        raise _fault(pod, f"the node has no {resource} called {device}")
                    by_node[node] = (*by_node.get(node, ()), device)
                assignments.append(DeviceAssignment(pod.uid, name, resource, by_node))
    return DeviceState(tuple(assignments), {resource: tuple(ids) for resource, ids in node_of.items()})
