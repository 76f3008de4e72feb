"""Takes a pod without a node through the scheduler, and then through the kubelet of the node that it gets."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.api.meta import Condition, parse_time
from kubeallot.api.pod import POD_SCHEDULED, UNSCHEDULABLE, Pod
from kubeallot.controllers.ownership import is_active
from kubeallot.scheduler.results import Decision, NodeFit
from kubeallot.simulation.admit_result import AdmitResult
from kubeallot.simulation.budgets import store_statuses
from kubeallot.simulation.components import Components
from kubeallot.simulation.placement_results import NodeAnswer, Placement
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.snapshot import NodeFiles
from kubeallot.simulation.unknowns import UnusableNode
from kubeallot.topology.outcome import Admission

_NOT_ASKED = AdmitResult(None, Admission())


def filter_nodes(
    state: Components, pod: Pod, nodes: Collection[str], *, is_bound: bool
) -> dict[str, NodeFit]:
    """A pod that names its node skips the scheduler's filters, though it still needs its devices."""
    objects = state.objects
    if not is_bound:
        return objects.scheduler.filter(pod, nodes)
    if not pod.spec.resource_claims:
        return dict.fromkeys(nodes, NodeFit())
    fits = {name: objects.devices.fit(pod, objects.node(name), is_scheduled=False) for name in nodes}
    return {name: NodeFit((fit.refusal,) if fit.refusal else (), fit) for name, fit in fits.items()}


def dry_run(state: Components, pod: Pod, node: str, fit: NodeFit) -> NodeAnswer:
    """Ask a copy of the node's kubelet, if the scheduler's filters passed. The state stays as it is."""
    if fit.refusal:
        return NodeAnswer(pod, node, fit)
    kubelet, pod = state.kubelets.copy_of(node), fit.devices.as_bound(pod)
    return NodeAnswer(pod, node, fit, kubelet.admit(_on_node(pod, node)), kubelet)


def ask_node(state: Components, pod: Pod, node: str, *, is_bound: bool = False) -> NodeAnswer:
    return dry_run(state, pod, node, filter_nodes(state, pod, [node], is_bound=is_bound)[node])


def admitting_nodes(state: Components, pod: Pod, nodes: Collection[str]) -> Iterator[str]:
    """Yield the nodes that pass the scheduler's filters and whose kubelet admits the pod at nobody's cost."""
    for node, fit in filter_nodes(state, pod, nodes, is_bound=False).items():
        try:
            result = _admit_result(state, pod, node, fit)
        except InputError:
            # A node whose description cannot be used is never offered.
            continue
        if result and result.is_clear:
            yield node


def _admit_result(state: Components, pod: Pod, node: str, fit: NodeFit) -> AdmitResult | None:
    try:
        return dry_run(state, pod, node, fit).admit_result
    except UnusableNode:
        # The node runs, so its files are only a part of the truth. It is judged by its totals.
        kubelet = RestoredNode(state.objects.setup(node), NodeFiles(), state.objects.pods_on(node))
        return kubelet.admit(_on_node(fit.devices.as_bound(pod), node))


def schedule(
    state: Components,
    pod: Pod,
    nodes: Collection[str] | None = None,
    *,
    choose: Callable[[Pod, Sequence[str]], str] | None = None,
) -> Placement:
    """Run one scheduling cycle for a stored pod, and carry out its decision, preemption included.

    `choose` picks among the nodes that tie for the top score. Without it, the first by name is taken.
    """
    decision = state.objects.scheduler.schedule(pod, nodes)
    # Only preemption reads the status of budgets, so it is brought up to date only now.
    if decision.victims and store_statuses(state):
        decision = state.objects.scheduler.schedule(pod, nodes)
    victims = decision.victims
    if victims or decision.terminating_victims:
        for victim in (*victims, *decision.terminating_victims):
            state.delete_stored(state.objects.pods[victim.full_name])
        pod = replace(pod, status=replace(pod.status, nominated_node_name=decision.nominated_node or ""))
        decision = state.objects.scheduler.schedule(pod, nodes, preempt=False)
    if decision.node is None:
        return replace(leave_unschedulable(state, pod, decision), victims=victims)
    node = choose(pod, decision.tied) if choose and decision.tied else decision.node
    if node != decision.node:
        devices = state.objects.scheduler.filter(pod, [node])[node].devices
        decision = replace(decision, node=node, devices=devices)
    bound = decision.devices.as_bound(state.objects.scheduler.reserve(pod, decision))
    if pod.status.conditions or pod.status.nominated_node_name:
        others = tuple(each for each in pod.status.conditions if each.type != POD_SCHEDULED)
        bound = replace(bound, status=replace(bound.status, conditions=others, nominated_node_name=""))
    return Placement(bound, decision, victims, bind(state, bound, node))


def place(state: Components, pod: Pod, nodes: Collection[str] | None = None) -> Placement:
    """Store a pod that the API server has admitted. One that names its node skips the scheduler."""
    if node := pod.spec.node_name:
        return Placement(pod, Decision(node), (), bind(state, pod, node))
    return schedule(state, pod, nodes)


def bind(state: Components, pod: Pod, node: str) -> AdmitResult:
    """Store the pod with its node, and hand it to that node's kubelet."""
    bound, objects = _on_node(pod, node), state.objects
    result = state.kubelets.write(node).admit(bound) if state.has_kubelet(node) else _NOT_ASKED
    objects.put_pod(bound)
    return result


def queued_before(state: Components, pod: Pod) -> list[Pod]:
    """Return the pods without a node that the scheduler tries before this one, in that order."""
    waiting = in_queue_order(state.objects.pods_on(""))
    return [each for each in waiting if each.uid != pod.uid and queue_order(each) < queue_order(pod)]


def in_queue_order(pods: Iterable[Pod]) -> list[Pod]:
    """Return those of these pods without a node that the scheduler tries, in the order of its queue."""
    return sorted(filter(is_queued, pods), key=queue_order)


def is_queued(pod: Pod) -> bool:
    return is_active(pod) and not pod.spec.scheduling_gates


def queue_order(pod: Pod) -> tuple[int, float, str]:
    return -(pod.spec.priority or 0), parse_time(pod.metadata.creation_timestamp), pod.full_name


def _on_node(pod: Pod, node: str) -> Pod:
    return pod if pod.spec.node_name == node else replace(pod, spec=replace(pod.spec, node_name=node))


def leave_unschedulable(state: Components, pod: Pod, decision: Decision) -> Placement:
    """Store the pod with the condition that the scheduler gives it."""
    reason = "SchedulerError" if decision.is_error else UNSCHEDULABLE
    others = (each for each in pod.status.conditions if each.type != POD_SCHEDULED)
    conditions = (*others, Condition(POD_SCHEDULED, "False", reason, decision.message))
    pod = replace(pod, status=replace(pod.status, conditions=conditions))
    state.objects.put_pod(pod)
    return Placement(pod, decision)
