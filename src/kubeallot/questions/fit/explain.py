"""Why a new pod does not get in, in plain words and figures."""

from collections.abc import Iterator

from kubeallot.answers.words import amount, counted, figure, listing, resource_name
from kubeallot.api.errors import Refusal
from kubeallot.apiserver.refusals import Cause
from kubeallot.kubelet.node_info import PODS
from kubeallot.kubelet.predicates import Shortage
from kubeallot.questions.devices import DeviceAnswer
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.fit.explain_numa import manager_refusal
from kubeallot.simulation.placement import NodeAnswer
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.state import ClusterState

_REFUSED = {
    Cause.REQUEST_ABOVE_LIMIT: "A request may not be above its limit.",
    Cause.POD_LEVEL_BOUND: "The containers must stay within the pod-level resources.",
    Cause.LIMIT_RANGE: "The LimitRange {name} bounds this size.",
    Cause.QUOTA: "It asks for {requested} of {key}, and {used} of the {limited} in the quota {name} is used.",
    Cause.QUOTA_NEEDS_VALUE: "The quota {name} counts {key}, which container {container} does not set.",
    Cause.QUOTA_USE_UNKNOWN: "The use of the quota {name} has not been counted yet.",
    Cause.PRIORITY_CLASS: "Its priority does not agree with the cluster's PriorityClasses.",
    Cause.RUNTIME_CLASS: "It does not agree with the cluster's RuntimeClasses.",
}
_NOT_SELECTED = "The node's labels do not match the pod's nodeSelector or required node affinity."


def api_refusal(refusal: Refusal) -> str:
    cause = refusal.figures.get("cause")
    text = next((text for known, text in _REFUSED.items() if known == cause), "It would not be valid.")
    return f"The API server refuses the pod, so no node sees it. {text.format_map(refusal.figures)}"


def rejection(state: ClusterState, answer: NodeAnswer, claims: DeviceAnswer | None) -> str:
    admitted, kubelet = answer.admit_result, answer.kubelet
    if admitted is None or kubelet is None:
        causes = [text for refusal in answer.fit.filters for text in _filter(refusal, state, answer)]
        return " ".join(causes) or (claims.explanation if claims else "")
    shortages = kubelet.manager.shortages(answer.pod)
    if admitted.admission.refusal:
        missing = listing(amount(each.resource, each.missing) for each in shortages)
        besides = [f"The node as a whole is also short of {missing}."] if missing else []
        return " ".join([*manager_refusal(kubelet, answer.pod, admitted), *besides])
    assert admitted.refusal is not None
    return " ".join([*_kubelet_check(kubelet, admitted.refusal), *map(_shortage, shortages)])


def defaults(dry_run: FitDryRun, answer: NodeAnswer) -> Iterator[str]:
    """The figures of a rejection may be in nobody's manifest."""
    is_about_size = answer.admit_result or any("resource" in each.figures for each in answer.fit.filters)
    if is_about_size and dry_run.range_defaults:
        yield f"A LimitRange gives {listing(dry_run.range_defaults)} default requests or limits."


def halted_by(node: str) -> str:
    return (
        f"The scheduler finds room here, but gives up on the pod at the error on {node}. Mend that, or keep "
        "the pod from that node with a nodeSelector."
    )


def _filter(refusal: Refusal, state: ClusterState, answer: NodeAnswer) -> Iterator[str]:
    figures = refusal.figures
    match figures["filter"]:
        case "NodeUnschedulable":
            yield "The node is cordoned."
        case "TaintToleration":
            value = f"={figures['value']}" if figures["value"] else ""
            yield f"The pod does not tolerate the taint {figures['taint']}{value}:{figures['effect']}."
        case "NodeAffinity":
            yield _NOT_SELECTED
        case "NodePorts":
            yield _port(refusal)
        case "NodeResourcesFit":
            yield from map(_shortage, state.objects.scheduler.shortages(answer.pod, answer.node))


def _kubelet_check(kubelet: RestoredNode, refusal: Refusal) -> Iterator[str]:
    figures = refusal.figures
    if "conditions" in figures:
        yield f"The node is under {figures['conditions']}, and turns such a pod away until that ends."
    elif refusal.reason == "NodeAffinity":
        yield f"{_NOT_SELECTED} The kubelet checks that too."
    elif refusal.reason == "NodePorts":
        yield _port(refusal)
    elif refusal.reason == "TaintToleration":
        yield f"The pod does not tolerate the NoExecute taint {figures['taint']}; the kubelet checks that."
    elif refusal.reason.startswith("PodOS"):
        yield f"The pod asks for an operating system other than {kubelet.setup.node.operating_system}."
    elif refusal.reason == "PodLevelResourcesNotSupported":
        yield "The pod has pod-level resources, and this kubelet has their gate off."
    elif refusal.reason == "UnexpectedAdmissionError":
        yield "The pod is critical, but all the pods that it may preempt would not free enough."


def _port(refusal: Refusal) -> str:
    return f"The host port {refusal.figures['port']} is taken by {refusal.figures['holder']}."


def _shortage(shortage: Shortage) -> str:
    resource = shortage.resource
    if resource == PODS:
        return f"The node runs {counted(shortage.used, 'pod')}, and allows {shortage.capacity}."
    asks = f"The pod asks for {amount(resource, shortage.requested)}"
    if not shortage.capacity:
        return f"{asks}, and the node has none."
    return (
        f"{asks}. The node has {figure(resource, shortage.capacity)} for pods, of which "
        f"{figure(resource, shortage.used)} is taken, so {figure(resource, shortage.missing)} of "
        f"{resource_name(resource)} is missing."
    )
