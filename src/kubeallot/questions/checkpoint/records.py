"""Checks and repairs `allocated_pods_state` and `actuated_pods_state`."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubeallot.api.meta import Condition
from kubeallot.api.pod import RESIZABLE, RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod, ResourceList, Resources
from kubeallot.api.quantity import ZERO
from kubeallot.api.release import Release
from kubeallot.checkpoint.inspection import Inspection
from kubeallot.checkpoint.states import ActuatedState, AllocatedState, PodRecord
from kubeallot.kubelet.records import overlay
from kubeallot.kubelet.recovery import actuated_record, allocated_record
from kubeallot.kubelet.resize_plan import size_of
from kubeallot.questions.checkpoint.findings import (
    HAND_EDIT,
    UNKNOWN_LOSS,
    CheckpointFinding,
    FindingSeverity,
    Loss,
    RepairedState,
    UnrepairableError,
)
from kubeallot.questions.checkpoint.node_context import WHOLE_POD, NodeContext

Records = AllocatedState | ActuatedState


def allocated_pod(pod: Pod, release: Release) -> Pod:
    """The pod at the size that its status shows."""
    if 0 < pod.status.observed_generation < pod.metadata.generation:
        # It was resized while the kubelet was down, so the spec is no more allocated than a pending one.
        conditions = (*pod.status.conditions, Condition(RESIZE_PENDING))
        pod = replace(pod, status=replace(pod.status, conditions=conditions))
    return overlay(pod, allocated_record(pod, release))


def findings(state: Records, inspection: Inspection, known: NodeContext) -> Iterator[CheckpointFinding]:
    for uid, record in state.pods.items():
        if problem := _impossibility(record):
            message = f"the record of {known.name(uid)} {problem}"
            yield CheckpointFinding(FindingSeverity.HARMFUL, "ImpossibleRecord", message, HAND_EDIT)
    for uid, pod in known.active_pods.items():
        if uid in state.pods and _contradicts_status(state, state.pods[uid], pod, known.release):
            message = f"the record of {known.name(uid)} differs from its status"
            if inspection.is_vouched_for:
                yield CheckpointFinding(
                    FindingSeverity.NOTE, "RecordDiffers", f"{message}; the record counts"
                )
            else:
                yield CheckpointFinding(FindingSeverity.HARMFUL, "RecordDiffers", message, HAND_EDIT)
        elif uid not in state.pods and inspection.is_whole and isinstance(state, AllocatedState):
            message = f"{known.name(uid)} has no record, so the kubelet will admit it at the size in its spec"
            yield CheckpointFinding(FindingSeverity.NOTE, "NoRecord", message)


def repair(state: Records, inspection: Inspection, known: NodeContext, *, partial: bool) -> RepairedState:
    """Keep each valid record that has a right checksum or agrees with the pod's status. Rebuild the rest."""
    active = known.active_pods
    sound = {
        uid: record
        for uid, record in state.pods.items()
        if not _impossibility(record)
        and (
            inspection.is_vouched_for
            or uid not in active
            or _matches_status(state, record, active[uid], known.release)
        )
    }
    is_complete = inspection.is_whole and sound == state.pods and inspection.pods_named <= sound.keys()
    if not (is_complete or known.knows_pods or partial):
        raise UnrepairableError(
            "it needs the node's pods (-f, --node), whose status has what the file has lost; "
            "--partial writes what is left without them"
        )
    doubtful = state.pods.keys() if inspection.is_vouched_for else active.keys()
    rebuilt = {
        uid: _from_status(state, pod, known.release)
        for uid, pod in active.items()
        if uid in doubtful and uid not in sound
    }
    lost = sorted((state.pods.keys() | inspection.pods_named) - sound.keys() - rebuilt.keys())
    losses = [
        Loss(uid, WHOLE_POD, "", "its record is damaged, and there is no status to rebuild it from")
        for uid in lost
    ]
    return RepairedState(
        type(state)(sound | rebuilt),
        [f"rebuild the record of {known.name(uid)} from its status{_caveat(active[uid])}" for uid in rebuilt],
        losses if inspection.is_whole or known.knows_pods else [*losses, UNKNOWN_LOSS],
    )


def _from_status(state: Records, pod: Pod, release: Release) -> PodRecord:
    allocated = allocated_pod(pod, release)
    if isinstance(state, ActuatedState):
        return actuated_record(allocated, release)
    return allocated_record(allocated, release)


def _caveat(pod: Pod) -> str:
    return ", with the limits that it runs under, since a resize is not complete" * pod.status.is_resizing


def _matches_status(state: Records, record: PodRecord, pod: Pod, release: Release) -> bool:
    """Whether the record has the pod's sizes, and has lost no container, resource or pod-level size."""
    shown = _from_status(state, pod, release)
    return (
        _fixed_resources(shown) == _fixed_resources(record)
        and all(_names(each) <= _names(record.containers[name]) for name, each in shown.containers.items())
        and (shown.pod_level is None or record.pod_level is not None)
        and not _contradicts_status(state, record, pod, release)
    )


def _names(resources: Resources) -> set[str]:
    return {
        *(f"requests.{name}" for name in resources.requests),
        *(f"limits.{name}" for name in resources.limits),
    }


def _fixed_resources(record: PodRecord) -> dict[str, list[ResourceList]]:
    """Each container's requests and limits of the resources that no resize can change."""
    return {
        container: [
            {name: amount for name, amount in amounts.items() if name not in RESIZABLE}
            for amounts in (resources.requests, resources.limits)
        ]
        for container, resources in record.containers.items()
    }


def _contradicts_status(state: Records, record: PodRecord, pod: Pod, release: Release) -> bool:
    """While a resize is under way, status settles only the allocated requests."""
    if isinstance(state, ActuatedState) and pod.status.condition(RESIZE_IN_PROGRESS):
        return False

    def sizes(resources: Resources) -> list[object]:
        settled = Resources({}, resources.requests) if pod.status.is_resizing else resources
        return [size_of(settled, resource) for resource in RESIZABLE]

    shown = _from_status(state, pod, release).containers
    return any(
        name in shown and sizes(resources) != sizes(shown[name])
        for name, resources in record.containers.items()
    )


def _impossibility(record: PodRecord) -> str:
    for resources in (*record.containers.values(), *filter(None, [record.pod_level])):
        for name, amount in (*resources.requests.items(), *resources.limits.items()):
            if amount < ZERO:
                return f"has a negative amount of {name}"
        for name, request in resources.requests.items():
            # A limit of 0 is none.
            if (limit := resources.limits.get(name)) and request > limit:
                return f"has a {name} request of {request}, above its limit of {limit}"
    return ""
