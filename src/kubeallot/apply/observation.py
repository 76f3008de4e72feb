"""Reads off a live pod how its resize stands."""

from collections.abc import Collection

from kubeallot.api.pod import (
    DEFERRED,
    RESIZABLE,
    RESIZE_IN_PROGRESS,
    RESIZE_PENDING,
    Container,
    ContainerStatus,
    Pod,
)
from kubeallot.simulation.resizes import Verdict


def standing(pod: Pod) -> tuple[Verdict | None, str]:
    """The verdict if nothing more happened, with Kubernetes' message. None until the kubelet has spoken."""
    status, generation = pod.status, pod.metadata.generation
    pending = status.condition(RESIZE_PENDING)
    if pending and pending.observed_generation in (0, generation):
        return Verdict.DEFERRED if pending.reason == DEFERRED else Verdict.INFEASIBLE, pending.message
    if pending or 0 < status.observed_generation < generation:
        return None, ""
    if in_progress := status.condition(RESIZE_IN_PROGRESS):
        return Verdict.STUCK, in_progress.message
    shown = {each.name: each for each in status.all_container_statuses}
    is_done = all(
        _shows(shown[each.name], each) for each in pod.spec.lasting_containers if each.name in shown
    )
    return Verdict.ACCEPTED if is_done else None, ""


def _shows(status: ContainerStatus, container: Container) -> bool:
    """Only a running container has a size of its own to show."""
    wanted, actual = container.resources, status.resources
    pairs = [(wanted.requests, status.allocated_resources)] if status.allocated_resources else []
    if actual and status.state.running:
        pairs += [(wanted.requests, actual.requests), (wanted.limits, actual.limits)]
    return all(
        asked[name] == given.get(name) for asked, given in pairs for name in RESIZABLE if name in asked
    )


def has_changed(pod: Pod, known: Pod) -> bool:
    """Its status, labels and annotations change all the time, and do not count."""
    now, then = pod.metadata, known.metadata
    if (now.uid, now.generation) != (then.uid, then.generation) or now.deletion_timestamp or pod.has_ended:
        return True
    return _sizes(pod) != _sizes(known)


def _sizes(pod: Pod) -> object:
    return pod.spec.node_name, pod.spec.resources, [each.resources for each in pod.spec.all_containers]


def restart_surprises(before: Pod, after: Pod, predicted: Collection[str]) -> list[str]:
    counts = {each.name: each.restart_count for each in before.status.all_container_statuses}
    surprises = []
    for each in after.status.all_container_statuses:
        restarted = each.restart_count > counts.get(each.name, each.restart_count)
        if restarted and each.name not in predicted:
            surprises.append(f"{each.name} restarted")
        elif not restarted and each.name in predicted and each.state.running:
            surprises.append(f"{each.name} did not restart")
    return surprises
