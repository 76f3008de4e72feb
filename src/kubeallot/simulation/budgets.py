"""Keeps the status of disruption budgets in step with a cluster state.

A status is worked out from the pods, as the disruption controller does it. Where the input has a status too,
that one stands, because the input may lack pods or a custom controller. It then moves by as much as the
worked-out status has moved since the snapshot.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from msgspec.structs import replace

from kubeallot.api.codec import to_plain
from kubeallot.api.disruption_budget import DisruptionBudgetStatus, PodDisruptionBudget
from kubeallot.api.documents import Document
from kubeallot.api.pod import Pod
from kubeallot.api.store import ObjectStore
from kubeallot.api.workload import DAEMON_SET, DEPLOYMENT, JOB, REPLICA_SET, WorkloadKey
from kubeallot.controllers.disruption import budget_status, sync_failure
from kubeallot.simulation.objects import ClusterObjects
from kubeallot.simulation.pod_index import PodIndex

KIND = "PodDisruptionBudget"
_WITHOUT_SCALE = {DAEMON_SET: "daemonsets.apps", JOB: "jobs.batch"}


class HasObjects(Protocol):
    """A cluster state, as far as budgets need it."""

    @property
    def objects(self) -> ClusterObjects: ...


def budgets_of(state: HasObjects, pod: Pod) -> list[PodDisruptionBudget]:
    """Return the budgets that select the pod, in order of name. Each has its status as of now."""
    objects = state.objects
    return [replace(each, status=current_status(objects, each)) for each in selecting(objects.store, pod)]


def selecting(store: ObjectStore, pod: Pod) -> list[PodDisruptionBudget]:
    """Return the budgets that select the pod, as they are stored."""
    namespace, labels = pod.namespace, pod.metadata.labels
    by_label = store.derived(KIND, ("by label", namespace), lambda: _by_label(store, namespace))
    near = (budget for label in (None, *labels.items()) for budget in by_label.get(label, ()))
    found = [each for each in near if each.spec.selector and each.spec.selector.matches(labels)]
    return sorted(found, key=lambda budget: budget.name)


def _by_label(store: ObjectStore, namespace: str) -> dict[tuple[str, str] | None, list[PodDisruptionBudget]]:
    """File each budget under one label that its selector requires, or under None if it requires none."""
    found: dict[tuple[str, str] | None, list[PodDisruptionBudget]] = {}
    for budget in store.of(PodDisruptionBudget, namespace):
        required = budget.spec.selector.match_labels.items() if budget.spec.selector else ()
        label = min(required, key=lambda each: len(found.get(each, ())), default=None)
        found.setdefault(label, []).append(budget)
    return found


def current_status(objects: ClusterObjects, budget: PodDisruptionBudget) -> DisruptionBudgetStatus:
    now = _worked_out(budget, objects.index, objects.original_index)
    reported, before = _baseline(objects, budget)
    if reported is None or before is None or _counts(reported) == _counts(before):
        return now
    if now == before or sync_failure(reported) is not None or sync_failure(before) is not None:
        return reported
    healthy = reported.current_healthy + now.current_healthy - before.current_healthy
    desired = reported.desired_healthy + now.desired_healthy - before.desired_healthy
    spare = reported.disruptions_allowed or min(0, reported.current_healthy - reported.desired_healthy)
    spare += healthy - reported.current_healthy - (desired - reported.desired_healthy)
    expected = reported.expected_pods + now.expected_pods - before.expected_pods
    return replace(
        reported,
        disruptions_allowed=max(0, spare),
        current_healthy=max(0, healthy),
        desired_healthy=max(0, desired),
        expected_pods=max(0, expected),
    )


def _counts(status: DisruptionBudgetStatus) -> tuple[int, int, int, int]:
    return status.disruptions_allowed, status.current_healthy, status.desired_healthy, status.expected_pods


def _baseline(
    objects: ClusterObjects, budget: PodDisruptionBudget
) -> tuple[DisruptionBudgetStatus | None, DisruptionBudgetStatus | None]:
    """Return the snapshot's status, and what its pods give. Both are None if it has none that applies."""
    store, namespace = objects.original_store, budget.metadata.namespace or "default"
    original = store.get(PodDisruptionBudget, budget.name, namespace)
    if original is None or original.spec != budget.spec or not _has_status(original):
        return None, None
    index = objects.original_index
    key = "worked out", namespace, budget.name
    return original.status, store.derived(KIND, key, lambda: _worked_out(original, index, index))


def _has_status(budget: PodDisruptionBudget) -> bool:
    """Until the controller has seen a budget, its status is all zeros or describes an earlier spec."""
    status = budget.status
    if status is None:
        return False
    if sync_failure(status) is not None:
        return True
    return any(_counts(status)) and not 0 < status.observed_generation < budget.metadata.generation


def _worked_out(budget: PodDisruptionBudget, index: PodIndex, original: PodIndex) -> DisruptionBudgetStatus:
    selector = budget.spec.selector
    pods = index.count_selected(budget.metadata.namespace or "default", selector) if selector else {}

    def find_scale(owners: Sequence[WorkloadKey]) -> tuple[WorkloadKey, int] | str:
        direct, *above = owners
        if direct[0] in _WITHOUT_SCALE:
            return f"{_WITHOUT_SCALE[direct[0]]} does not implement the scale subresource"
        key = above[0] if above and (direct[0], above[0][0]) == (REPLICA_SET, DEPLOYMENT) else direct
        workload = index.workloads.get(key)
        if workload and workload.replicas is not None:
            return key, workload.replicas
        # A workload that the input lacks is taken to have had all its pods when the snapshot was made.
        return key, original.count_active(key) or index.count_active(key)

    return budget_status(budget, pods, find_scale)


def store_statuses(state: HasObjects) -> bool:
    """Write the status of budgets to the store, where the scheduler reads it. Say whether any has changed.

    It covers the namespaces in which a pod has been deleted. `placement.schedule` and `settle` call it.
    """
    objects = state.objects
    store = objects.store
    budgets = [each for name in sorted(objects.disrupted) for each in store.of(PodDisruptionBudget, name)]
    statuses = [(budget, current_status(objects, budget)) for budget in budgets]
    changed = [replace(budget, status=status) for budget, status in statuses if status != budget.status]
    for budget in changed:
        store.put(Document(KIND, {"apiVersion": "policy/v1", "kind": KIND, **to_plain(budget)}))
    return bool(changed)


def budget_assumptions(state: HasObjects, pods: Iterable[Pod]) -> Iterator[str]:
    """Say what the input cannot settle about the budgets of these pods."""
    objects = state.objects
    if not objects.store.is_listed(KIND):
        yield "The input has no PodDisruptionBudgets, so none is taken to hold back an eviction."
    seen = set()
    for pod in pods:
        for budget in selecting(objects.store, pod):
            name = f"{pod.namespace}/{budget.name}"
            if name in seen:
                continue
            seen.add(name)
            reported, before = _baseline(objects, budget)
            if reported and before and _counts(reported) != _counts(before):
                yield (
                    f"The status of PodDisruptionBudget {name} does not match the pods in the input. It is "
                    "taken to be right, as if the input lacked some pods or was saved during a change."
                )
