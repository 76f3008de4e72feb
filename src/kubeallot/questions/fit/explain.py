"""Why a new pod does not get in, in plain words and figures."""

from collections.abc import Iterator

from kubeallot.answers.filters import NOT_SELECTED, filter_causes, port_in_use, shortage_text
from kubeallot.answers.words import amount, listing
from kubeallot.api.errors import Refusal
from kubeallot.apiserver.refusals import Cause
from kubeallot.questions.devices import DeviceAnswer
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.fit.explain_numa import manager_refusal
from kubeallot.simulation.placement_results import NodeAnswer
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.state import ClusterState

_REFUSED = {
    Cause.REQUEST_ABOVE_LIMIT: "A request may not be above its limit.",
    Cause.POD_LEVEL_BOUND: "The containers must stay within the pod-level resources.",
    Cause.LIMIT_RANGE: "The LimitRange {name} bounds this size.",
    Cause.QUOTA: "It needs {requested} of {key}. The quota {name} allows {limited}, and {used} is used.",
    Cause.QUOTA_NEEDS_VALUE: "The quota {name} counts {key}, which container {container} does not set.",
    Cause.QUOTA_USE_UNKNOWN: "The use of the quota {name} has not been counted yet.",
    Cause.PRIORITY_CLASS: "Its priority does not agree with the cluster's PriorityClasses.",
    Cause.RUNTIME_CLASS: "It does not agree with the cluster's RuntimeClasses.",
}


def api_refusal(refusal: Refusal) -> str:
    cause = refusal.figures.get("cause")
    text = next((text for known, text in _REFUSED.items() if known == cause), "It would not be valid.")
    return f"The API server refuses the pod, so no node sees it. {text.format_map(refusal.figures)}"


def rejection(state: ClusterState, answer: NodeAnswer, claims: DeviceAnswer | None) -> str:
    admitted, kubelet = answer.admit_result, answer.kubelet
    if admitted is None or kubelet is None:
        causes = [
            text
            for refusal in answer.fit.filters
            for text in filter_causes(state, answer.pod, answer.node, refusal)
        ]
        return " ".join(causes) or (claims.explanation if claims else "")
    shortages = kubelet.manager.shortages(answer.pod)
    if admitted.admission.refusal:
        missing = listing(amount(each.resource, each.missing) for each in shortages)
        besides = [f"The node as a whole is also short of {missing}."] if missing else []
        return " ".join([*manager_refusal(kubelet, answer.pod, admitted), *besides])
    assert admitted.refusal is not None
    return " ".join([*_kubelet_check(kubelet, admitted.refusal), *map(shortage_text, shortages)])


def defaults(dry_run: FitDryRun, answer: NodeAnswer) -> Iterator[str]:
    """The figures of a rejection may be in nobody's manifest."""
    is_about_size = answer.admit_result or any("resource" in each.figures for each in answer.fit.filters)
    if is_about_size and dry_run.range_defaults:
        yield f"A LimitRange gives {listing(dry_run.range_defaults)} default requests or limits."


def halted_by(node: str) -> str:
    return (
        f"The pod would fit here, but the scheduler gives up on it at the error on {node}. Fix that, or "
        "keep the pod from that node with a nodeSelector."
    )


def _kubelet_check(kubelet: RestoredNode, refusal: Refusal) -> Iterator[str]:
    figures = refusal.figures
    if "conditions" in figures:
        yield f"The node is under {figures['conditions']}, and turns such a pod away until that ends."
    elif refusal.reason == "NodeAffinity":
        yield f"{NOT_SELECTED} The kubelet checks that too."
    elif refusal.reason == "NodePorts":
        yield port_in_use(refusal)
    elif refusal.reason == "TaintToleration":
        yield f"The pod does not tolerate the NoExecute taint {figures['taint']}; the kubelet checks that."
    elif refusal.reason.startswith("PodOS"):
        yield f"The pod asks for an operating system other than {kubelet.setup.node.operating_system}."
    elif refusal.reason == "PodLevelResourcesNotSupported":
        is_windows = kubelet.setup.node.operating_system == "windows"
        why = "a Windows node does not support them" if is_windows else "this kubelet has their gate off"
        yield f"The pod has pod-level resources, and {why}."
    elif refusal.reason == "UnexpectedAdmissionError":
        yield "The pod is critical, but all the pods that it may preempt would not free enough."
