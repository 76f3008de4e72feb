"""Finds the pods in trouble, puts those with one cause into one case, and says how bad each case is."""

import hashlib
from collections.abc import Callable, Iterator
from enum import IntEnum, auto
from functools import partial

from msgspec.structs import replace

from kubeallot.api.codec import to_json
from kubeallot.api.errors import InputError
from kubeallot.api.meta import parse_time
from kubeallot.api.pod import DEFERRED, INFEASIBLE, Pod
from kubeallot.kubelet.recovery import is_ahead_of_kubelet
from kubeallot.questions.records import Record, Symptom, record_of
from kubeallot.questions.why import endings, exclusive_cpus, pending, rejected, resizes
from kubeallot.questions.why.device_plugins import DeviceFailure
from kubeallot.questions.why.events import latest_of_each_reason
from kubeallot.questions.why.evidence import Case, Evidence, PodGroup, without_figures
from kubeallot.questions.why.results import Finding
from kubeallot.questions.why.scope import Scope, awaited_claims
from kubeallot.simulation.resizes import Verdict

# It fills in a finding that holds only the record. It returns False if nothing is wrong after all.
_Explainer = Callable[[Evidence, PodGroup, Finding, bool], bool]

_EXPLAINERS: dict[Symptom, _Explainer] = {
    Symptom.PENDING: pending.explain,
    Symptom.REJECTED: rejected.explain,
    Symptom.PREEMPTED: endings.explain_preemption,
    Symptom.EVICTED: endings.explain_eviction,
    Symptom.NOT_RUNNING: endings.explain_other_failure,
    Symptom.OPEN_RESIZE: resizes.explain,
    Symptom.NO_EXCLUSIVE_CPUS: exclusive_cpus.explain,
}


class Severity(IntEnum):
    """From the worst to the mildest. Within one, higher priority and then more pods come first."""

    # A pod is wanted, and neither it nor any other pod of its controller runs.
    NOTHING_RUNS = auto()
    POD_MISSING = auto()
    NODE = auto()
    RESIZE = auto()
    DEGRADED = auto()
    # The pod failed, but its controller has replaced it.
    OVER = auto()


def pod_cases(evidence: Evidence, scope: Scope) -> Iterator[Case]:
    groups: dict[str, list[tuple[Pod, Record]]] = {}
    for pod, record in _in_trouble(evidence, scope):
        groups.setdefault(_key(evidence, pod, record), []).append((pod, record))
    for key, members in groups.items():
        # Of Pending pods the oldest is next in the queue. Of others, the newest met the most recent cluster.
        order = 1 if members[0][1].symptom is Symptom.PENDING else -1
        members.sort(key=lambda each: (order * parse_time(each[0].metadata.creation_timestamp), each[0].name))
        group = PodGroup(members[0][1], [pod for pod, _ in members])
        since = min((record.since for _, record in members if record.since), default=None)
        severity = _severity(evidence, group), -(group.pod.spec.priority or 0), -len(members)
        yield Case(severity, key, partial(_explain, evidence, group, since))


def _in_trouble(evidence: Evidence, scope: Scope) -> Iterator[tuple[Pod, Record]]:
    is_named = scope.names_pods
    pinning_nodes = exclusive_cpus.nodes_with_static_policy(evidence)
    for pod in scope.pods:
        record = record_of(pod)
        if record is None and is_named and not awaited_claims(evidence, pod):
            record = Record(Symptom.OPEN_RESIZE) if is_ahead_of_kubelet(pod) else endings.other_failure(pod)
        if record is None and (is_named or pod.spec.node_name in pinning_nodes):
            record = exclusive_cpus.record(evidence, pod, pinning_nodes, is_named=is_named)
        if record and record.symptom is Symptom.PENDING and not record.message:
            record = pending.record_from_events(evidence, pod) or record
        if record:
            yield pod, record


def _key(evidence: Evidence, pod: Pod, record: Record) -> str:
    """Pods share a key if they have one owner, ask for the same, and the cluster said the same of them."""
    workload, spec = evidence.workload_of(pod), pod.spec
    alike: list[object] = [[each.resources for each in spec.all_containers], spec.resources]
    if workload is None or (record.symptom is Symptom.PENDING and not record.message):
        # Each pod gets a token volume with a name of its own.
        claims = tuple(each for each in spec.volumes if each.persistent_volume_claim or each.ephemeral)
        alike += (
            replace(spec, node_name="", volumes=claims),
            None if workload or record.message else pod.metadata.labels,
        )
    if record.symptom is Symptom.PENDING:
        alike += sorted(
            without_figures(pending.filter_part(record.message)).rstrip(".").replace(": ", ", ").split(", ")
        )
    elif record.symptom is Symptom.REJECTED and DeviceFailure.of(record.message):
        # The same message has different causes on different nodes.
        alike += spec.node_name, without_figures(record.message)
    elif record.symptom is Symptom.PREEMPTED:
        alike.append(spec.node_name)
    else:
        alike.append(without_figures(record.message))
    digest = hashlib.sha256(to_json([record.reason, *alike])).hexdigest()[:12]
    return f"{record.symptom}:{pod.namespace}:{workload or 'pods'}:{digest}"


def _severity(evidence: Evidence, group: PodGroup) -> Severity:
    symptom = group.record.symptom
    if symptom is Symptom.OPEN_RESIZE:
        return Severity.RESIZE
    if symptom is Symptom.NO_EXCLUSIVE_CPUS:
        return Severity.DEGRADED
    if symptom is not Symptom.PENDING and endings.replacement(evidence, group.pod):
        return Severity.OVER
    is_serving = any(each.status.phase == "Running" for each in evidence.siblings(group.pod))
    return Severity.POD_MISSING if is_serving else Severity.NOTHING_RUNS


def _verdict(record: Record) -> Verdict:
    if record.symptom is Symptom.OPEN_RESIZE:
        return Verdict(record.reason) if record.reason in (DEFERRED, INFEASIBLE) else Verdict.STUCK
    is_admitted = record.symptom in (Symptom.NO_EXCLUSIVE_CPUS, Symptom.NOT_RUNNING)
    return Verdict.ADMITTED if is_admitted else Verdict.REJECTED


def _explain(evidence: Evidence, group: PodGroup, since: str | None, with_remedies: bool) -> Finding | None:
    pod, record = group.pod, group.record
    finding = Finding(
        symptom=record.symptom,
        namespace=pod.namespace,
        pod=pod.name,
        node=pod.spec.node_name,
        verdict=_verdict(record),
        reason=record.reason,
        message=record.message,
        workload=str(evidence.workload_of(pod) or ""),
        pods=sorted(each.name for each in group.pods),
        nodes=sorted({each.spec.node_name for each in group.pods} - {""}),
        since=since,
        events=latest_of_each_reason(evidence.events.about("Pod", pod.metadata)),
    )
    try:
        finding.release = str(evidence.cluster.api_release(pod.spec.node_name))
        return finding if _EXPLAINERS[record.symptom](evidence, group, finding, with_remedies) else None
    except InputError as error:
        # One unusable object must not hide what is wrong elsewhere.
        finding.reproduced = None
        finding.difference = f"The decision could not be replayed: {error}"
        return finding
