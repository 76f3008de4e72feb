"""What happens to a resize, why, and what would help."""

from collections.abc import Iterator, Sequence

from kubeallot.answers import warnings as kubelet_warnings
from kubeallot.answers.assignments import assignments_view
from kubeallot.answers.results import Result
from kubeallot.answers.sizes import Values, differing, flattened, value_changes, values_of
from kubeallot.api.errors import InputError, Refusal, check_type
from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.api.selector_syntax import parse_label_selector
from kubeallot.apiserver.assumptions import Assumptions
from kubeallot.apiserver.decoding import apply_patch
from kubeallot.kubelet.node_info import demand
from kubeallot.questions.assumptions import node_assumptions, node_warnings, resize_assumptions
from kubeallot.questions.resize.explain import explain
from kubeallot.questions.resize.request import Amount, ResizeRequest, patch_values
from kubeallot.questions.targets import Target, find_pods
from kubeallot.remedies.choose import RemedyBudget
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.resizes import Patch, ResizeOutcome, Sizes, Verdict
from kubeallot.simulation.state import ClusterState, cluster_of
from kubeallot.topology.machine import Assignments


def resize(
    cluster: Cluster | ClusterState,
    target: str | None,
    *,
    namespace: str | None = "default",
    selector: str | None = None,
    container: str | None = None,
    cpu: Amount | None = None,
    memory: Amount | None = None,
    cpu_limit: Amount | None = None,
    memory_limit: Amount | None = None,
    patch: object = None,
    memory_usage: Amount | None = None,
) -> list[Result]:
    """One result for each pod of `target`, such as `web-0` or `deploy/web`. No namespace means all."""
    cluster = cluster_of(cluster)
    check_type(str | None, "text", target=target, namespace=namespace, selector=selector, container=container)
    requests, limits = {CPU: cpu, MEMORY: memory}, {CPU: cpu_limit, MEMORY: memory_limit}
    request = ResizeRequest.of(container, requests, limits, patch, memory_usage)
    labels = parse_label_selector(selector) if selector else None
    pods = find_pods(cluster.snapshot, Target.parse(target) if target else None, namespace, labels)
    return resize_pods(cluster, pods, request)


def resize_pods(cluster: Cluster, pods: Sequence[Pod], request: ResizeRequest) -> list[Result]:
    """The pods are resized one after another, so those on one node compete."""
    for pod in pods:
        _check_node(cluster, pod)
    state = ClusterState(cluster)
    state.kubelets.usage = {pod.uid: usage for pod in pods if (usage := request.usage_for(pod))}
    allocated = {pod.uid: held_by(state, pod) for pod in pods}
    changes = {pod.uid: request.change_for(pod) for pod in pods}
    for pod in pods:
        state.resizes.send(pod, changes[pod.uid][0])
    results, budget = [], RemedyBudget()
    notes = {node: node_notes(state, node) for node in {pod.spec.node_name for pod in pods}}
    for pod in pods:
        (change, warnings, assumptions), outcome = changes[pod.uid], state.resizes.outcome(pod)
        asked = _asked(pod, change, outcome)
        result = result_of(state, allocated[pod.uid], asked, outcome)
        general_warnings, general_assumptions = notes[result.node]
        result.warnings = [*warnings, *result.warnings, *general_warnings]
        result.assumptions = [*assumptions, *result.assumptions, *general_assumptions]
        budget.add_to(result, state, pod, asked, outcome)
        results.append(result)
    return results


def _check_node(cluster: Cluster, pod: Pod) -> None:
    try:
        if pod.spec.node_name:
            cluster.node(pod.spec.node_name)
    except InputError as error:
        raise error.within(subject=f"Pod {pod.full_name}", field="spec.nodeName") from None


def held_by(state: ClusterState, pod: Pod) -> Pod:
    """Return the pod at the size that its kubelet has allocated."""
    return state.node(pod.spec.node_name).manager.as_allocated(pod) if pod.spec.node_name else pod


def _asked(pod: Pod, change: Sizes | Patch, outcome: ResizeOutcome) -> Values:
    if outcome.verdict is not Verdict.REFUSED:
        return differing(values_of(outcome.pod), values_of(pod))
    values = patch_values(change) if isinstance(change, Patch) else flattened(change)
    if isinstance(change, Patch) and isinstance(change.body, list):
        patched = apply_patch(pod, change.body, Assumptions())
        values = {} if isinstance(patched, Refusal) else differing(values_of(patched), values_of(pod))
    names = {"", *(container.name for container in pod.spec.all_containers)}
    return {field: amount for field, amount in values.items() if field.container in names}


def result_of(state: ClusterState, allocated: Pod, asked: Values, outcome: ResizeOutcome) -> Result:
    """Return the result without its remedies, and without the notes that hold for the whole node."""
    pod, node = outcome.pod, outcome.pod.spec.node_name
    assigned = state.node(node).manager.assignments(pod.uid) if node else {}
    cluster = state.cluster
    return Result(
        namespace=pod.namespace,
        pod=pod.name,
        node=node,
        verdict=outcome.verdict,
        reason=outcome.reason,
        message=outcome.message,
        explanation=explain(state, outcome),
        release=str(cluster.release(node) if node else cluster.api_release(node)),
        changes=value_changes(values_of(allocated), values_of(pod) | asked),
        restarts=list(outcome.restarts),
        preempts=[victim.full_name for victim in outcome.victims],
        containers={
            each.name: assignments_view(assigned.get(each.name, Assignments()))
            for each in pod.spec.lasting_containers
        },
        warnings=list(resize_warnings(state, allocated, outcome)),
        assumptions=resize_assumptions(state, allocated, outcome),
    )


def node_notes(state: ClusterState, node: str) -> tuple[Sequence[str], Sequence[str]]:
    """Return the warnings and the assumptions that hold for every resize on the node."""
    cluster = state.cluster
    return node_warnings(cluster, node) if node else cluster.api_release(node).warnings, [
        *(node_assumptions(cluster, node) if node else ()),
        *state.rules(node).assumptions,
        *cluster.snapshot.assumptions,
    ]


def resize_warnings(state: ClusterState, allocated: Pod, outcome: ResizeOutcome) -> Iterator[str]:
    pod = outcome.pod
    if outcome.verdict is Verdict.REFUSED:
        return
    if not pod.spec.node_name:
        yield "The pod is on no node yet, so no kubelet decides; the scheduler will place it at its new size."
        return
    if allocated.has_ended or pod.metadata.deletion_timestamp:
        yield f"The pod {'has ended' if allocated.has_ended else 'is terminating'}, so only its spec changes."
        return
    node = state.node(pod.spec.node_name)
    if outcome.restarts:
        yield kubelet_warnings.restart_warning(pod, outcome.restarts)
    if outcome.verdict is not Verdict.INFEASIBLE:
        yield from kubelet_warnings.unfreed_memory_warnings(node, allocated, pod)
    if outcome.victims:
        yield kubelet_warnings.preemption_warning(outcome.victims)
    if outcome.verdict in (Verdict.STUCK, Verdict.DEFERRED):
        yield from kubelet_warnings.fractional_warnings(pod)
    if outcome.verdict is Verdict.DEFERRED:
        yield from kubelet_warnings.endless_wait_warnings(node, pod)
        yield from kubelet_warnings.later_stuck_warnings(node, allocated, pod)
    elif outcome.verdict is not Verdict.INFEASIBLE and node.manager.pending:
        yield from kubelet_warnings.delayed_resize_warnings(
            node, pod, kubelet_warnings.growth(demand(allocated), demand(pod))
        )
