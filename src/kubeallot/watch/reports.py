"""Reads from two versions of a pod what was asked of a component, and what that component decided."""

from collections.abc import Iterator

from kubeallot.api.meta import Condition
from kubeallot.api.pod import (
    NO_RESOURCES,
    POD_SCHEDULED,
    RESIZABLE,
    RESIZE_IN_PROGRESS,
    RESIZE_PENDING,
    UNSCHEDULABLE,
    Pod,
    ResourceList,
)
from kubeallot.kubelet.recovery import is_ahead_of_kubelet
from kubeallot.questions.records import REJECTION_PREFIX, is_rejection
from kubeallot.questions.why.pending import filter_part
from kubeallot.simulation.resizes import Verdict
from kubeallot.watch.outcomes import ComponentAnswer

BOUND = "Bound"


def is_resized(old: Pod, new: Pod) -> bool:
    if old.spec == new.spec:
        return False
    return old.spec.resources != new.spec.resources or any(
        before.resources != after.resources
        for before, after in zip(old.spec.all_containers, new.spec.all_containers, strict=False)
    )


def resize_answer(verdict: str, message: str) -> ComponentAnswer:
    """A Stuck resize's message quotes the runtime or the memory usage, so only its verdict is compared."""
    return ComponentAnswer(str(verdict), "" if verdict == Verdict.STUCK else message)


def reported_resize(before: Pod, now: Pod) -> ComponentAnswer | None:
    """Return None until the kubelet has decided on the present spec and has done what it can."""

    def is_new(condition: Condition) -> bool:
        if condition.observed_generation:
            return condition.observed_generation >= now.metadata.generation
        return condition != before.status.condition(condition.type)

    if pending := now.status.condition(RESIZE_PENDING):
        return resize_answer(pending.reason, pending.message) if is_new(pending) else None
    if in_progress := now.status.condition(RESIZE_IN_PROGRESS):
        return ComponentAnswer(Verdict.STUCK.value) if in_progress.reason and is_new(in_progress) else None
    # A kubelet can report the new generation before it has judged the new sizes, so those are checked too.
    if is_ahead_of_kubelet(now) or now.status == before.status or not _shows_its_spec(now):
        return None
    return ComponentAnswer(Verdict.ACCEPTED.value)


def _shows_its_spec(pod: Pod) -> bool:
    return all(
        wanted[resource] == shown[resource]
        for wanted, shown in _wanted_and_shown(pod)
        for resource in RESIZABLE
        if resource in wanted and resource in shown
    )


def _wanted_and_shown(pod: Pod) -> Iterator[tuple[ResourceList, ResourceList]]:
    if own := pod.spec.resources:
        yield own.limits, (pod.status.resources or NO_RESOURCES).limits
        # The status adds the overhead to the pod's own requests.
        yield own.requests, {} if pod.spec.overhead else pod.status.allocated_resources
    statuses = {each.name: each for each in pod.status.all_container_statuses}
    for container in pod.spec.lasting_containers:
        if status := statuses.get(container.name):
            yield container.resources.requests, status.allocated_resources
            if status.state.running:
                yield container.resources.limits, (status.resources or NO_RESOURCES).limits


def rejection_answer(reason: str, message: str) -> ComponentAnswer:
    return ComponentAnswer(Verdict.REJECTED.value, f"{reason}: {message.removeprefix(REJECTION_PREFIX)}")


def reported_admission(pod: Pod) -> ComponentAnswer | None:
    status = pod.status
    if status.phase == "Failed" and is_rejection(status.reason, status.message):
        return rejection_answer(status.reason, status.message)
    return ComponentAnswer(Verdict.ADMITTED.value) if status.all_container_statuses else None


def unschedulable_answer(message: str) -> ComponentAnswer:
    """What follows the message's first sentence is about preemption, which has a random part."""
    return ComponentAnswer(UNSCHEDULABLE, filter_part(message))


def reported_scheduling(old: Pod, new: Pod) -> ComponentAnswer | None:
    """Return what the scheduler has just decided for a pod that had no node, if that is anything new."""
    if new.spec.node_name:
        return ComponentAnswer(BOUND, new.spec.node_name)
    now = _why_unschedulable(new)
    return None if now == _why_unschedulable(old) else now


def _why_unschedulable(pod: Pod) -> ComponentAnswer | None:
    condition = pod.status.condition(POD_SCHEDULED)
    return (
        unschedulable_answer(condition.message) if condition and condition.reason == UNSCHEDULABLE else None
    )
