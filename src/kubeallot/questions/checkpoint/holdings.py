"""What the CPU and memory states share: who holds something, and who yields when not all can keep it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

import msgspec

from kubeallot.api.requests import Amounts
from kubeallot.checkpoint.inspection import Flaw, Inspection
from kubeallot.questions.checkpoint.findings import HAND_EDIT, UNTOLD_LOSS, Finding, Loss, Severity
from kubeallot.questions.checkpoint.node_context import WHOLE_POD, NodeContext
from kubeallot.questions.checkpoint.records import allocated_pod
from kubeallot.topology.pinning import Manager, init_container_names

T = TypeVar("T")

ByContainer = dict[str, dict[str, T]]
# By pod UID and container name, the CPUs or bytes that each running container should hold.
Wanted = dict[tuple[str, str], Amounts]


class ContainerAssignment(msgspec.Struct, Generic[T], frozen=True):
    uid: str
    container: str
    held: T


class Objection(msgspec.Struct, frozen=True):
    code: str
    # Completes "... holds CPUs 2-3, but".
    reason: str
    usual_cause: str = HAND_EDIT


def as_one_level(containers: ByContainer[T], pods: Mapping[str, T]) -> ByContainer[T]:
    """A pod that is pinned as a whole stands for its containers, which divide what it holds."""
    return containers | {uid: {WHOLE_POD: held} for uid, held in pods.items()}


def ranked(assignments: ByContainer[T], known: NodeContext) -> list[ContainerAssignment[T]]:
    """By their claim to stay: running pods before leftovers, then by priority, then the oldest."""

    def claim(uid: str) -> tuple[bool, int, str]:
        pod = known.pod(uid)
        if pod is None:
            return True, 0, ""
        return False, -(pod.spec.priority or 0), pod.metadata.creation_timestamp or ""

    return [
        ContainerAssignment(uid, name, held)
        for uid in sorted(assignments, key=claim)
        for name, held in assignments[uid].items()
    ]


def sift(
    holdings: Sequence[ContainerAssignment[T]],
    objection_to: Callable[[ContainerAssignment[T], list[ContainerAssignment[T]]], Objection | None],
) -> tuple[list[ContainerAssignment[T]], list[tuple[ContainerAssignment[T], Objection]]]:
    """Those that can stay, each judged beside the ones kept before it, and those that cannot."""
    kept: list[ContainerAssignment[T]] = []
    dropped = []
    for holding in holdings:
        if objection := objection_to(holding, kept):
            dropped.append((holding, objection))
        else:
            kept.append(holding)
    return kept, dropped


def unloadable(holding: ContainerAssignment[T], inspection: Inspection) -> Objection | None:
    if holding.container == WHOLE_POD and Flaw.NEWER_FORMAT in inspection.flaws:
        return Objection(Flaw.NEWER_FORMAT, "this kubelet does not pin whole pods")
    return None


def may_share(one: ContainerAssignment[T], other: ContainerAssignment[T], known: NodeContext) -> bool:
    """An init container passes on what it holds. Without the pod, any container may be one."""
    pod = known.pod(one.uid)
    return one.uid == other.uid and (
        pod is None or bool({one.container, other.container} & set(init_container_names(pod)))
    )


def kept_of(assignments: ByContainer[T], kept: Sequence[ContainerAssignment[T]]) -> ByContainer[T]:
    keys = {(each.uid, each.container) for each in kept}
    left = {
        uid: {name: held for name, held in pod.items() if (uid, name) in keys or (uid, WHOLE_POD) in keys}
        for uid, pod in assignments.items()
    }
    return {uid: pod for uid, pod in left.items() if pod}


def wanted_of(manager: Manager, known: NodeContext) -> Wanted:
    """A pod with pod-level resources is left out, since a gate decides what it gets."""
    pods = {uid: allocated_pod(pod, known.release) for uid, pod in known.active_pods.items()}
    return {
        (uid, container.name): {each.resource: each.amount for each in manager.demands(pod, container)}
        for uid, pod in pods.items()
        if pod.spec.resources is None
        for container in pod.spec.lasting_containers
    }


def unpinned(wanted: Wanted, assignments: ByContainer[T]) -> list[tuple[str, str]]:
    return [key for key, amounts in wanted.items() if amounts and key[1] not in assignments.get(key[0], {})]


def filled_in(assignments: ByContainer[T], more: ByContainer[T]) -> ByContainer[T]:
    return {uid: more.get(uid, {}) | assignments.get(uid, {}) for uid in assignments | more}


def regained(
    before: ByContainer[T], after: ByContainer[T], listed: ByContainer[T]
) -> Iterator[tuple[ContainerAssignment[T], str]]:
    """The entries that a repair adds, each with how it is known."""
    for uid, pod in after.items():
        for name, held in pod.items():
            if name not in before.get(uid, {}):
                source = (
                    "podresources lists" if name in listed.get(uid, {}) else "the rest of the file implies"
                )
                yield ContainerAssignment(uid, name, held), f"as {source}"


def objection_finding(
    known: NodeContext, holding: ContainerAssignment[T], held: str, objection: Objection
) -> Finding:
    message = f"{known.name(holding.uid, holding.container)} holds {held}, but {objection.reason}"
    return Finding(Severity.HARMFUL, objection.code, message, objection.usual_cause)


def unpinned_notes(wanted: Wanted, assignments: ByContainer[T], known: NodeContext) -> Iterator[Finding]:
    for uid, name in unpinned(wanted, assignments):
        message = f"{known.name(uid, name)} has no entry, so the kubelet will pin it anew"
        yield Finding(Severity.NOTE, "NotPinned", message)


def unread_losses(
    inspection: Inspection, wanted: Wanted, assignments: ByContainer[T], known: NodeContext
) -> list[Loss]:
    """The entries that went with the damaged part of a file, as far as the pods or the remains tell."""
    if inspection.is_whole:
        return []
    missing = unpinned(wanted, assignments)
    unnamed = inspection.pods_named - assignments.keys() - {uid for uid, _ in missing}
    missing += [(uid, WHOLE_POD) for uid in sorted(unnamed)]
    losses = [Loss(uid, name, "", "its entry is no longer in the file") for uid, name in missing]
    return losses if known.knows_pods else [*losses, UNTOLD_LOSS]
