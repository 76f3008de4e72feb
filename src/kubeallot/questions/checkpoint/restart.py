"""Finds the running pods that a restarted kubelet would not admit again."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubeallot.api.node import Node, NodeStatus
from kubeallot.api.pod import Pod
from kubeallot.api.quantity import Quantity
from kubeallot.checkpoint.states import CpuState, MemoryState, State
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.node_info import PODS, demand
from kubeallot.kubelet.simulated_runtime import SimulatedRuntime
from kubeallot.questions.checkpoint.findings import CheckpointFinding, FindingSeverity
from kubeallot.questions.checkpoint.node_context import NodeContext
from kubeallot.questions.checkpoint.records import allocated_pod
from kubeallot.questions.checkpoint.stand_ins import memory_machine
from kubeallot.simulation.restore import NodeSetup, restore_kubelet
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.memory_policy import memory_is_static


def refused_pods(states: Sequence[State], known: NodeContext) -> Iterator[CheckpointFinding]:
    """Admits the running pods again, as a kubelet that starts on these sound states does."""
    stored = [state for state in states if isinstance(state, CpuState | MemoryState)]
    if not (known.machine and known.config and len(stored) == 2):
        return
    (memory,) = (state for state in stored if isinstance(state, MemoryState))
    machine = known.machine
    if memory_is_static(known.config):
        machine = replace(machine, numa_nodes=memory_machine(memory, known, is_trusted=True).numa_nodes)
    if not machine.numa_nodes or any(state.pod_assignments for state in stored):
        return
    store = MemoryStore(stored)
    managers = ResourceManagers(machine, known.config, known.release, store=store)
    pods = [_for_any_node(allocated_pod(pod, known.release), uid) for uid, pod in known.active_pods.items()]
    setup = NodeSetup(_ample_node(pods), known.config, known.release, machine)
    kubelet = restore_kubelet(
        setup, store, SimulatedRuntime(), Hooks(), pods, managers=managers, is_restart=True
    )
    for pod in pods:
        if refusal := kubelet.manager.rejection(pod.uid):
            message = f"the kubelet will refuse {known.name(pod.uid)} when it starts, and stop it"
            yield CheckpointFinding(
                FindingSeverity.NOTE, "PodRefused", message, kubelet_message=refusal.message
            )


def _for_any_node(pod: Pod, uid: str) -> Pod:
    """Only the resource managers' answer is asked for, so the pod loses what it demands of a Node."""
    spec = replace(pod.spec, node_name="", node_selector={}, affinity=None, os=None)
    metadata = replace(pod.metadata, uid=uid, annotations={}, labels={}, deletion_timestamp=None)
    return Pod(metadata, spec)


def _ample_node(pods: Sequence[Pod]) -> Node:
    names = {PODS, *(name for pod in pods for name in demand(pod))}
    return Node(status=NodeStatus(allocatable=dict.fromkeys(names, Quantity.parse("1P"))))
