"""What else a restart runs into: a configuration that is refused, and pods that are not admitted again."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.checkpoint.states import CpuState, MemoryState, State
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.questions.checkpoint.findings import Finding, Severity
from kubeallot.questions.checkpoint.node_context import NodeContext
from kubeallot.questions.checkpoint.records import allocated_pod
from kubeallot.questions.checkpoint.stand_ins import flat_machine, memory_machine
from kubeallot.topology.allocatable import listed_reserved_cpus
from kubeallot.topology.cpu_policy import cpu_policy
from kubeallot.topology.hints import check_node_count
from kubeallot.topology.machine import Machine
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.memory_policy import memory_is_static, reserved_memory

_AMPLE_CPUS = 256


def configuration_refusal(states: Sequence[State], known: NodeContext) -> Finding | None:
    """As far as the hardware lets it be told. Raises InputError for a machine beyond what is modelled."""
    for state in states:
        if isinstance(state, MemoryState):
            check_node_count(list(state.numa_nodes), "machineState")
    machine, config = known.machine, known.config
    if config is None:
        return None
    check_node_count([node.id for node in machine.numa_nodes] if machine else [], "the hardware")
    try:
        reserved_memory(config)
        if memory_is_static(config) and not (machine and machine.knows_memory):
            config = replace(config, memory_manager_policy="None")
        if machine:
            ResourceManagers(machine, config, known.release)
        else:
            cpu_policy(_ample_machine(config), config, known.release)
    except InputError as error:
        message = f"the kubelet refuses its configuration: {error}"
        cause = "a change of the configuration or of the hardware; no repair of a file mends it"
        return Finding(Severity.FATAL, "ConfigurationRefused", message, cause, error.problem)
    return None


def refused_pods(states: Sequence[State], known: NodeContext) -> Iterator[Finding]:
    """Admits the running pods again, as a kubelet that starts on these sound states does."""
    pins = [state for state in states if isinstance(state, CpuState | MemoryState)]
    if not (known.machine and known.config and len(pins) == 2):
        return
    (memory,) = (state for state in pins if isinstance(state, MemoryState))
    machine = known.machine
    if memory_is_static(known.config):
        machine = replace(machine, numa_nodes=memory_machine(memory, known, is_trusted=True).numa_nodes)
    if not machine.numa_nodes or any(state.pod_assignments for state in pins):
        return
    managers = ResourceManagers(machine, known.config, known.release, store=MemoryStore(pins))
    active = {uid: allocated_pod(pod, known.release) for uid, pod in known.active_pods.items()}
    for uid, pod in list(active.items()):
        if refusal := managers.admit(replace(pod, metadata=replace(pod.metadata, uid=uid)), active).refusal:
            del active[uid]
            message = f"the kubelet will refuse {known.name(uid)} when it starts, and stop it"
            yield Finding(Severity.NOTE, "PodRefused", message, kubelet_message=refusal.message)


def _ample_machine(config: KubeletConfig) -> Machine:
    return flat_machine(listed_reserved_cpus(config) or frozenset(range(_AMPLE_CPUS)))
