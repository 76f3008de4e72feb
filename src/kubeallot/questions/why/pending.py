"""A pod without a node: which rule excludes which nodes, and which node comes closest."""

import re
from collections.abc import Iterator

from kubeallot.answers.words import counted, listing
from kubeallot.api.meta import Metadata
from kubeallot.api.pod import DEFAULT_SCHEDULER, UNSCHEDULABLE, Pod
from kubeallot.questions.devices import explain_devices
from kubeallot.questions.fit import assumptions
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.records import Record, Symptom
from kubeallot.questions.why import next_steps
from kubeallot.questions.why.events import latest_of_each_reason
from kubeallot.questions.why.evidence import Evidence, PodGroup
from kubeallot.questions.why.excluded import Exclusions
from kubeallot.questions.why.fit_remedies import add_remedies
from kubeallot.questions.why.results import Finding, NextStep, RecordedEvent, Replayed
from kubeallot.questions.why.scope import DEVICE_CLAIM, VOLUME_CLAIM, claims_used
from kubeallot.scheduler.results import Decision
from kubeallot.simulation.placement import ask_node
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.state import ClusterState

_OPENING = re.compile(r"0/([0-9]+) nodes are available: (.*)", re.DOTALL)
_COUNTED_REASON = re.compile(r"(?:^|, )([0-9]+) (.+?)(?=, [0-9]+ |\.?$)")
_STORAGE = "pvc,pv,storageclasses,csinodes,csidrivers,csistoragecapacities,volumeattachments"
_DEVICES = "deviceclasses,resourceslices,resourceclaims,resourceclaimtemplates"


def filter_part(message: str) -> str:
    """Return the first sentence of the scheduler's message. The rest is about preemption."""
    return message.partition(". ")[0].rstrip(".")


def record_from_events(evidence: Evidence, pod: Pod) -> Record | None:
    failures = (
        each for each in evidence.events.about("Pod", pod.metadata) if each.reason == "FailedScheduling"
    )
    latest = next(failures, None)
    if latest is None:
        return None
    return Record(Symptom.PENDING, latest.reason, latest.message, pod.metadata.creation_timestamp)


def explain(evidence: Evidence, group: PodGroup, finding: Finding, with_remedies: bool) -> bool:
    finding.events += _claim_events(evidence, group.pod)
    if group.pod.spec.scheduling_gates:
        _explain_gates(evidence, group.pod, finding)
        return True
    if not evidence.snapshot.nodes:
        _explain_record_alone(finding)
        return True
    dry_run = evidence.dry_run(group.pod)
    pod = dry_run.create(dry_run.subject.pod)
    assert isinstance(pod, Pod)
    decision = dry_run.state.objects.scheduler.schedule(pod)
    finding.release = str(dry_run.state.objects.control_plane_release)
    finding.preempts = [each.full_name for each in decision.victims]
    finding.warnings += decision.warnings
    finding.assumptions += decision.assumptions
    if decision.node:
        _explain_placement(dry_run, pod, decision.node, finding)
    else:
        _explain_refusal(dry_run, pod, decision, finding, with_remedies)
    finding.assumptions += dry_run.state.objects.scheduler.assumptions(pod, with_scores=bool(decision.node))
    finding.assumptions += evidence.snapshot.assumptions
    _compare(evidence, group.pod, decision, finding)
    return True


def _claim_events(evidence: Evidence, pod: Pod) -> list[RecordedEvent]:
    return latest_of_each_reason(
        event
        for kind in (VOLUME_CLAIM, DEVICE_CLAIM)
        for name in claims_used(pod, kind)
        for event in evidence.events.about(kind, Metadata(name=name, namespace=pod.namespace))
    )


def _explain_gates(evidence: Evidence, pod: Pod, finding: Finding) -> None:
    message = ClusterState(evidence.cluster).objects.scheduler.schedule(pod).message
    finding.cause = "SchedulingGates"
    finding.reproduced = message == finding.message if finding.message else None
    if not finding.reproduced:
        finding.difference = "The pod's status does not mention its scheduling gates, but its spec has them."
    finding.replayed = Replayed(verdict=Verdict.REJECTED, reason="SchedulingGated", message=message)
    finding.explanation = (
        "The scheduler ignores the pod until its scheduling gates are removed: "
        f"{listing(each.name for each in pod.spec.scheduling_gates)}. The controller that added a gate, "
        "such as a job queue, is the one that removes it."
    )


def _explain_record_alone(finding: Finding) -> None:
    finding.difference = "The input has no nodes, so the scheduler's decision cannot be replayed."
    finding.next_steps.append(next_steps.COLLECT_CLUSTER)
    opening = _OPENING.match(filter_part(finding.message))
    if not finding.message:
        finding.explanation = "The pod has no node, and no scheduler has recorded a reason."
    elif opening is None:
        finding.explanation = "The scheduler gave up on the pod before it looked at the nodes."
    else:
        reasons = [
            f'"{reason}" on {counted(int(count), "node")}'
            for count, reason in _COUNTED_REASON.findall(opening[2])
        ]
        finding.explanation = f"The scheduler tried {counted(int(opening[1]), 'node')}, and " + (
            f"found {listing(reasons, most=12)}. It reports only the first rule that a node fails."
            if reasons
            else f'refused them all at once: "{opening[2]}".'
        )


def _explain_placement(dry_run: FitDryRun, pod: Pod, node: str, finding: Finding) -> None:
    finding.cause, finding.closest_node = "Schedulable", node
    finding.replayed = Replayed(verdict=Verdict.ADMITTED, node=node)
    finding.explanation = f"Nothing in the input keeps the pod from node {node}."
    if refusal := ask_node(dry_run.state, pod, node).refusal:
        finding.replayed = Replayed(
            verdict=Verdict.REJECTED, reason=refusal.reason, message=refusal.message, node=node
        )
        finding.explanation = (
            f"The scheduler would now choose node {node}, whose kubelet would reject the pod with "
            f"{refusal.reason}."
        )


def _explain_refusal(
    dry_run: FitDryRun, pod: Pod, decision: Decision, finding: Finding, with_remedies: bool
) -> None:
    reason = "SchedulerError" if decision.is_error else UNSCHEDULABLE
    finding.replayed = Replayed(
        verdict=Verdict.REJECTED,
        reason=reason,
        message=decision.message,
        node=decision.nominated_node or "",
    )
    exclusions = Exclusions(dry_run.state, pod)
    closest = exclusions.closest[0]
    finding.cause = str(closest.fit.filters[0].figures["filter"]) if closest.fit.filters else "Unknown"
    finding.claims = explain_devices(decision.devices if decision.is_error else closest.fit.devices)
    finding.assumptions += assumptions.for_node(dry_run, closest)
    if decision.is_error and finding.claims:
        finding.explanation = f"The scheduler gives up on the pod at an error. {finding.claims.explanation}"
        return
    finding.excluded, finding.closest_node = exclusions.by_rule, closest.node
    finding.explanation = " ".join([*_preemption(decision), exclusions.summary()])
    if with_remedies and not decision.nominated_node:
        add_remedies(finding, dry_run, exclusions.closest)


def _preemption(decision: Decision) -> Iterator[str]:
    if victims := [each.full_name for each in decision.victims]:
        yield f"The scheduler preempts {listing(victims)} on node {decision.nominated_node} for this pod."
    elif decision.nominated_node:
        yield f"The pod waits on node {decision.nominated_node} for the pods that it preempted to terminate."


def _compare(evidence: Evidence, pod: Pod, decision: Decision, finding: Finding) -> None:
    scheduler, config = pod.spec.scheduler_name or DEFAULT_SCHEDULER, evidence.cluster.scheduler_config
    is_modelled = scheduler in (config.profiles if config else (DEFAULT_SCHEDULER,))
    if not finding.message:
        finding.difference = (
            f"No scheduler has recorded a decision. If the pod is not brand new, check that {scheduler} is "
            "running."
        )
    elif _is_same(finding.message, decision):
        finding.reproduced = True
    elif missing := _missing_input(evidence, pod, finding.message):
        finding.difference = f"The replay gives another answer, but the input has no {missing[0]}."
        finding.next_steps.append(missing[1])
    elif not is_modelled:
        finding.difference = (
            "The replay gives another answer, but it follows the default scheduler, and this pod uses "
            f"{scheduler}."
        )
    else:
        finding.reproduced = False
        finding.difference = _likely_change(evidence, decision, finding)


def _is_same(message: str, decision: Decision) -> bool:
    """Beyond the first sentence, it matters only whether preemption helps."""
    if decision.node or filter_part(message) != filter_part(decision.message):
        return False
    return not (decision.victims and "preemption: 0/" in message)


def _missing_input(evidence: Evidence, pod: Pod, message: str) -> tuple[str, NextStep] | None:
    store = evidence.cluster.objects.store
    if claims_used(pod, VOLUME_CLAIM):
        needed = [VOLUME_CLAIM, *("PersistentVolume", "StorageClass") * ("volume" in message.lower())]
        if absent := [
            f"{kind}{'es' if kind.endswith('s') else 's'}" for kind in needed if not store.is_listed(kind)
        ]:
            return " and no ".join(absent), next_steps.collect_kinds(_STORAGE)
    if pod.spec.resource_claims and not (store.is_listed("ResourceSlice") and store.is_listed(DEVICE_CLAIM)):
        return "ResourceSlices or no ResourceClaims", next_steps.collect_kinds(_DEVICES)
    if "Insufficient" in message and not any(each.spec.node_name for each in evidence.snapshot.pods.values()):
        return "pods that run on the nodes", next_steps.COLLECT_CLUSTER
    return None


def _likely_change(evidence: Evidence, decision: Decision, finding: Finding) -> str:
    opening, now = _OPENING.match(finding.message), len(evidence.snapshot.nodes)
    then = int(opening[1]) if opening else now
    if then > now:
        finding.next_steps.append(next_steps.COLLECT_CLUSTER)
        return (
            f"The scheduler saw {counted(then, 'node')} and the input has {now}, so nodes have gone since or "
            "the input leaves some out."
        )
    retry = " The scheduler tries a Pending pod again within five minutes." if decision.node else ""
    if then < now:
        return f"The cluster has changed since: it had {counted(then, 'node')}, and now has {now}.{retry}"
    if evidence.snapshot.assumptions:
        finding.next_steps.append(next_steps.COLLECT_CLUSTER)
        return f"Either the cluster has changed since, or the input leaves out some of its pods.{retry}"
    return f"Most likely the cluster has changed since the scheduler's last attempt.{retry}"
