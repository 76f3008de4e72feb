"""The disruption controller: a budget's status, from the pods that it selects and their replicas."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from kubeallot.api.disruption_budget import DisruptionBudgetStatus, PodDisruptionBudget
from kubeallot.api.errors import InputError
from kubeallot.api.meta import Condition
from kubeallot.api.readiness import scaled
from kubeallot.api.workload import WorkloadKey
from kubeallot.controllers.ownership import PodState

_DISRUPTION_ALLOWED = "DisruptionAllowed"
_SYNC_FAILED = "SyncFailed"

# From a pod's controllers to the workload whose replicas count and their number, or else an error.
ScaleFinder = Callable[[Sequence[WorkloadKey]], tuple[WorkloadKey, int] | str]


def budget_status(
    budget: PodDisruptionBudget, pods: Mapping[PodState, int], find_scale: ScaleFinder
) -> DisruptionBudgetStatus:
    """`pods` counts all those that the budget selects, whatever their phase."""
    spec, generation = budget.spec, budget.metadata.generation
    if spec.max_unavailable is None and not isinstance(spec.min_available, str):
        # A budget with neither field expects no pods, and so never allows a disruption.
        expected = 0 if spec.min_available is None else sum(pods.values())
    elif isinstance(scale := _expected_scale(pods, find_scale), str):
        return DisruptionBudgetStatus(
            conditions=(Condition(_DISRUPTION_ALLOWED, "False", _SYNC_FAILED, scale),)
        )
    else:
        expected = scale
    try:
        if spec.max_unavailable is None:
            desired = scaled(spec.min_available or 0, expected, round_up=True)
        else:
            desired = max(0, expected - scaled(spec.max_unavailable, expected, round_up=True))
    except InputError as error:
        raise error.within(subject=f"PodDisruptionBudget {budget.metadata.namespace}/{budget.name}") from None
    healthy = sum(count for state, count in pods.items() if state.is_available)
    allowed = max(0, healthy - desired) if expected > 0 else 0
    return DisruptionBudgetStatus(generation, {}, allowed, healthy, desired, expected)


def sync_failure(status: DisruptionBudgetStatus) -> str | None:
    """Return the error for which the controller could not work out this status, if there was one."""
    return next((each.message for each in status.conditions if each.reason == _SYNC_FAILED), None)


def _expected_scale(pods: Iterable[PodState], find_scale: ScaleFinder) -> int | str:
    """A pod without a controller adds nothing, although it counts as healthy."""
    scales: dict[WorkloadKey, int] = {}
    for owners in sorted({state.owners for state in pods if state.owners}):
        found = find_scale(owners)
        if isinstance(found, str):
            return found
        scales[found[0]] = found[1]
    return sum(scales.values())
