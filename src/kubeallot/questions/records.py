"""What the cluster recorded about a pod that is in trouble, read from the pod's status alone."""

import shlex
from enum import StrEnum
from typing import NamedTuple

from kubeallot.api.pod import POD_SCHEDULED, RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod

REJECTION_PREFIX = "Pod was rejected: "
BY_SCHEDULER = "PreemptionByScheduler"
BY_KUBELET = "Preempting"
# The reasons of the kubelet's admit handlers, besides those that start with OutOf.
ADMISSION_REASONS = frozenset(
    {
        "UnexpectedAdmissionError",
        "TopologyAffinityError",
        "SMTAlignmentError",
        "NodeAffinity",
        "NodePorts",
        "TaintToleration",
        "PodOSNotSupported",
        "PodOSSelectorNodeLabelDoesNotMatch",
        "PodLevelResourcesNotSupported",
    }
)


class Symptom(StrEnum):
    # The pod has no node.
    PENDING = "Pending"
    # The kubelet did not admit the pod.
    REJECTED = "Rejected"
    PREEMPTED = "Preempted"
    # The kubelet stopped the running pod because its node was short of something.
    EVICTED = "Evicted"
    OPEN_RESIZE = "OpenResize"
    MISSING_PODS = "MissingPods"
    UNALLOCATED_CLAIM = "UnallocatedClaim"
    NO_EXCLUSIVE_CPUS = "NoExclusiveCPUs"
    MISSING_DEVICES = "MissingDevices"
    NODE_CONDITION = "NodeCondition"
    # The pod does not run, for a reason that has nothing to do with resources.
    NOT_RUNNING = "NotRunning"


class Record(NamedTuple):
    """The reason and the message are Kubernetes' own, to the letter. Both are empty if it wrote none."""

    symptom: Symptom
    reason: str = ""
    message: str = ""
    since: str | None = None


def record_of(pod: Pod) -> Record | None:
    """Return None for a pod that has its node and its resources, or that ended for reasons of its own."""
    status = pod.status
    if status.phase == "Succeeded":
        return None
    if status.phase == "Failed" or pod.metadata.deletion_timestamp:
        return _ending(pod)
    if not pod.spec.node_name:
        scheduled = status.condition(POD_SCHEDULED)
        if scheduled is None or scheduled.status != "False":
            return Record(Symptom.PENDING, since=pod.metadata.creation_timestamp)
        return Record(Symptom.PENDING, scheduled.reason, scheduled.message, scheduled.last_transition_time)
    if status.is_resizing:
        resize = status.condition(RESIZE_PENDING) or status.condition(RESIZE_IN_PROGRESS)
        assert resize is not None
        return Record(Symptom.OPEN_RESIZE, resize.reason, resize.message, resize.last_transition_time)
    return None


def _ending(pod: Pod) -> Record | None:
    status = pod.status
    disruption = status.condition("DisruptionTarget")
    if disruption and (disruption.status, disruption.reason) == ("True", BY_SCHEDULER):
        return Record(Symptom.PREEMPTED, BY_SCHEDULER, disruption.message, disruption.last_transition_time)
    if status.phase != "Failed":
        return None
    if is_rejection(status.reason, status.message):
        since = None if has_run(pod) else status.start_time or pod.metadata.creation_timestamp
        return Record(Symptom.REJECTED, status.reason, status.message, since)
    symptom = {BY_KUBELET: Symptom.PREEMPTED, "Evicted": Symptom.EVICTED}.get(status.reason)
    since = disruption.last_transition_time if disruption else None
    return Record(symptom, status.reason, status.message, since) if symptom else None


def is_rejection(reason: str, message: str) -> bool:
    return message.startswith(REJECTION_PREFIX) or reason in ADMISSION_REASONS or reason.startswith("OutOf")


def has_run(pod: Pod) -> bool:
    """Say whether a container ever started. If such a pod was rejected, its kubelet had restarted."""
    states = (each.state.running or each.state.terminated for each in pod.status.all_container_statuses)
    return any(state and state.started_at for state in states)


def quoted_record(pod: Pod) -> str | None:
    """Return a warning for a question that tries this pod anew, and so may get another answer."""
    record = record_of(pod)
    if record is None or record.symptom is Symptom.OPEN_RESIZE or not record.reason:
        return None
    state = "is Pending" if record.symptom is Symptom.PENDING else f"was {record.symptom.lower()}"
    place = f" on node {pod.spec.node_name}" if pod.spec.node_name else ""
    command = shlex.join(["kubeallot", "why", pod.name, "-n", pod.namespace])
    return (
        f'The cluster recorded that {pod.name} {state}{place}, with {record.reason}: "{record.message}". '
        f"This answer is for a new attempt, and `{command}` explains the record."
    )
