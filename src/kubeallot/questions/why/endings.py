"""Pods that had a node and lost it: preempted, evicted under pressure, or failing by themselves."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from kubeallot.answers.words import listing
from kubeallot.api.meta import Metadata, parse_time
from kubeallot.api.pod import Pod
from kubeallot.kubelet.admission import pressures
from kubeallot.questions.fit.explain import rejection
from kubeallot.questions.records import BY_KUBELET, Record, Symptom, record_of
from kubeallot.questions.why import next_steps
from kubeallot.questions.why.evidence import Evidence, PodGroup, as_just_created
from kubeallot.questions.why.results import Finding, RecordedEvent, Replayed
from kubeallot.simulation.placement import ask_node
from kubeallot.simulation.placement_results import NodeAnswer
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.state import ClusterState

_PREEMPTED = re.compile(r"Preempted by (?:pod )?(\S+) on node (\S+)")
_PROTECTION = "Only a PriorityClass at least as high protects a pod from that."


def replacement(evidence: Evidence, pod: Pod) -> Pod | None:
    """Return a running pod of the same controller that was created after this one."""
    created = pod.metadata.creation_timestamp or ""
    newer = (each for each in evidence.siblings(pod) if (each.metadata.creation_timestamp or "") > created)
    return next((each for each in newer if each.status.phase == "Running"), None)


def aftermath(evidence: Evidence, group: PodGroup) -> str:
    if newer := replacement(evidence, group.pod):
        return (
            f"The newer pod {newer.name} runs. A Failed pod holds no resources, and stays until it is "
            "deleted."
        )
    if group.pod.metadata.controller is None:
        return "The pod has no controller, so nothing replaces it: it has to be deleted and created again."
    return "A Failed pod is never tried again; its controller has to create a new one."


def explain_preemption(evidence: Evidence, group: PodGroup, finding: Finding, with_remedies: bool) -> bool:
    pod, by_kubelet = group.pod, finding.reason == BY_KUBELET
    finding.cause = "PreemptedByKubelet" if by_kubelet else "PreemptedByScheduler"
    actor = "kubelet" if by_kubelet else "scheduler"
    preemptor = _preemptor(evidence, pod, finding.events, by_kubelet)
    if preemptor is None or finding.node not in evidence.snapshot.nodes:
        finding.explanation = (
            f"The {actor} stopped the pod, whose priority is {pod.spec.priority or 0}, to fit a "
            f"{'critical' if by_kubelet else 'more important'} pod on node {finding.node}. {_PROTECTION}"
        )
        finding.difference = (
            "The input lacks the node or the pod that took its place, so this cannot be replayed."
        )
        finding.next_steps.append(next_steps.COLLECT_CLUSTER)
        return True
    finding.explanation = (
        f"The {actor} stopped the pod, whose priority is {pod.spec.priority or 0}, to fit "
        f"{preemptor.full_name}, whose priority is {preemptor.spec.priority or 0}, on node {finding.node}."
    )
    victims, shortage = _replay(evidence, finding.node, preemptor, by_kubelet)
    finding.explanation += f" This is why {preemptor.name} did not fit: {shortage}" if shortage else ""
    finding.explanation += f" {_PROTECTION}"
    finding.preempts = [each.full_name for each in victims]
    finding.reproduced = pod.full_name in finding.preempts
    finding.replayed = Replayed(verdict=Verdict.REJECTED if finding.reproduced else Verdict.ADMITTED)
    if not finding.reproduced:
        finding.difference = (
            f"The replay preempts {listing(finding.preempts) or 'no pod'}. Most likely the node's other pods "
            "have changed since."
        )
    return True


def _named_in(evidence: Evidence, node: str, name: str) -> Pod | None:
    """The scheduler's Event names the preemptor by UID, and by `namespace/name` in older releases."""
    near = (*evidence.cluster.pods_on(node), *evidence.cluster.pods_on(""))
    return next((each for each in near if name in (each.uid, each.full_name)), None)


def _preemptor(
    evidence: Evidence, victim: Pod, events: Sequence[RecordedEvent], by_kubelet: bool
) -> Pod | None:
    node = victim.spec.node_name
    for event in events:
        if found := _PREEMPTED.match(event.message):
            return _named_in(evidence, node, found[1])
    nominated = (each for each in evidence.cluster.pods_on("") if each.status.nominated_node_name == node)
    candidates = [
        each
        for each in (*nominated, *evidence.cluster.pods_on(node))
        if not each.has_ended
        and (each.is_critical if by_kubelet else (each.spec.priority or 0) > (victim.spec.priority or 0))
    ]
    # Without an Event, it is a pod that waits for this node, or else the latest one to arrive there.
    return max(
        candidates,
        key=lambda each: (not each.spec.node_name, parse_time(each.metadata.creation_timestamp)),
        default=None,
    )


def _replay(evidence: Evidence, node: str, preemptor: Pod, by_kubelet: bool) -> tuple[Sequence[Pod], str]:
    """Put the node's victims back, and let the preemptor arrive again. Return its victims and shortage."""
    state = ClusterState(evidence.cluster)
    state.remove(preemptor)
    for pod in evidence.cluster.pods_on(node):
        if (record := record_of(pod)) and record.symptom is Symptom.PREEMPTED:
            back = as_just_created(pod)
            state.put(
                replace(back, status=replace(back.status, phase="Running", start_time=pod.status.start_time))
            )
    new = as_just_created(preemptor)
    new = Pod(new.metadata, replace(new.spec, node_name=""), replace(new.status, nominated_node_name=""))
    scheduler = state.objects.scheduler
    shortage = rejection(state, NodeAnswer(new, node, scheduler.filter(new, [node])[node]), None)
    if not by_kubelet:
        return scheduler.schedule(new, [node]).victims, shortage
    admitted = ask_node(state, new, node, is_bound=True).admit_result
    return admitted.victims if admitted else (), shortage


def explain_gone(evidence: Evidence, gone: Sequence[tuple[Metadata, RecordedEvent]], _: bool) -> Finding:
    """The pods are of one namespace, and their Events name the same preemptor."""
    metadata, event = gone[0]
    found = _PREEMPTED.match(event.message)
    node = found[2] if found else ""
    preemptor = _named_in(evidence, node, found[1]) if found else None
    other = (
        f"{preemptor.full_name}, whose priority is {preemptor.spec.priority or 0},"
        if preemptor
        else "a more important pod"
    )
    return Finding(
        symptom=Symptom.PREEMPTED,
        cause="PreemptedByScheduler",
        namespace=metadata.namespace,
        pod=metadata.name,
        pods=sorted({each.name for each, _ in gone}),
        node=node,
        nodes=[node] if node else [],
        verdict=Verdict.REJECTED,
        reason=event.reason,
        message=event.message,
        since=event.last_seen,
        events=[event],
        explanation=f"The scheduler deleted the pod to fit {other} on its node. {_PROTECTION}",
        difference="The pod is gone and only its Event is left, so this cannot be replayed.",
    )


def explain_eviction(evidence: Evidence, group: PodGroup, finding: Finding, with_remedies: bool) -> bool:
    finding.cause = "NodePressure" if "node" in finding.message.lower() else "StorageLimit"
    finding.explanation = (
        "The kubelet evicted the pod because the node ran low on a resource. It starts with the pods that "
        "use more than they request, so a request that covers the pod's real use protects it."
        if finding.cause == "NodePressure"
        else "The kubelet evicted the pod for using more local storage than its limit allows."
    )
    node = evidence.snapshot.nodes.get(finding.node)
    if node and (present := pressures(node)):
        finding.explanation += f" Node {node.name} is still under {listing(present)}."
    finding.explanation += f" {aftermath(evidence, group)}"
    finding.difference = "An eviction depends on what was in use at that moment, which no snapshot shows."
    return True


def other_failure(pod: Pod) -> Record | None:
    """Return the record of a pod that has its resources and still does not run."""
    status = pod.status
    if status.phase == "Succeeded" or pod.metadata.deletion_timestamp:
        return None
    for container in status.all_container_statuses:
        waiting, ended = container.state.waiting, container.state.terminated
        if state := waiting or (ended if ended and ended.exit_code else None):
            return Record(Symptom.NOT_RUNNING, status.reason or state.reason, status.message)
    is_down = status.phase in ("Pending", "Failed", "Unknown")
    return Record(Symptom.NOT_RUNNING, status.reason or status.phase, status.message) if is_down else None


def explain_other_failure(evidence: Evidence, group: PodGroup, finding: Finding, with_remedies: bool) -> bool:
    if finding.reason == "OOMKilled":
        finding.cause = "OOMKilled"
        finding.explanation = (
            "A container was killed at its memory limit, or because the node ran out of memory."
        )
    else:
        finding.explanation = (
            f"The pod has node {finding.node}, and the cluster records no refusal of its CPU, memory or "
            "devices."
        )
    finding.difference = "kubeallot does not model what containers do, so this cannot be replayed."
    text = "See the containers' states and the pod's Events."
    finding.next_steps.append(next_steps.describe(text, "pod", finding.pod, finding.namespace))
    return True
