"""Compares a live pod with what the engine predicted for it."""

from collections.abc import Collection, Iterator

from kubeallot.answers.words import resource_name
from kubeallot.api.pod import (
    CPU,
    DEFERRED,
    RESIZABLE,
    RESIZE_IN_PROGRESS,
    RESIZE_PENDING,
    ContainerStatus,
    Pod,
)
from kubeallot.api.readiness import is_ready
from kubeallot.simulation.resizes import Verdict


def standing(pod: Pod, predicted: Pod, *, knows_config: bool) -> tuple[Verdict | None, str]:
    """Return the verdict if nothing more happened, with a message. It is None until the kubelet has spoken.

    The kubelet's configuration decides which CPU limit a status shows. Where the engine did not know that
    configuration, the CPU limit is not compared.
    """
    status, generation = pod.status, pod.metadata.generation
    pending = status.condition(RESIZE_PENDING)
    if pending and pending.observed_generation in (0, generation):
        return Verdict.DEFERRED if pending.reason == DEFERRED else Verdict.INFEASIBLE, pending.message
    if pending or 0 < status.observed_generation < generation:
        return None, ""
    if in_progress := status.condition(RESIZE_IN_PROGRESS):
        return Verdict.STUCK, in_progress.message
    expected = {each.name: each for each in predicted.status.all_container_statuses}
    lasting = {each.name for each in pod.spec.lasting_containers}
    for shown in status.all_container_statuses:
        if shown.name in expected and shown.name in lasting:
            for difference in _differences(shown, expected[shown.name], knows_config=knows_config):
                return None, difference
    return Verdict.ACCEPTED, ""


def _differences(shown: ContainerStatus, expected: ContainerStatus, *, knows_config: bool) -> Iterator[str]:
    views = []
    if shown.allocated_resources and expected.allocated_resources:
        views.append(("allocation", shown.allocated_resources, expected.allocated_resources))
    # Only a running container has a size of its own to show.
    if shown.resources and expected.resources and shown.state.running and expected.state.running:
        views.append(("request", shown.resources.requests, expected.resources.requests))
        views.append(("limit", shown.resources.limits, expected.resources.limits))
    for what, seen, wanted in views:
        for name in RESIZABLE:
            if seen.get(name) != wanted.get(name) and (knows_config or (what, name) != ("limit", CPU)):
                yield (
                    f"the status of {shown.name} shows the {resource_name(name)} {what} "
                    f"{seen.get(name, 'none')}, not {wanted.get(name, 'none')}"
                )


def has_changed(pod: Pod, known: Pod) -> bool:
    """Its status, labels and annotations change all the time, and do not count. Nor does getting a node."""
    now, then = pod.metadata, known.metadata
    if now.uid != then.uid or now.deletion_timestamp or pod.has_ended:
        return True
    if known.spec.node_name and (pod.spec.node_name, now.generation) != (
        known.spec.node_name,
        then.generation,
    ):
        return True
    return _sizes(pod) != _sizes(known)


def _sizes(pod: Pod) -> object:
    return pod.spec.resources, [each.resources for each in pod.spec.all_containers]


def _restarted(before: Pod, after: Pod) -> Iterator[tuple[ContainerStatus, bool]]:
    counts = {each.name: each.restart_count for each in before.status.all_container_statuses}
    for each in after.status.all_container_statuses:
        yield each, each.restart_count > counts.get(each.name, each.restart_count)


def restart_surprises(before: Pod, after: Pod, predicted: Collection[str]) -> list[str]:
    surprises = []
    for status, has_restarted in _restarted(before, after):
        if has_restarted and status.name not in predicted:
            surprises.append(f"{status.name} restarted")
        elif not has_restarted and status.name in predicted and status.state.running:
            surprises.append(f"{status.name} did not restart")
    return surprises


def is_ready_again(before: Pod, after: Pod, restarts: Collection[str]) -> bool:
    """The Ready condition may still be that of the old containers, so the new ones must be seen to run."""
    return is_ready(after) and all(
        has_restarted and status.state.running
        for status, has_restarted in _restarted(before, after)
        if status.name in restarts
    )
