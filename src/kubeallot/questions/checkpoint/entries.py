"""The entries of the CPU, memory and device files, and which of them stay when not all of them can."""

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

import msgspec

from kubeallot.api.requests import Amounts
from kubeallot.checkpoint.inspection import Flaw, Inspection
from kubeallot.questions.checkpoint.findings import (
    HAND_EDIT,
    NO_LONGER_IN_FILE,
    UNKNOWN_LOSS,
    CheckpointFinding,
    FindingSeverity,
    Loss,
)
from kubeallot.questions.checkpoint.node_context import WHOLE_POD, NodeContext
from kubeallot.questions.checkpoint.records import allocated_pod
from kubeallot.topology.pinning import Manager, init_container_names

T = TypeVar("T")

ByContainer = dict[str, dict[str, T]]
# By pod UID and container name, the CPUs or bytes that each running container should hold.
Entitlements = dict[tuple[str, str], Amounts]


class Entry(msgspec.Struct, Generic[T], frozen=True):
    """What one container is assigned: CPUs, blocks of memory or devices."""

    uid: str
    container: str
    held: T


class Objection(msgspec.Struct, frozen=True):
    """Why an entry cannot stay."""

    code: str
    # Completes "... holds CPUs 2-3, but".
    reason: str
    usual_cause: str = HAND_EDIT


def ranked(assignments: ByContainer[T], known: NodeContext) -> list[Entry[T]]:
    """Sort the entries so that running pods come first, by priority and then from the oldest."""

    def rank(uid: str) -> tuple[bool, int, str]:
        pod = known.pod(uid)
        if pod is None:
            return True, 0, ""
        return False, -(pod.spec.priority or 0), pod.metadata.creation_timestamp or ""

    return [
        Entry(uid, name, held)
        for uid in sorted(assignments, key=rank)
        for name, held in assignments[uid].items()
    ]


def partition(
    entries: Sequence[Entry[T]],
    objection_to: Callable[[Entry[T], list[Entry[T]]], Objection | None],
) -> tuple[list[Entry[T]], list[tuple[Entry[T], Objection]]]:
    """Split the entries into kept and dropped. Each one is judged against those kept before it."""
    kept: list[Entry[T]] = []
    dropped = []
    for entry in entries:
        if objection := objection_to(entry, kept):
            dropped.append((entry, objection))
        else:
            kept.append(entry)
    return kept, dropped


def unloadable(entry: Entry[T], inspection: Inspection) -> Objection | None:
    if entry.container == WHOLE_POD and Flaw.NEWER_FORMAT in inspection.flaws:
        return Objection(Flaw.NEWER_FORMAT, "this kubelet has no pod-level assignments")
    return None


def may_share(one: Entry[T], other: Entry[T], known: NodeContext) -> bool:
    """Later containers reuse an init container's assignment. In an unknown pod, any could be one."""
    pod = known.pod(one.uid)
    return one.uid == other.uid and (
        pod is None or bool({one.container, other.container} & set(init_container_names(pod)))
    )


def kept_of(assignments: ByContainer[T], kept: Sequence[Entry[T]]) -> ByContainer[T]:
    keys = {(each.uid, each.container) for each in kept}
    left = {
        uid: {name: held for name, held in pod.items() if (uid, name) in keys or (uid, WHOLE_POD) in keys}
        for uid, pod in assignments.items()
    }
    return {uid: pod for uid, pod in left.items() if pod}


def entitlements_of(manager: Manager, known: NodeContext) -> Entitlements:
    """A pod with pod-level resources is left out, since a feature gate decides what it gets."""
    pods = {uid: allocated_pod(pod, known.release) for uid, pod in known.active_pods.items()}
    return {
        (uid, container.name): {each.resource: each.amount for each in manager.demands(pod, container)}
        for uid, pod in pods.items()
        if pod.spec.resources is None
        for container in pod.spec.lasting_containers
    }


def unassigned(entitled: Entitlements, assignments: ByContainer[T]) -> list[tuple[str, str]]:
    return [key for key, amounts in entitled.items() if amounts and key[1] not in assignments.get(key[0], {})]


def objection_finding(
    known: NodeContext, entry: Entry[T], held: str, objection: Objection
) -> CheckpointFinding:
    message = f"{known.name(entry.uid, entry.container)} holds {held}, but {objection.reason}"
    return CheckpointFinding(FindingSeverity.HARMFUL, objection.code, message, objection.usual_cause)


def unassigned_notes(
    entitled: Entitlements, assignments: ByContainer[T], known: NodeContext
) -> Iterator[CheckpointFinding]:
    for uid, name in unassigned(entitled, assignments):
        message = f"{known.name(uid, name)} has no entry, so the kubelet will give it a new assignment"
        yield CheckpointFinding(FindingSeverity.NOTE, "NotPinned", message)


def missing_entries(
    inspection: Inspection, entitled: Entitlements, assignments: ByContainer[T], known: NodeContext
) -> list[Loss]:
    """List the entries that a damaged file no longer has, as far as the pods or the file's text show them.

    A file that parses can have lost entries too: a misspelt key hides everything under it.
    """
    if inspection.is_vouched_for:
        return []
    missing = unassigned(entitled, assignments)
    only_named = inspection.pods_named - assignments.keys() - {uid for uid, _ in missing}
    missing += [(uid, WHOLE_POD) for uid in sorted(only_named)]
    losses = [Loss(uid, name, "", NO_LONGER_IN_FILE) for uid, name in missing]
    return losses if inspection.is_whole or known.knows_pods else [*losses, UNKNOWN_LOSS]
