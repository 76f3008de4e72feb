"""The kubelet's topology, device, CPU and memory managers as one admit handler."""

import copy
from collections.abc import Callable, Iterable
from collections.abc import Container as Collection
from typing import Self

from msgspec.structs import replace

from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import CPU, Container, Pod
from kubeallot.api.release import Release
from kubeallot.checkpoint.states import CpuState, DeviceState, MemoryState, State
from kubeallot.checkpoint.store import MemoryStore, NullStore, Store, StoreError
from kubeallot.topology import startup
from kubeallot.topology.alignment import alignment
from kubeallot.topology.allocatable import check_reservations
from kubeallot.topology.cpu_manager import CpuManager
from kubeallot.topology.cpu_policy import cpu_policy
from kubeallot.topology.device_manager import DeviceManager
from kubeallot.topology.hints import HintProvider, TopologyHint, check_node_count, nodes_of
from kubeallot.topology.machine import Assignments, Machine, NumaNode, PluginDevices
from kubeallot.topology.memory_manager import MemoryManager
from kubeallot.topology.outcome import (
    POD_LEVEL_RESOURCES_INCOMPATIBLE,
    TOPOLOGY_AFFINITY_ERROR,
    Admission,
    Facts,
)
from kubeallot.topology.pinning import IsStale, Manager, init_container_names, uses_pod_level_resources
from kubeallot.topology.startup import FaultKind, StateFault

_ADMITTED = Admission()
_MISALIGNED = Refusal(TOPOLOGY_AFFINITY_ERROR, "Resources cannot be allocated with Topology locality")
# A kubelet can bring these faults upon itself, and runs on with them until it is restarted.
_FAULTS_OF_A_RUNNING_KUBELET = (
    FaultKind.NO_SHARED_CPUS,
    FaultKind.RESERVED_CPUS_NOT_SHARED,
    FaultKind.RESERVED_CPUS_SHARED,
    FaultKind.PINNED_CPUS_SHARED,
    FaultKind.UNBALANCED_MEMORY,
)


class ResourceManagers:
    """The topology, device, CPU and memory managers of one node.

    The constructor raises InputError for a configuration or a stored state with which the kubelet would not
    start. With `is_running`, the store is a snapshot of a live kubelet, so a fault that such a kubelet can
    bring upon itself is accepted.
    """

    def __init__(
        self,
        machine: Machine,
        config: KubeletConfig,
        release: Release,
        devices: PluginDevices | None = None,
        *,
        store: Store | None = None,
        on_fault: Callable[[Exception], None] | None = None,
        is_running: bool = False,
    ) -> None:
        self._release = release
        self._store = store or NullStore()
        self._on_fault = on_fault
        self._is_running = is_running
        cpus, memory, assigned = (
            self._store.load(CpuState),
            self._store.load(MemoryState),
            self._store.load(DeviceState),
        )
        self._saved: list[State | None] = [cpus, memory, assigned]
        machine = _with_stored_numa_nodes(machine, memory)
        self._alignment = alignment(machine, config, release)
        self._cpu = self._restore_cpus(machine, config, cpus)
        if self._alignment and self._cpu:
            check_node_count(self._cpu.policy.layout.nodes.cpus_of, "topologyManagerPolicy")
        self._memory = self._restore_memory(machine, config, memory)
        aligns_by_cache = self._cpu and self._cpu.policy.options.prefer_align_cpus_by_uncorecache
        self._hardware_assumptions = (
            *(machine.cache_assumptions if aligns_by_cache else ()),
            *(machine.assumptions if self._cpu else ()),
            *(machine.memory_assumptions if self._memory else ()),
        )
        check_reservations(machine, config)
        has_devices = devices or (assigned and (assigned.registered or assigned.assignments))
        self._devices = (
            DeviceManager(machine, devices or {}, assigned or DeviceState(), release) if has_devices else None
        )
        self._added_providers: tuple[HintProvider, ...] = ()
        # By UID, the pods that have init containers. The states do not tell those from other containers.
        self._with_init: dict[str, Pod] = {}
        self._save()

    @property
    def assumptions(self) -> list[str]:
        """What the hardware's description leaves open, and what is taken in its place."""
        assumed = [
            f"The NUMA nodes of free {resource} devices are unknown; they are taken not to affect alignment."
            for resource in (self._devices.unplaced_resources if self._devices else ())
        ]
        if self._alignment and self._alignment.lacks_distances:
            assumed.append("The distances between NUMA nodes are unknown; they are taken to be equal.")
        return [*assumed, *self._hardware_assumptions]

    def assumed_to_finish(self, pod: Pod) -> list[str]:
        """Return a line for each search that the kubelet would never finish when it admits this pod."""
        assumed = [
            f"A {self._release} kubelet tries every set of this machine's NUMA nodes for a pod that asks for "
            f"{resource}, and in practice never finishes. It is taken to have the fix that came with 1.36."
            for resource in (
                self._devices.stalling_resources(pod) if self._devices and self._alignment else ()
            )
        ]
        if self._memory and self._memory.stalls_on(pod):
            assumed.append(
                "The Static memory policy tries every set of this machine's NUMA nodes for a Guaranteed pod, "
                "and in practice never finishes. This answer is the one that it would reach in the end."
            )
        return assumed

    def resume(self, pods: Iterable[Pod]) -> None:
        """Take note of pods whose assignments came from the store, without admitting them again.

        The store does not say which containers are init containers. That is needed to find leaked CPUs, and
        to release init containers' memory.
        """
        if self._managers:
            self._with_init = self._with_init | {pod.uid: pod for pod in pods if init_container_names(pod)}

    def add_hint_provider(self, provider: HintProvider) -> None:
        """Add a hint provider. It is asked after the built-in ones, and copies of these managers share it."""
        self._added_providers += (provider,)

    def admit(self, pod: Pod, active_uids: Collection[str]) -> Admission:
        """Drop what inactive pods hold, then allocate for this one. A pod keeps what it already holds.

        What a rejected pod was given stays until it is released or found inactive, as in the kubelet.
        """
        if not (self._managers or self._added_providers):
            return _ADMITTED
        names = {container.name for container in pod.spec.all_containers}
        self._drop(lambda uid, name: name not in names if uid == pod.uid else uid not in active_uids)
        self.resume([pod])
        admission = self._allocate_pod(pod)
        self._save()
        return admission

    def container_started(self, pod_uid: str, container_name: str) -> None:
        """Release the memory of the init containers before this one. As in the kubelet, their CPUs stay."""
        if self._memory and pod_uid in self._with_init:
            self._memory.container_started(self._with_init[pod_uid], container_name)
            self._save()

    def release_pod(self, uid: str) -> None:
        """Free all that the pod holds, but write only the CPU state.

        The kubelet frees an ended pod's CPUs within seconds, but its memory and devices only at the next
        admission. If it restarts before that, it finds them still taken.
        """
        if self._managers:
            self._drop(lambda holder, _: holder == uid)
            self._save(CpuState)

    def assignments(self, uid: str) -> dict[str, Assignments]:
        """Return the CPUs, memory nodes and devices of each container that has any, init containers too."""
        cpus = self._cpu.held(uid) if self._cpu else {}
        memory = self._memory.held(uid) if self._memory else {}
        devices = self._devices.held(uid) if self._devices else {}
        return {
            name: Assignments(
                cpus.get(name, frozenset()),
                {block.resource: block.numa_nodes for block in memory.get(name, ())},
                devices.get(name, {}),
            )
            for name in {**cpus, **memory, **devices}
        }

    # The name under which this method was first released.
    pins = assignments

    @property
    def shared_cpus(self) -> frozenset[int]:
        """The CPUs of the containers that have none of their own. It is empty unless the policy is static."""
        return self._cpu.state.shared_cpus if self._cpu else frozenset()

    def states(self) -> tuple[State, ...]:
        """The CPU, memory and device states. They never change once returned."""
        return (
            self._cpu.state if self._cpu else CpuState("none"),
            self._memory.state if self._memory else MemoryState("None"),
            self._devices.state if self._devices else DeviceState(),
        )

    def copy(self) -> Self:
        """Return an independent copy, which writes to a store of its own in memory.

        A subclass's attributes are copied one level deep. One that nests mutable objects extends this.
        """
        twin = copy.copy(self)
        for name, value in vars(self).items():
            if type(value) in (dict, list, set):
                setattr(twin, name, value.copy())
        # A manager replaces its state and never changes it in place, so a shallow copy is enough.
        twin._cpu, twin._memory = copy.copy(self._cpu), copy.copy(self._memory)
        twin._devices = copy.copy(self._devices)
        twin._store, twin._saved = MemoryStore(self.states()), list(self.states())
        return twin

    @property
    def _managers(self) -> list[Manager]:
        """The managers that are switched on, in the order in which they allocate."""
        return [manager for manager in (self._devices, self._cpu, self._memory) if manager]

    @property
    def _providers(self) -> list[HintProvider]:
        return [*self._managers, *self._added_providers]

    def _restore_cpus(
        self, machine: Machine, config: KubeletConfig, state: CpuState | None
    ) -> CpuManager | None:
        policy = cpu_policy(machine, config, self._release)
        if state:
            faults = startup.cpu_state_faults(state, machine, config, self._release)
            if self._is_running and policy:
                # Where cores differ in size, the kubelet can hand out a strictly reserved CPU. Its state then
                # has that CPU too, which is no sign of another machine.
                reserved = policy.reserved if policy.options.strict_cpu_reservation else frozenset()
                faults = [
                    each
                    for each in faults
                    if each.kind is not FaultKind.OTHER_CPUS or not each.ids <= reserved
                ]
            self._check(state, faults)
        if policy is None:
            return None
        if state is None or not (state.shared_cpus or state.assignments):
            state = CpuState("static", policy.idle_shared_cpus)
        return CpuManager(policy, self._release, state)

    def _restore_memory(
        self, machine: Machine, config: KubeletConfig, state: MemoryState | None
    ) -> MemoryManager | None:
        empty = startup.empty_memory_state(machine, config, state)
        if state:
            self._check(state, startup.memory_state_faults(state, machine, config))
        if not empty.numa_nodes:
            return None
        return MemoryManager(self._release, state if state and state.numa_nodes else empty)

    def _check(self, state: State, faults: Iterable[StateFault]) -> None:
        for fault in faults:
            if not (self._is_running and fault.kind in _FAULTS_OF_A_RUNNING_KUBELET):
                raise InputError(fault.message, subject=state.file_name)

    def _save(self, only: type[State] | None = None) -> None:
        for index, state in enumerate(self.states()):
            if only not in (None, type(state)) or state == self._saved[index]:
                continue
            try:
                self._store.save(state)
                self._saved[index] = state
            except StoreError as error:
                if self._on_fault:
                    self._on_fault(error)

    def _drop(self, is_stale: IsStale) -> None:
        for manager in self._managers:
            manager.release(is_stale)
        self._with_init = {
            uid: pod
            for uid, pod in self._with_init.items()
            if not is_stale(uid, pod.spec.init_containers[0].name)
        }

    def _allocate_pod(self, pod: Pod) -> Admission:
        is_per_pod = self._alignment is not None and self._alignment.is_per_pod
        pod_affinity = self._align(pod, None) if is_per_pod else None
        if is_per_pod and pod_affinity is None:
            return Admission(_MISALIGNED, facts=self._rejection_facts(pod, None, None))
        warnings: dict[str, None] = {}
        for container in pod.spec.all_containers:
            affinity = pod_affinity or self._align(pod, container)
            errors = self._allocate_container(pod, container, affinity) if affinity else [_MISALIGNED]
            for error in errors:
                if error.reason != POD_LEVEL_RESOURCES_INCOMPATIBLE:
                    return Admission(error, facts=self._rejection_facts(pod, container, affinity))
                warnings[error.message] = None
        return Admission(warnings=tuple(warnings), facts=self._admission_facts(pod))

    def _align(self, pod: Pod, container: Container | None) -> TopologyHint | None:
        if self._alignment is None:
            return TopologyHint()
        return self._alignment.decide([each for one in self._providers for each in one.hints(pod, container)])

    def _allocate_container(self, pod: Pod, container: Container, affinity: TopologyHint) -> list[Refusal]:
        """Allocate until the first error. For a pod with pod-level resources, every provider is asked."""
        errors = []
        for provider in self._providers:
            if error := provider.allocate(pod, container, affinity):
                errors.append(error)
                if not uses_pod_level_resources(pod, self._release):
                    break
        return errors

    def _rejection_facts(self, pod: Pod, container: Container | None, affinity: TopologyHint | None) -> Facts:
        demands = tuple(demand for manager in self._managers for demand in manager.demands(pod, container))
        cpus = sum(demand.amount for demand in demands if demand.resource == CPU)
        return Facts(
            container=container.name if container else "",
            demands=demands,
            chosen_nodes=nodes_of(affinity.mask or 0) if affinity else (),
            leaked_cpus={
                uid: leaked
                for uid, other in self._with_init.items()
                if self._cpu and uid != pod.uid and (leaked := self._cpu.leaked(other))
            },
            memory_groups=self._memory.groups() if self._memory else {},
            missed_multiple=self._cpu.missed_multiple(cpus) if self._cpu and container else None,
        )

    def _admission_facts(self, pod: Pod) -> Facts:
        if not (self._cpu and self._cpu.held(pod.uid)):
            return Facts()
        return Facts(
            reserved_cpus_taken=self._cpu.policy.reserved & self._cpu.all_held(pod.uid),
            assigned_cpus_taken=self._cpu.doubly_assigned(pod),
        )


def _with_stored_numa_nodes(machine: Machine, state: MemoryState | None) -> Machine:
    """lscpu does not show a NUMA node that has only memory, but the memory manager's state does."""
    if machine.knows_memory or state is None:
        return machine
    numbers = {*state.numa_nodes, *(node.id for node in machine.numa_nodes)}
    is_complete = len(numbers) == len(machine.numa_nodes)
    return machine if is_complete else replace(machine, numa_nodes=tuple(map(NumaNode, sorted(numbers))))
