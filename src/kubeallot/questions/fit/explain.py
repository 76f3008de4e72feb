"""Why a new pod does not get in, in plain words and figures."""

from collections.abc import Iterator

from kubeallot.answers.words import amount, counted, figure, listing, resource_name
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.apiserver.refusals import Cause
from kubeallot.kubelet.node_info import PODS
from kubeallot.kubelet.predicates import Shortage
from kubeallot.questions.devices import DeviceAnswer
from kubeallot.questions.fit.explain_numa import manager_refusal
from kubeallot.questions.fit.placer import Placement, Placer, Site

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


def rejection(site: Site, placement: Placement, claims: DeviceAnswer | None) -> str:
    arrival = placement.arrival
    if arrival is None:
        causes = [text for refusal in placement.filters for text in _filter(refusal, site, placement.pod)]
        return " ".join(causes) or (claims.explanation if claims else "")
    shortages = site.trial.manager.shortages(placement.pod)
    if arrival.admission.refusal:
        missing = listing(amount(each.resource, each.missing) for each in shortages)
        besides = [f"The node as a whole is also short of {missing}."] if missing else []
        return " ".join([*manager_refusal(site.trial, placement.pod, arrival), *besides])
    assert arrival.refusal is not None
    return " ".join([*_kubelet_check(site, arrival.refusal), *map(_shortage, shortages)])


def defaults(placer: Placer, placement: Placement) -> Iterator[str]:
    """The figures of a rejection may be in nobody's manifest."""
    is_about_size = placement.arrival or any("resource" in each.figures for each in placement.filters)
    if is_about_size and placer.range_defaults:
        yield f"A LimitRange gives {listing(placer.range_defaults)} default requests or limits."


def halted_by(node: str) -> str:
    return (
        f"The scheduler finds room here, but gives up on the pod at the error on {node}. Mend that, or keep "
        "the pod from that node with a nodeSelector."
    )


def _filter(refusal: Refusal, site: Site, pod: Pod) -> Iterator[str]:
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
            yield from map(_shortage, site.shortages(pod))


def _kubelet_check(site: Site, refusal: Refusal) -> Iterator[str]:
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
        yield f"The pod asks for another operating system than the node's {site.setup.node.operating_system}."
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
