"""A resize that is still open. `status` works out how it ends, and this compares that with the record."""

from kubeallot.api.pod import DEFERRED, INFEASIBLE, Pod
from kubeallot.kubelet.actuation import BELOW_USAGE
from kubeallot.kubelet.feasibility import is_about_amounts
from kubeallot.kubelet.queue import RETRY_SECONDS
from kubeallot.questions.resize.answer import node_notes
from kubeallot.questions.status.resizes import UNSEEN, open_resize
from kubeallot.questions.why import next_steps
from kubeallot.questions.why.evidence import Evidence, PodGroup
from kubeallot.questions.why.results import Finding, Replayed
from kubeallot.remedies.choose import RemedyBudget
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.state import ClusterState

_MEANINGS = {
    Verdict.DEFERRED: "The new size does not fit beside the node's other pods. The kubelet tries again when "
    "one of them shrinks or leaves, and the pod keeps its old size until then.",
    Verdict.INFEASIBLE: (
        "The node can never give the pod this size, so the kubelet does not try again. The pod keeps its "
        "old size."
    ),
    Verdict.STUCK: "The kubelet has allocated the new size, but has not applied it to the containers.",
}
_TAKEN_OVER = ("explanation", "release", "changes", "restarts", "preempts", "containers", "remedies")


def explain(evidence: Evidence, group: PodGroup, finding: Finding, with_remedies: bool) -> bool:
    finding.explanation, finding.cause = _MEANINGS[finding.verdict], _cause(finding)
    if finding.node not in evidence.snapshot.nodes:
        finding.difference = (
            f"The input has no node {finding.node}, so the kubelet's decision cannot be replayed."
        )
        finding.next_steps.append(next_steps.COLLECT_CLUSTER)
        return bool(finding.reason)
    state = ClusterState(evidence.cluster)
    warnings, assumptions = node_notes(state, finding.node)
    result = open_resize(state, group.pod, RemedyBudget() if with_remedies else None)
    if result.verdict.is_yes and not finding.reason:
        # The kubelet is simply at work on it.
        return False
    finding.replayed = Replayed(verdict=result.verdict, reason=result.reason, message=result.message)
    finding.warnings, finding.assumptions = [*result.warnings, *warnings], [*result.assumptions, *assumptions]
    for name in _TAKEN_OVER:
        setattr(finding, name, getattr(result, name) or getattr(finding, name))
    if finding.verdict is Verdict.DEFERRED and not result.missing and _passes_on_retry(state, group.pod):
        finding.reproduced, finding.replayed = False, Replayed(verdict=Verdict.ACCEPTED)
        finding.remedies = [each for each in finding.remedies if each.kind == "wait"]
        _explain_change(evidence, finding)
    elif not finding.reason and result.state == UNSEEN:
        finding.verdict = result.verdict
        finding.cause = _cause(finding)
        finding.difference = "The kubelet has recorded nothing about this resize yet."
    elif result.verdict is finding.verdict:
        finding.reproduced = True
        if finding.message and result.message != finding.message:
            finding.difference = "The verdict is the same, but the figures have changed since."
    else:
        _explain_difference(evidence, finding)
    return True


def _passes_on_retry(state: ClusterState, pod: Pod) -> bool:
    """A Deferred resize keeps its condition until the kubelet next tries it, even if it fits by now."""
    state.kubelets.write(pod.spec.node_name).wait(RETRY_SECONDS)
    return state.resizes.outcome(pod).verdict.is_yes


def _cause(finding: Finding) -> str:
    if finding.verdict in (DEFERRED, INFEASIBLE):
        return f"Resize{finding.verdict}"
    return "MemoryLimitBelowUsage" if finding.message.startswith(BELOW_USAGE) else "ResizeStuck"


def _explain_difference(evidence: Evidence, finding: Finding) -> None:
    finding.explanation = _MEANINGS[finding.verdict]
    is_about_totals = is_about_amounts(finding.message) or finding.verdict is Verdict.STUCK
    if not is_about_totals and evidence.cluster.files(finding.node).config is None:
        finding.difference = (
            "The replay gives another answer, but the kubelet's configuration is not in the input."
        )
        finding.next_steps.append(next_steps.collect_node(finding.node))
        return
    finding.reproduced = False
    _explain_change(evidence, finding)


def _explain_change(evidence: Evidence, finding: Finding) -> None:
    finding.difference = "Most likely the node has changed since, and the kubelet has yet to try again."
    if evidence.snapshot.assumptions:
        finding.difference = "Either the node has changed since, or the input leaves out some of its pods."
        finding.next_steps.append(next_steps.COLLECT_CLUSTER)
