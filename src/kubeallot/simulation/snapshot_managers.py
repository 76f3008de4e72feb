"""A node's resource managers, restored as far as the snapshot allows."""

from collections.abc import Container as Collection
from collections.abc import Sequence
from typing import Self

from msgspec.structs import replace

from kubeallot.api.cpuset import MOST_CPUS
from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.meta import parse_time
from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.api.quantity import ZERO
from kubeallot.checkpoint.states import CpuState, MemoryState, NumaMemory, State, pods_of
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.simulation.admit_result import AdmitResult
from kubeallot.simulation.restore import NodeSetup
from kubeallot.simulation.snapshot import NodeFiles
from kubeallot.simulation.unknowns import Gap, UnusableNode, knows_numa_memory, state_of
from kubeallot.simulation.zones import Zones
from kubeallot.topology.allocatable import daemon_reservation, listed_reserved_cpus
from kubeallot.topology.machine import Cpu, Machine, NumaNode
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.outcome import TOPOLOGY_AFFINITY_ERROR, Admission

_NO_MACHINE = Machine((), (NumaNode(0),))


class SnapshotManagers(ResourceManagers):
    """Where the running pods' assignments are unknown, they refuse only what would be refused in any case.

    A configuration or checkpoint with which the kubelet would not start is an UnusableNode.
    """

    def __init__(self, setup: NodeSetup, files: NodeFiles, running: Sequence[Pod]) -> None:
        self.machine = files.machine if files.config else None
        try:
            super().__init__(
                self.machine or _NO_MACHINE,
                _usable_config(files),
                setup.release,
                files.devices if self.machine else None,
                store=MemoryStore(_usable_states(files)),
                is_running=True,
            )
            if files.config and (not files.machine or _lacks_numa_memory(files)):
                without_hardware(setup, files.states)
        except InputError as error:
            error.problem = f"the kubelet would not start: {error.problem}"
            raise UnusableNode.of(error, f"Node {setup.node.name}") from None
        self._is_per_pod = setup.config.topology_manager_scope == "pod"
        active = {pod.uid for pod in running}
        self._is_guess = False
        self.zones: Zones | None = None
        self.forget_last_answer()
        for uid in sorted({uid for state in self.states() for uid in pods_of(state)} - active):
            self.release_pod(uid)
        self.resume(running)

    def forget_last_answer(self) -> None:
        self.admission = Admission()
        # By UID, the refusal that a new pod gets because devices are unhealthy.
        self.refused_for_health: dict[str, Admission] = {}
        self.doubt: Admission | None = None
        self.was_judged_alone = False

    def last_answer(self, refusal: Refusal | None, victims: tuple[Pod, ...]) -> AdmitResult:
        """Complete the kubelet's answer about a new pod with what these managers said of it."""
        return AdmitResult(refusal, self.admission, self.doubt, self.was_judged_alone, victims)

    def guess_assignments(self, gaps: Sequence[Gap], zones: Zones | None, active: Collection[str]) -> None:
        """Give pods with unknown assignments those that they would have, had they come in order of age."""
        self._is_guess, self.zones = True, zones
        unplaced = {pod.uid: pod for gap in gaps for pod in gap.pods}
        for pod in sorted(unplaced.values(), key=lambda pod: parse_time(pod.metadata.creation_timestamp)):
            super().admit(pod, active)
            self.container_started(pod.uid, pod.spec.containers[0].name)

    def admit(self, pod: Pod, active_uids: Collection[str]) -> Admission:
        admission = super().admit(pod, active_uids)
        self.doubt, self.was_judged_alone = None, False
        if self._is_guess and _depends_on_assignments(admission):
            self.release_pod(pod.uid)
            certain = self._on_empty_machine(pod)
            self.doubt, self.was_judged_alone = (None, True) if certain else (admission, False)
            admission = certain or Admission()
        if self.zones and admission.refusal is None:
            self.doubt, admission = None, self.zones.admit(pod)
        # Alignment is decided first, and devices are allocated before CPUs and memory.
        is_misaligned = admission.refusal and admission.refusal.reason == TOPOLOGY_AFFINITY_ERROR
        if pod.uid in self.refused_for_health and not is_misaligned:
            self.doubt, self.was_judged_alone, admission = None, False, self.refused_for_health[pod.uid]
        self.admission = admission
        return admission

    def copy(self) -> Self:
        twin = super().copy()
        twin.zones = self.zones and self.zones.copy()
        return twin

    def readmit(self, pod: Pod, active_uids: Collection[str]) -> Admission:
        """What a pod would be told by a kubelet that has just restarted. Nothing changes."""
        return ResourceManagers.admit(self.copy(), pod, active_uids)

    def _on_empty_machine(self, pod: Pod) -> Admission | None:
        """Containers are tried singly, since where an earlier one lands depends on the neighbours."""
        singly = [
            replace(pod, spec=replace(pod.spec, init_containers=(), containers=(container,)))
            for container in pod.spec.all_containers
        ]
        answers = (self.readmit(each, ()) for each in ([pod] if self._is_per_pod else singly))
        return next((answer for answer in answers if answer.refusal), None)


def without_hardware(setup: NodeSetup, states: Sequence[State] = ()) -> ResourceManagers:
    """On a made-up machine, with no more of the states than their policies.

    Only what depends on the configuration alone may be taken from them.
    """
    config = setup.config
    reserved = max([daemon_reservation(config).get(CPU, ZERO).value, *listed_reserved_cpus(config)])
    cpus = tuple(Cpu(each, each, 0, 0, 0) for each in range(min(reserved + 1, MOST_CPUS)))
    cpu, memory = state_of(states, CpuState), state_of(states, MemoryState)
    memory_policy = memory.policy if memory else config.memory_manager_policy or "None"
    stored: list[State] = [MemoryState(memory_policy, {0: NumaMemory(0, {}, (0,))})]
    stored += [CpuState(cpu.policy)] if cpu else []
    return ResourceManagers(Machine(cpus, (NumaNode(0),)), config, setup.release, store=MemoryStore(stored))


def _depends_on_assignments(admission: Admission) -> bool:
    """The other refusals count a whole machine's free CPUs or devices, wherever they lie."""
    refusal = admission.refusal
    return refusal is not None and (
        refusal.reason == TOPOLOGY_AFFINITY_ERROR or refusal.figures.get("resource") == MEMORY
    )


def _usable_config(files: NodeFiles) -> KubeletConfig:
    if files.config is None or files.machine is None:
        return KubeletConfig()
    if _lacks_numa_memory(files):
        return replace(files.config, memory_manager_policy="None")
    return files.config


def _usable_states(files: NodeFiles) -> list[State]:
    if files.config is None or files.machine is None:
        return []
    return [each for each in files.states if not (_is_blank_memory(each) and _lacks_numa_memory(files))]


def _is_blank_memory(state: State) -> bool:
    return isinstance(state, MemoryState) and state.policy == "Static" and not state.numa_nodes


def _lacks_numa_memory(files: NodeFiles) -> bool:
    is_static = files.config is not None and files.config.memory_manager_policy == "Static"
    return is_static and not knows_numa_memory(files)
