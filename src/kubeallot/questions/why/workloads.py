"""A workload that has fewer pods than it wants, because the API server refuses to create them."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from kubeallot.answers.words import counted
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.api.workload import Workload
from kubeallot.apiserver.refusals import Cause
from kubeallot.controllers.ownership import is_active
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.fit.explain import api_refusal
from kubeallot.questions.fit.remedies import for_api_refusal
from kubeallot.questions.fit.subject import in_manifest
from kubeallot.questions.records import Record, Symptom
from kubeallot.questions.targets import Target
from kubeallot.questions.why import next_steps
from kubeallot.questions.why.cases import Severity
from kubeallot.questions.why.events import latest_of_each_reason
from kubeallot.questions.why.evidence import Case, Evidence, without_figures
from kubeallot.questions.why.results import Finding, NextStep, Replayed
from kubeallot.questions.why.scope import Scope
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.snapshot import Snapshot

# The kinds that always keep `replicas` pods. A Job may be complete, and a DaemonSet states no number.
_KEEP_REPLICAS = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")
_MOST_TRIED = 500
# What follows this is the same for every pod of a workload. What comes before names the pod.
_REFUSAL = re.compile(r'" is (?:forbidden|invalid): (.*)', re.DOTALL)
_POLICIES = {
    "ResourceQuota": re.compile("quota"),
    "LimitRange": re.compile("usage per|limit to request ratio"),
}
_CAUSES: dict[object, str] = {
    **dict.fromkeys((Cause.QUOTA, Cause.QUOTA_NEEDS_VALUE, Cause.QUOTA_USE_UNKNOWN), "ResourceQuota"),
    Cause.LIMIT_RANGE: "LimitRange",
    Cause.PRIORITY_CLASS: "PriorityClass",
    Cause.RUNTIME_CLASS: "RuntimeClass",
}


class _Shortfall(NamedTuple):
    top: Workload
    # The workload that creates the pods: `top` itself, or its ReplicaSet or Job.
    creator: Workload
    pods: Sequence[Pod]
    # None if the creator states no number of pods.
    wanted: int | None
    record: Record | None


def workload_cases(evidence: Evidence, scope: Scope) -> Iterator[Case]:
    children: dict[tuple[str, str, str], list[Workload]] = {}
    for each in evidence.snapshot.workloads:
        if owner := each.metadata.controller:
            children.setdefault((owner.kind, each.metadata.namespace, owner.name), []).append(each)
    for top in scope.workloads:
        for creator in children.get(top.key, [top]):
            if short := _shortfall(evidence, top, creator):
                severity = Severity.POD_MISSING if short.pods else Severity.NOTHING_RUNS
                missing = (short.wanted or 0) - len(short.pods)
                yield Case(
                    (severity, -(creator.template.spec.priority or 0), -missing),
                    f"{Symptom.MISSING_PODS}:{top.key[1]}:{Target(top.kind, top.metadata.name)}",
                    partial(_explain, evidence, short, scope.names_pods),
                )
                break


def _shortfall(evidence: Evidence, top: Workload, creator: Workload) -> _Shortfall | None:
    if creator.metadata.deletion_timestamp:
        return None
    pods = evidence.pods_by_controller.get(creator.key, [])
    wanted = None
    if creator.kind in _KEEP_REPLICAS:
        wanted = 1 if creator.replicas is None else creator.replicas
        if len(pods) < wanted:
            pods = [pod for pod in evidence.pods_of(creator) if is_active(pod)]
        if len(pods) >= wanted and not (creator.kind == "Deployment" and _failure_condition(creator)):
            return None
    # A saved snapshot keeps some of these without their message.
    records = _failure_condition(creator), _failure_condition(top), _failure_event(evidence, creator)
    record = max(filter(None, records), key=lambda each: bool(each.message), default=None)
    return _Shortfall(top, creator, pods, wanted, record) if record or wanted else None


def _failure_condition(workload: Workload) -> Record | None:
    for each in workload.status.conditions:
        if (each.type, each.status) == ("ReplicaFailure", "True"):
            return Record(Symptom.MISSING_PODS, each.reason, each.message, each.last_transition_time)
    return None


def _failure_event(evidence: Evidence, workload: Workload) -> Record | None:
    """An Event outlives its cause. Where no number of replicas tells, a later pod shows that it is over."""
    events = evidence.events.about(workload.kind, workload.metadata)
    failures = (each for each in events if each.reason == "FailedCreate")
    latest = max(failures, key=lambda each: bool(each.message), default=None)
    if latest is None:
        return None
    if workload.kind not in _KEEP_REPLICAS and latest.last_seen:
        owned = evidence.pods_of(workload)
        if any((pod.metadata.creation_timestamp or "") > latest.last_seen for pod in owned):
            return None
    return Record(Symptom.MISSING_PODS, latest.reason, latest.message)


def _explain(evidence: Evidence, short: _Shortfall, is_named: bool, with_remedies: bool) -> Finding | None:
    top, creator, record = short.top, short.creator, short.record or Record(Symptom.MISSING_PODS)
    name = str(Target(top.kind, top.metadata.name))
    finding = Finding(
        symptom=Symptom.MISSING_PODS,
        kind=top.kind,
        namespace=top.key[1],
        pod=top.metadata.name,
        workload=name,
        node="",
        verdict=Verdict.REFUSED,
        reason=record.reason,
        message=record.message,
        since=record.since,
        events=latest_of_each_reason(evidence.events.about(creator.kind, creator.metadata)),
        release=str(evidence.cluster.objects.control_plane_release),
    )
    (subject,) = in_manifest(Snapshot(), Snapshot(workloads=[creator]))
    dry_run = FitDryRun(evidence.cluster, subject, {}, is_bound=False)
    missing = max(1, (short.wanted or 0) - len(short.pods))
    created, refusal = _create(dry_run, missing)
    if not (short.record or refusal or _is_worth_reporting(evidence, short, is_named)):
        return None
    owner = name if creator is top else f"{creator.kind} {creator.metadata.name}"
    has_enough = short.wanted is None or len(short.pods) >= short.wanted
    sentences = (
        [] if has_enough else [f"{owner} has {len(short.pods)} of {counted(short.wanted or 0, 'pod')}."]
    )
    finding.replayed = Replayed(verdict=Verdict.ADMITTED)
    if refusal:
        finding.cause = _CAUSES.get(refusal.figures.get("cause"), "InvalidPod")
        finding.replayed = Replayed(verdict=Verdict.REFUSED, reason=refusal.reason, message=refusal.message)
        sentences += [f"After {counted(created, 'more pod')}, this happens to the next."] if created else []
        sentences.append(api_refusal(refusal))
        finding.remedies = for_api_refusal(dry_run) if with_remedies and not created else []
        finding.next_steps += _policy_steps(refusal, finding, missing - created)
    else:
        sentences.append("No quota or LimitRange in the input refuses the next pod.")
    finding.explanation = " ".join(sentences)
    finding.assumptions += dry_run.state.rules("").assumptions
    _compare(evidence, refusal, finding)
    return finding


def _policy_steps(refusal: Refusal, finding: Finding, refused: int) -> Iterator[NextStep]:
    """Point to the object that refuses the pods, since changing that is the other way to let them in."""
    figures = refusal.figures
    if finding.cause not in _POLICIES or "name" not in figures:
        yield NextStep(text="Correct the workload's template, so that it meets the rule in the message.")
        return
    text = f"Change the workload's template or the {finding.cause}, so that the two agree."
    if figures.get("cause") == Cause.QUOTA:
        text = (
            f"Raise the quota, or lower other pods' requests. It is short for {counted(refused, 'pod')}, and "
            f"each needs {figures['requested']} of {figures['key']}."
        )
    yield next_steps.describe(text, finding.cause, str(figures["name"]), finding.namespace)


def _create(dry_run: FitDryRun, count: int) -> tuple[int, Refusal | None]:
    """Return how many of the missing pods the API server takes, and its refusal of the next."""
    state = dry_run.state.fork()
    has_quota = state.objects.store.is_listed("ResourceQuota")
    for created in range(min(count, _MOST_TRIED) if has_quota else 1):
        pod = dry_run.create(dry_run.subject.pod, state, is_first=False)
        if isinstance(pod, Refusal):
            return created, pod
        state.objects.charge(None, pod)
    return count, None


def _is_worth_reporting(evidence: Evidence, short: _Shortfall, is_named: bool) -> bool:
    """Judge a shortfall for which neither the cluster nor the replay gives a reason."""
    owned = evidence.pods_of(short.top)
    if any(pod.status.phase in ("Pending", "Failed") or pod.metadata.deletion_timestamp for pod in owned):
        # Its controller waits for that pod, or is about to replace it.
        return False
    # An input without any pod of the namespace has left them out.
    return is_named or short.top.namespace in evidence.pods_by_namespace


def _essence(message: str) -> str:
    found = _REFUSAL.search(message)
    return found[1] if found else message


def _compare(evidence: Evidence, refusal: Refusal | None, finding: Finding) -> None:
    recorded, store = _essence(finding.message), evidence.cluster.objects.store
    policy = next((kind for kind, pattern in _POLICIES.items() if pattern.search(recorded)), None)
    finding.cause = policy or finding.cause
    events = next_steps.kubectl(
        "See what the controller reports.",
        *("get", "events", f"--namespace={finding.namespace}", "--field-selector=reason=FailedCreate"),
    )
    if not recorded:
        finding.difference = (
            "The input has no condition or Event that says why the controller creates no pod."
        )
        finding.next_steps.append(events)
        if refusal is None and not all(map(store.is_listed, _POLICIES)):
            finding.next_steps.append(next_steps.collect_kinds("resourcequotas,limitranges"))
    elif refusal and without_figures(_essence(refusal.message)) == without_figures(recorded):
        finding.reproduced = True
        if _essence(refusal.message) != recorded:
            finding.difference = "The reason is the same, but the figures have changed since."
    elif policy is None:
        finding.difference = (
            "The refusal comes from a check that kubeallot does not replay, such as a webhook."
        )
    elif not store.is_listed(policy):
        finding.difference = f"The input has no {policy}s, so the refusal cannot be replayed."
        finding.next_steps.append(next_steps.collect_kinds("resourcequotas,limitranges"))
    else:
        finding.reproduced = False
        finding.difference = (
            f"Most likely the {policy} or the namespace's pods have changed since. A controller backs off "
            "after a refusal, so its next attempt can take many minutes."
        )
