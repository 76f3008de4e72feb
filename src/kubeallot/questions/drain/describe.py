"""Puts what became of each pod into words."""

from collections.abc import Iterator

from kubeallot.answers.words import counted
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.api.readiness import is_ready
from kubeallot.controllers.disruption import sync_failure
from kubeallot.controllers.ownership import owners_of
from kubeallot.controllers.pod_template import target_node
from kubeallot.kubelet.node_info import demand
from kubeallot.questions.drain.play import LOCAL_STORAGE, NO_CONTROLLER, UNREACHABLE, Fate, has_local_storage
from kubeallot.questions.drain.results import DrainResult, DrainVerdict
from kubeallot.questions.fit.assignments import container_views
from kubeallot.questions.rehearsal.assumptions import placement_warnings
from kubeallot.questions.rehearsal.explain import Explainer, Explanation
from kubeallot.simulation.budgets import budgets_of
from kubeallot.simulation.node_changes import is_daemon_pod
from kubeallot.simulation.placement_results import Placement
from kubeallot.simulation.state import ClusterState

_OBJECTIONS = {
    LOCAL_STORAGE.reason: "It has an emptyDir volume, so kubectl evicts nothing from the node.",
    NO_CONTROLLER.reason: "No controller would replace it, so kubectl evicts nothing from the node.",
    UNREACHABLE.reason: (
        "The node's kubelet does not report, so the pod stays Terminating and kubectl waits for ever."
    ),
}


def result_of(state: ClusterState, fate: Fate, explainer: Explainer) -> DrainResult:
    pod, placed, why = fate.pod, fate.placement, why_of(state, fate, explainer)
    owners = owners_of(pod, state.objects.store.workloads)
    result = DrainResult(
        namespace=pod.namespace,
        pod=pod.name,
        node=pod.spec.node_name,
        verdict=fate.verdict,
        owner=f"{owners[-1][0]}/{owners[-1][2]}" if owners else "",
        preempts=[each.full_name for each in fate.victims],
        preempted_by=fate.preempted_by.full_name if fate.preempted_by else None,
        reason=why.reason,
        message=why.message,
        explanation=why.explanation,
    )
    if fate.verdict in (DrainVerdict.DRAINED, DrainVerdict.STRANDED):
        result.warnings += _losses(fate)
    if placed and placed.is_running:
        node = result.replacement_node = placed.pod.spec.node_name
        result.tied = list(placed.decision.tied)
        if state.has_kubelet(node):
            views = container_views(state.node(node), placed.pod)
            result.containers = views if any(views.values()) else {}
        result.warnings += _surprises(state, pod, placed)
    return result


def why_of(state: ClusterState, fate: Fate, explainer: Explainer) -> Explanation:
    if refusal := fate.refusal:
        why = _OBJECTIONS.get(refusal.reason) or _budget_text(state, fate.pod, refusal)
        return Explanation(refusal.reason, refusal.message, why)
    if fate.setback:
        return explainer.setback(state, fate.setback)
    if fate.placement and fate.verdict is DrainVerdict.STRANDED:
        pod = fate.placement.pod
        return explainer.unscheduled(state, pod, target_node(pod) if is_daemon_pod(pod) else "")
    return Explanation()


def _budget_text(state: ClusterState, pod: Pod, refusal: Refusal) -> str:
    if names := refusal.figures.get("budgets"):
        return f"The budgets {names} all select it, and the eviction API never evicts such a pod."
    (budget,) = budgets_of(state, pod)
    status, name = budget.status, f"The PodDisruptionBudget {budget.name}"
    assert status is not None
    if (failure := sync_failure(status)) is not None:
        return f"{name} allows no eviction, since its controller cannot count the pods to expect: {failure}."
    if status.expected_pods <= 0:
        return f"{name} expects no pods, and such a budget allows no eviction."
    text = f"{name} needs {counted(status.desired_healthy, 'healthy pod')} and has {status.current_healthy}."
    if not is_ready(pod):
        return f"{text} This pod is not Ready, but by default it may only go while the budget is met."
    if status.current_healthy < status.expected_pods:
        return (
            f"{text} The other {status.expected_pods - status.current_healthy} of {status.expected_pods} "
            "never become Ready."
        )
    return f"{text} It allows no eviction even when all its pods are Ready."


def _losses(fate: Fate) -> Iterator[str]:
    pod = fate.pod
    if pod.has_ended:
        return
    if pod.metadata.controller is None:
        yield "It has no controller, so it is gone for good."
    elif pod.metadata.controller.kind == "Job":
        yield (
            "Its Job loses the work that this pod has done, unless the pod exits with 0 when it is told to "
            "stop."
        )
    if has_local_storage(pod):
        yield "The data in its emptyDir volumes is lost."


def _surprises(state: ClusterState, pod: Pod, placed: Placement) -> Iterator[str]:
    yield from placement_warnings(pod, placed)
    node = placed.pod.spec.node_name
    if node in state.objects.nodes and state.objects.node(node).spec.unschedulable:
        yield (
            f"Its replacement runs on {node} although that is cordoned, since it names the node or tolerates "
            "that."
        )
    if not is_ready(pod) and not pod.has_ended:
        yield "It is not Ready now. Its replacement is taken to become Ready, which it may not."
    if demand(placed.pod) != demand(pod):
        yield "Its replacement has the size in the workload's template, which differs from this pod's."
