"""Finds the pods that a name such as `web-0` or `deploy/web` stands for."""

from collections.abc import Iterable

import msgspec

from kubeallot.api.errors import InputError, not_found
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.controllers.ownership import is_active, owners_of
from kubeallot.simulation.snapshot import Snapshot

POD = "Pod"
_SHORT_NAMES = {
    POD: "po",
    "Deployment": "deploy",
    "StatefulSet": "sts",
    "DaemonSet": "ds",
    "ReplicaSet": "rs",
    "ReplicationController": "rc",
    "Job": "job",
    "CronJob": "cj",
}
_KINDS = {
    name: kind for kind, short in _SHORT_NAMES.items() for name in (short, kind.lower(), f"{kind.lower()}s")
}


class Target(msgspec.Struct, frozen=True):
    kind: str
    name: str

    @staticmethod
    def parse(text: str) -> "Target":
        """`NAME` or `KIND/NAME`, with the kind spelled in any of kubectl's ways."""
        written, slash, name = text.partition("/")
        if not slash:
            return Target(POD, text)
        kind = _KINDS.get(written.lower().partition(".")[0])
        if kind is None or not name or "/" in name:
            hint = "write NAME, pod/NAME, deploy/NAME, sts/NAME or ds/NAME, and the namespace with -n"
            raise InputError(f'"{text}" names no pod or workload', hint=hint)
        return Target(kind, name)

    def __str__(self) -> str:
        return f"{_SHORT_NAMES.get(self.kind, self.kind.lower()) if self.kind != POD else 'pod'}/{self.name}"


class Ownership:
    """Says which pods of a snapshot belong to a target."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._workloads = {each.key: each for each in snapshot.workloads}

    def targets_of(self, pod: Pod) -> list[Target]:
        """Return the pod's controller, and then that one's controller."""
        return [Target(kind, name) for kind, _, name in owners_of(pod, self._workloads)]

    def pods_of(self, target: Target, pods: Iterable[Pod]) -> list[Pod]:
        """A pod with no controller at all counts where the workload's selector picks it."""
        selectors = {
            each.metadata.namespace: each.selector
            for each in self._snapshot.workloads
            if (each.kind, each.metadata.name) == (target.kind, target.name) and each.selector
        }

        def belongs(pod: Pod) -> bool:
            if pod.metadata.controller is None and pod.namespace in selectors:
                return selectors[pod.namespace].matches(pod.metadata.labels)
            return target in self.targets_of(pod)

        return [pod for pod in pods if belongs(pod)]


def find_pods(
    snapshot: Snapshot, target: Target | None, namespace: str | None, selector: LabelSelector | None = None
) -> list[Pod]:
    """Return pods in order of name. None means every namespace. Ended pods count only if named directly."""
    in_scope = [pod for pod in snapshot.pods.values() if namespace in (None, pod.namespace)]
    found = _named(snapshot, target, in_scope) if target else in_scope
    if target and not found:
        snapshot.check_not_skipped(target.kind, target.name, namespace)
        raise _missing(snapshot, target, namespace, in_scope)
    if target is None or target.kind != POD:
        found = [pod for pod in found if is_active(pod)]
    found = [pod for pod in found if selector is None or selector.matches(pod.metadata.labels)]
    if not found:
        where = f' in namespace "{namespace}"' if namespace else ""
        what = "matches the selector" if selector else f"belongs to {target}"
        raise InputError(f"no running or pending pod{where} {what}")
    return sorted(found, key=lambda pod: (pod.namespace, pod.name))


def _named(snapshot: Snapshot, target: Target, pods: Iterable[Pod]) -> list[Pod]:
    if target.kind == POD:
        return [pod for pod in pods if pod.name == target.name]
    return Ownership(snapshot).pods_of(target, pods)


def _missing(snapshot: Snapshot, target: Target, namespace: str | None, in_scope: list[Pod]) -> InputError:
    ownership = Ownership(snapshot)
    workloads = {owner for pod in in_scope for owner in ownership.targets_of(pod)}
    workloads |= {
        Target(each.kind, each.metadata.name)
        for each in snapshot.workloads
        if namespace in (None, each.metadata.namespace)
    }
    if target in workloads:
        return InputError(f"{target} has no pods")
    if target.kind == POD:
        error = not_found("pod", target.name, (pod.name for pod in in_scope))
    else:
        error = not_found(
            target.kind, target.name, (each.name for each in workloads if each.kind == target.kind)
        )
    error.problem += f' in namespace "{namespace}"' if namespace else ""
    if elsewhere := sorted({pod.namespace for pod in _named(snapshot, target, snapshot.pods.values())}):
        error.hint = f"did you mean {target.name} with -n {' or -n '.join(elsewhere[:3])}?"
    elif namesakes := sorted(str(each) for each in workloads if each.name == target.name):
        error.hint = (
            f"{error.hint}; " * bool(error.hint) + f"for the workload, write {' or '.join(namesakes)}"
        )
    elif not error.hint:
        others = not_found("pod", target.name, (pod.name for pod in snapshot.pods.values())).hint
        error.hint = f"in other namespaces, {others}" if others and target.kind == POD else ""
    return error
