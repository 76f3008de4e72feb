"""Why a resize ends as it does, in plain words and figures."""

from kubeallot.answers.warnings import fractional_warnings
from kubeallot.answers.words import amount, figure, listing
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import MEMORY, Pod
from kubeallot.apiserver.refusals import Cause as ApiCause
from kubeallot.kubelet.actuation import BELOW_USAGE
from kubeallot.kubelet.feasibility import InfeasibleCause
from kubeallot.kubelet.predicates import Shortage
from kubeallot.kubelet.recovery import refused_limits
from kubeallot.simulation.node import SimulatedNode
from kubeallot.simulation.resizes import ResizeOutcome, Verdict
from kubeallot.simulation.state import ClusterState

_PINNED = "The node's {policy} pins the {resource} of Guaranteed pods, so the kubelet cannot resize that."
_INFEASIBLE = {
    InfeasibleCause.WINDOWS: "Windows nodes resize nothing in place.",
    InfeasibleCause.STATIC_POD: "A static pod takes its size from its file on the node.",
    InfeasibleCause.SWAP: (
        "On this node a container's share of swap follows its memory request and is set when it starts, so "
        "that request can change only under the resizePolicy RestartContainer."
    ),
    InfeasibleCause.POD_LEVEL_GATE_OFF: "The kubelet has the gate for resizing pod-level resources off.",
    InfeasibleCause.STATIC_CPU_POLICY: _PINNED.format(policy="static CPU manager", resource="CPUs"),
    InfeasibleCause.STATIC_MEMORY_POLICY: _PINNED.format(policy="Static memory manager", resource="memory"),
}
_REFUSED = {
    ApiCause.QOS_CHANGE: "A pod keeps its QoS class for life; this would turn {before} into {after}.",
    ApiCause.REQUEST_ABOVE_LIMIT: "A request may not be above its limit.",
    ApiCause.REMOVAL: "A request or limit can be changed in place, but not removed.",
    ApiCause.NOT_RESIZABLE: "Only CPU and memory can be resized, not {resource}.",
    ApiCause.RESIZE_POLICY: "A container's resizePolicy is fixed when its pod is created.",
    ApiCause.CLAIMS: "This release refuses every resize of a container that uses a resource claim.",
    ApiCause.INIT_CONTAINER: "This init container cannot be resized in this release.",
    ApiCause.CONTAINER_LIST: "The patch names a container that the pod lacks, or reorders those it has.",
    ApiCause.STATIC_POD: _INFEASIBLE[InfeasibleCause.STATIC_POD],
    ApiCause.WINDOWS: _INFEASIBLE[InfeasibleCause.WINDOWS],
    ApiCause.POD_LEVEL: "This release and its gates rule that out for a pod with pod-level resources.",
    ApiCause.POD_LEVEL_BOUND: "The containers must stay within the pod-level resources.",
    ApiCause.NODE_SUPPORT: "The pod's node does not report that it supports this resize.",
    ApiCause.NODE_CAPACITY: "The pod would be larger than its node's allocatable.",
    ApiCause.GATE_OFF: "In-place resize is switched off.",
    ApiCause.LIMIT_RANGE: "A LimitRange in the namespace bounds this size.",
    ApiCause.QUOTA: "The namespace's ResourceQuota has too little left.",
    ApiCause.QUOTA_NEEDS_VALUE: "The namespace's ResourceQuota needs a value that the pod does not set.",
    ApiCause.BAD_PATCH: "The patch cannot be applied to the pod.",
}


class _Figures(dict[str, object]):
    def __missing__(self, key: str) -> str:
        return "another"


def explain(state: ClusterState, outcome: ResizeOutcome) -> str:
    """Return nothing if the resize goes through."""
    if outcome.refusal:
        cause = outcome.refusal.figures.get("cause")
        text = next(
            (text for known, text in _REFUSED.items() if known == cause), "The pod would not be valid."
        )
        why = text.format_map(_Figures(outcome.refusal.figures))
        return f"The API server refuses it, and nothing changes. {why}"
    if outcome.verdict.is_yes:
        return ""
    pod = outcome.pod
    node = state.node(pod.spec.node_name)
    if outcome.verdict is Verdict.STUCK:
        return _stuck(node, outcome)
    refusal = node.manager.preview(pod)
    if outcome.verdict is Verdict.INFEASIBLE:
        why = _infeasible(refusal)
        return f"{why} The pod keeps its size, and the kubelet does not try again."
    return _deferred(node, pod, refusal)


def _infeasible(refusal: Refusal | None) -> str:
    figures = refusal.figures if refusal else {}
    if figures.get("cause") == InfeasibleCause.CAPACITY:
        resource = str(figures["resource"])
        asked, most = amount(resource, int(figures["requested"])), figure(resource, int(figures["capacity"]))
        return f"The pod alone would ask for {asked}, and the whole node has {most}."
    unseen = "The kubelet has ruled it out, for a cause that the input does not show."
    return next((text for cause, text in _INFEASIBLE.items() if cause == figures.get("cause")), unseen)


def _deferred(node: SimulatedNode, pod: Pod, refusal: Refusal | None) -> str:
    if refusal is None:
        return "The kubelet deferred it earlier, and nothing in the input holds it back now."
    waits = "The kubelet tries again when a pod is deleted or shrinks, and every 3 minutes."
    if "conditions" in refusal.figures:
        return f"The node is under {refusal.figures['conditions']}, which holds back even a shrink. {waits}"
    shortages = node.manager.shortages(pod)
    if not shortages:
        return f"The kubelet admits a pod again to resize it, and that fails with {refusal.reason}. {waits}"
    queue = node.manager.pending
    ahead = [node.pods[uid].full_name for uid in queue[: queue.index(pod.uid)]] if pod.uid in queue else []
    turn = [f"Freed capacity goes first to {listing(ahead)}."] if ahead else []
    return " ".join([*(_shortage(node, each) for each in shortages), *turn, waits])


def _shortage(node: SimulatedNode, shortage: Shortage) -> str:
    resource = shortage.resource
    return (
        f"The pod would request {amount(resource, shortage.requested)} in all. Node {node.setup.node.name} "
        f"has {amount(resource, shortage.capacity)} allocatable and other pods request "
        f"{figure(resource, shortage.used)}, so it is {amount(resource, shortage.missing)} short."
    )


def _stuck(node: SimulatedNode, outcome: ResizeOutcome) -> str:
    pod, opening = outcome.pod, "The kubelet allocates the new size but cannot finish applying it"
    if outcome.message.startswith(BELOW_USAGE):
        usage = node.runtime.injected_faults(pod.uid).memory_usage
        parts = [
            f"{name or 'the pod'} uses {figure(MEMORY, usage[name])}, "
            f"and its new limit is {figure(MEMORY, limit)}"
            for name, (limit, _) in refused_limits(pod).items()
            if name in usage
        ]
        return (
            f"{opening}: {'; '.join(parts) or 'a memory limit would be at or below what is in use'}. "
            "It keeps trying until usage falls. Memory goes first, so a change of CPU waits too."
        )
    if outcome.message:
        return f"{opening}: the container runtime reports an error. It keeps trying."
    if any(fractional_warnings(pod)):
        return "The containers get their new size, but a fraction of a byte keeps PodResizeInProgress set."
    return f"{opening}."
