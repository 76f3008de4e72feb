"""The resizes that are open on a node, and how each ends if nothing else happens."""

from kubeallot.answers.results import Result
from kubeallot.answers.words import quantity
from kubeallot.api.pod import RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod
from kubeallot.questions.resize.answer import held_by, result_of
from kubeallot.remedies.choose import RemedyBudget
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.state import ClusterState

IN_PROGRESS = "InProgress"
# The pod's spec has changed, and its status shows nothing of that yet.
UNSEEN = "Unseen"


class OpenResize(Result, kw_only=True):
    """`state` is what the pod's status shows now, and `verdict` how that ends if nothing else happens."""

    state: str
    since: str | None = None
    # The position in which the kubelet next retries it, counted from 1.
    queue_position: int | None = None
    # By resource, what a Deferred resize lacks.
    missing: dict[str, str] = {}


def open_resizes(
    state: ClusterState, node: str, namespace: str | None, budget: RemedyBudget
) -> list[OpenResize]:
    """Return them in the order of the kubelet's queue."""
    queue = state.node(node).manager.pending
    unsettled = [
        pod
        for pod in state.cluster.pods_on(node)
        if _state(pod, queue) and namespace in (None, pod.namespace)
    ]
    unsettled.sort(key=lambda pod: (queue.index(pod.uid) if pod.uid in queue else len(queue), pod.full_name))
    return [open_resize(state.fork(), pod, budget) for pod in unsettled]


def _state(pod: Pod, queue: list[str]) -> str:
    if pod.has_ended:
        return ""
    if pending := pod.status.condition(RESIZE_PENDING):
        return pending.reason
    if in_progress := pod.status.condition(RESIZE_IN_PROGRESS):
        return in_progress.reason or IN_PROGRESS
    return UNSEEN if pod.uid in queue else ""


def open_resize(state: ClusterState, pod: Pod, budget: RemedyBudget | None) -> OpenResize:
    """Let the pod's kubelet carry on in `state`. Without a budget, no remedies are looked for."""
    node, allocated = state.node(pod.spec.node_name), held_by(state, pod)
    queue = list(node.manager.pending)
    shortages = node.manager.shortages(pod) if pod.uid in queue else []
    state.resizes.catch_up(pod)
    outcome = state.resizes.outcome(pod)
    result = result_of(state, allocated, {}, outcome)
    if outcome.verdict is Verdict.UNCHANGED:
        result.verdict = Verdict.ACCEPTED
    if budget:
        budget.add_to(result, state, pod, {}, outcome)
    condition = pod.status.condition(RESIZE_PENDING) or pod.status.condition(RESIZE_IN_PROGRESS)
    return OpenResize(
        **{name: getattr(result, name) for name in result.__struct_fields__},
        state=_state(pod, queue),
        since=condition.last_transition_time if condition else None,
        queue_position=queue.index(pod.uid) + 1 if pod.uid in queue else None,
        missing={each.resource: str(quantity(each.resource, each.missing)) for each in shortages},
    )
