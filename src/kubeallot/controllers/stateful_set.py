"""The StatefulSet controller: which ordinals get a pod next, and which pods are deleted."""

from collections.abc import Iterable, Sequence

from kubeallot.api.pod import Pod
from kubeallot.api.readiness import is_available, scaled
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.workload import RollingUpdate, Workload
from kubeallot.controllers.pod_template import REVISION_HASH, ordinal_of

ON_DELETE = "OnDelete"


def ordinals(stateful_set: Workload) -> range:
    first = stateful_set.settings.ordinals.start if stateful_set.settings.ordinals else 0
    return range(first, first + stateful_set.desired)


def rolling_update(workload: Workload) -> RollingUpdate:
    strategy = workload.settings.update_strategy
    return (strategy and strategy.rolling_update) or RollingUpdate()


def updates_on_delete(workload: Workload) -> bool:
    strategy = workload.settings.update_strategy
    return strategy is not None and strategy.type == ON_DELETE


def updated_ordinals(stateful_set: Workload) -> range:
    """Return the ordinals from the partition up. The lower ones stay at their revision."""
    return ordinals(stateful_set)[max(0, rolling_update(stateful_set).partition or 0) :]


def is_ordered(stateful_set: Workload | None) -> bool:
    return stateful_set is None or stateful_set.settings.pod_management_policy != "Parallel"


def has_revision(pod: Pod, revision: str) -> bool:
    return pod.metadata.labels.get(REVISION_HASH, "") == revision


def awaited_pod(pod: Pod, others: Iterable[Pod]) -> Pod | None:
    """Return the first pod with a lower ordinal that is not available. An ordered set waits for it."""
    lower = (each for each in others if 0 <= ordinal_of(each) < ordinal_of(pod) and not is_available(each))
    return min(lower, key=ordinal_of, default=None)


def next_step(
    stateful_set: Workload, revision: str, pods: Sequence[Pod], release: Release
) -> tuple[list[int], list[Pod]]:
    """Return the ordinals to create pods for, and the pods to delete."""
    wanted, ordered = ordinals(stateful_set), is_ordered(stateful_set)
    by_ordinal = {ordinal_of(pod): pod for pod in pods}
    missing: list[int] = []
    doomed: list[Pod] = []
    for ordinal in wanted:
        pod = by_ordinal.get(ordinal)
        if pod is None:
            missing.append(ordinal)
        elif pod.has_ended:
            doomed.append(pod)
        if ordered and (pod is None or not is_available(pod)):
            return missing, doomed
    surplus = [pod for ordinal, pod in sorted(by_ordinal.items()) if ordinal >= 0 and ordinal not in wanted]
    if surplus and ordered:
        first_unavailable = next((pod for pod in surplus if not is_available(pod)), None)
        return [], surplus[-1:] if is_available(surplus[-1]) or surplus[-1] is first_unavailable else []
    if surplus or doomed or updates_on_delete(stateful_set):
        return missing, doomed + surplus
    candidates = [by_ordinal.get(ordinal) for ordinal in reversed(updated_ordinals(stateful_set))]
    if release.enabled(Gate.MAX_UNAVAILABLE_STATEFUL_SET):
        limit = scaled(rolling_update(stateful_set).max_unavailable or 1, len(wanted), round_up=False)
        down = len(wanted) - sum(map(is_available, by_ordinal.values()))
        outdated = [pod for pod in candidates if pod and _is_outdated(pod, revision)]
        if release.has(Behaviour.STATEFUL_SET_REPLACES_UNAVAILABLE_PODS_FIRST):
            # Only a Parallel set gets here with unavailable pods. Replacing them costs no availability.
            doomed = [pod for pod in outdated if not is_available(pod)]
            outdated = [pod for pod in outdated if is_available(pod)]
        return missing, doomed + outdated[: max(0, max(1, limit) - down)]
    for pod in candidates:
        if pod and _is_outdated(pod, revision):
            return missing, [pod]
        if pod is None or not is_available(pod):
            break
    return missing, []


def _is_outdated(pod: Pod, revision: str) -> bool:
    return not (has_revision(pod, revision) or pod.metadata.deletion_timestamp)
