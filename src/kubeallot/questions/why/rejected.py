"""A pod that its kubelet did not admit: the admission is run again on that node."""

import re

from kubeallot.answers.words import amount, figure
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.questions.assumptions import node_assumptions, node_warnings
from kubeallot.questions.fit import assumptions
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.fit.explain import rejection
from kubeallot.questions.records import ADMISSION_REASONS, REJECTION_PREFIX, has_run
from kubeallot.questions.why import next_steps
from kubeallot.questions.why.device_plugins import DeviceFailure, explain_device_failure
from kubeallot.questions.why.endings import aftermath, replacement
from kubeallot.questions.why.evidence import Evidence, PodGroup, without_figures
from kubeallot.questions.why.fit_remedies import add_remedies
from kubeallot.questions.why.results import Finding, Replayed
from kubeallot.scheduler.results import NodeFit
from kubeallot.simulation import placement
from kubeallot.simulation.placement_results import NodeAnswer
from kubeallot.simulation.resizes import Verdict

_SHORTAGE = re.compile(
    r"enough resource: (\S+), requested: ([0-9]{1,20}), used: ([0-9]{1,20}), capacity: ([0-9]{1,20})"
)
# The reasons that depend on the kubelet's configuration, the hardware and the checkpoints.
_OF_MANAGERS = ("TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError")
_MEANINGS = {
    "TopologyAffinityError": (
        "The topology manager found no NUMA nodes that could supply the pod's CPUs, memory and devices "
        "together. The scheduler sees only a node's totals, so it may send more pods there."
    ),
    "SMTAlignmentError": (
        "The node gives out only whole cores (full-pcpus-only), and a container's CPUs could not be made "
        "up of free whole cores."
    ),
    "UnexpectedAdmissionError": "The kubelet could not set aside the pod's CPUs, memory or devices.",
    "NodeAffinity": (
        "The node's labels did not match the pod's nodeSelector or node affinity. This also happens just "
        "after a kubelet restarts, before it has read the node's labels."
    ),
    "NodePorts": "Another pod on the node had one of the pod's host ports.",
    "TaintToleration": "The node had a NoExecute taint that the pod does not tolerate.",
    "Evicted": "The node was under memory, disk or PID pressure, and turned the pod away.",
    "NodeShutdown": "The node was shutting down, and turned the pod away.",
}


def explain(evidence: Evidence, group: PodGroup, finding: Finding, with_remedies: bool) -> bool:
    pod, node = group.pod, group.pod.spec.node_name
    finding.cause, finding.explanation = _cause(finding.reason), _meaning(finding)
    if node in evidence.snapshot.nodes:
        _replay(evidence, pod, finding, with_remedies)
    else:
        finding.difference = f"The input has no node {node}, so the kubelet's decision cannot be replayed."
        finding.next_steps.append(next_steps.COLLECT_CLUSTER)
        if finding.reason in _OF_MANAGERS and not DeviceFailure.of(finding.message):
            finding.next_steps.append(next_steps.collect_node(node))
    if failure := DeviceFailure.of(finding.message):
        explain_device_failure(evidence, pod, failure, finding)
    finding.explanation += f" {aftermath(evidence, group)}"
    return True


def _cause(reason: str) -> str:
    if reason.startswith("OutOf"):
        is_standard = reason.removeprefix("OutOf") in ("cpu", "memory", "pods", "ephemeral-storage")
        return reason if is_standard else "OutOfOtherResource"
    return "NodePressure" if reason == "Evicted" else reason if reason in ADMISSION_REASONS else "Unknown"


def _meaning(finding: Finding) -> str:
    """Return what the record tells by itself."""
    if short := _SHORTAGE.search(finding.message):
        resource, (requested, used, capacity) = short[1], map(int, short.groups()[1:])
        return (
            f"The pod asked for {amount(resource, requested)}. The node had {figure(resource, capacity)} "
            f"allocatable and other pods requested {figure(resource, used)}, so it was "
            f"{amount(resource, requested + used - capacity)} short. The scheduler checks this too, so the "
            "pod named its node itself, or something else took the difference first, such as a resize or a "
            "static pod."
        )
    return _MEANINGS.get(finding.reason, "The kubelet did not admit the pod.")


def _replay(evidence: Evidence, pod: Pod, finding: Finding, with_remedies: bool) -> None:
    dry_run, node = evidence.dry_run(pod), pod.spec.node_name
    again = dry_run.create(dry_run.subject.pod)
    assert isinstance(again, Pod)
    # A failed pod has lost its claims, and the kubelet's admission does not look at them.
    answer = placement.dry_run(dry_run.state, again, node, NodeFit())
    assert answer.kubelet is not None
    finding.release = str(evidence.cluster.release(node))
    finding.warnings += [*node_warnings(evidence.cluster, node), *answer.kubelet.report_warnings]
    finding.assumptions += [*node_assumptions(evidence.cluster, node), *evidence.snapshot.assumptions]
    # What the input lacks matters only if the replay disagrees, and the finding then says so itself.
    if not answer.kubelet.gaps or answer.kubelet.resource_managers.zones:
        finding.assumptions += assumptions.for_node(dry_run, answer)
    refusal = answer.refusal
    if refusal and _is_same(finding, refusal):
        _confirm(finding, refusal)
        finding.explanation = rejection(dry_run.state, answer, None)
        if with_remedies:
            # Once a newer pod runs in this one's place, an eviction would disturb a workload for nothing.
            add_remedies(finding, dry_run, [answer], with_moves=replacement(evidence, pod) is None)
    elif (at_restart := _refusal_at_restart(answer)) and _is_same(finding, at_restart):
        _confirm(finding, at_restart)
        finding.cause = "KubeletRestart"
        finding.explanation = (
            "The kubelet admits this pod when it is new, but rejects it when the kubelet restarts. Under "
            "full-pcpus-only it then checks each running pod again, and counts the pod's own CPUs as taken."
        )
    else:
        _explain_difference(evidence, dry_run, answer, finding)
        if has_run(pod):
            finding.explanation += " The pod had been running, so its kubelet rejected it after a restart."


def _refusal_at_restart(answer: NodeAnswer) -> Refusal | None:
    kubelet = answer.kubelet
    if kubelet is None or answer.refusal or kubelet.gaps:
        return None
    return kubelet.resource_managers.readmit(answer.pod, kubelet.active_pods).refusal


def _bare(message: str) -> str:
    """Older kubelets open the message with "Pod " alone."""
    return message.removeprefix(REJECTION_PREFIX).removeprefix("Pod ").strip()


def _is_same(finding: Finding, refusal: Refusal) -> bool:
    failure = DeviceFailure.of(finding.message)
    if failure and failure.requested and refusal.reason == f"OutOf{failure.resource}":
        # The input does not show that a device plugin serves the resource, so the next check caught it.
        return True
    if refusal.reason != finding.reason:
        return False
    # Several of the kubelet's checks share this reason, and only the message tells them apart.
    is_vague = refusal.reason == "UnexpectedAdmissionError"
    return not is_vague or without_figures(_bare(refusal.message)) == without_figures(_bare(finding.message))


def _confirm(finding: Finding, refusal: Refusal) -> None:
    finding.reproduced = True
    message = REJECTION_PREFIX + refusal.message.removeprefix(REJECTION_PREFIX)
    finding.replayed = Replayed(verdict=Verdict.REJECTED, reason=refusal.reason, message=message)
    if refusal.reason == finding.reason and _bare(message) != _bare(finding.message):
        finding.difference = "The reason is the same, but the node's figures have changed since."


def _explain_difference(evidence: Evidence, dry_run: FitDryRun, answer: NodeAnswer, finding: Finding) -> None:
    refusal, kubelet = answer.refusal, answer.kubelet
    assert kubelet is not None
    finding.replayed = Replayed(verdict=Verdict.ADMITTED)
    if refusal:
        finding.replayed = Replayed(verdict=Verdict.REJECTED, reason=refusal.reason, message=refusal.message)
        finding.warnings.append(
            f"A new pod would now fail on this node too. {rejection(dry_run.state, answer, None)}"
        )
    if finding.cause == "Unknown":
        finding.difference = (
            f"kubeallot does not model the check behind {finding.reason or 'this rejection'}."
        )
    elif finding.reason in _OF_MANAGERS and kubelet.gaps and not DeviceFailure.of(finding.message):
        unknown = " ".join(dict.fromkeys(map(assumptions.unknown_text, kubelet.gaps)))
        finding.difference = f"The input cannot settle this. {unknown}"
        finding.next_steps.append(next_steps.collect_node(answer.node))
    else:
        finding.reproduced = False
        finding.difference = "Most likely the node's pods or its settings have changed since."
        if evidence.snapshot.assumptions:
            finding.difference = (
                "Either the node has changed since, or the input leaves out some of its pods."
            )
            finding.next_steps.append(next_steps.COLLECT_CLUSTER)
