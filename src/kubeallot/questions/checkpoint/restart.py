"""What else a restart runs into: a configuration that is refused, and pods that are not admitted again."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.node import Node, NodeStatus
from kubeallot.api.pod import Pod
from kubeallot.api.quantity import Quantity
from kubeallot.checkpoint.states import CpuState, MemoryState, State
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.node_info import PODS, demand
from kubeallot.kubelet.simulated_runtime import SimulatedRuntime
from kubeallot.questions.checkpoint.findings import Finding, Severity
from kubeallot.questions.checkpoint.node_context import NodeContext
from kubeallot.questions.checkpoint.records import allocated_pod
from kubeallot.questions.checkpoint.stand_ins import flat_machine, memory_machine
from kubeallot.simulation.restore import NodeSetup, restore_kubelet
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
    if machine:
        # Only the memory manager visits the NUMA nodes that have no CPUs.
        with_cpus = {cpu.numa_node for cpu in machine.cpus}
        is_static = config.memory_manager_policy == "Static"
        check_node_count([node.id for node in machine.numa_nodes] if is_static else with_cpus, "the hardware")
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
    store = MemoryStore(pins)
    managers = ResourceManagers(machine, known.config, known.release, store=store)
    pods = [_for_any_node(allocated_pod(pod, known.release), uid) for uid, pod in known.active_pods.items()]
    setup = NodeSetup(_ample_node(pods), known.config, known.release, machine)
    kubelet = restore_kubelet(
        setup, store, SimulatedRuntime(), Hooks(), pods, managers=managers, is_restart=True
    )
    for pod in pods:
        if refusal := kubelet.manager.dismissal(pod.uid):
            message = f"the kubelet will refuse {known.name(pod.uid)} when it starts, and stop it"
            yield Finding(Severity.NOTE, "PodRefused", message, kubelet_message=refusal.message)


def _for_any_node(pod: Pod, uid: str) -> Pod:
    """Only the resource managers' answer is asked for, so the pod loses what it demands of a Node."""
    spec = replace(pod.spec, node_name="", node_selector={}, affinity=None, os=None)
    metadata = replace(pod.metadata, uid=uid, annotations={}, labels={}, deletion_timestamp=None)
    return Pod(metadata, spec)


def _ample_node(pods: Sequence[Pod]) -> Node:
    names = {PODS, *(name for pod in pods for name in demand(pod))}
    return Node(status=NodeStatus(allocatable=dict.fromkeys(names, Quantity.parse("1P"))))


def _ample_machine(config: KubeletConfig) -> Machine:
    return flat_machine(listed_reserved_cpus(config) or frozenset(range(_AMPLE_CPUS)))
