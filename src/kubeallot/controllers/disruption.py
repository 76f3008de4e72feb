"""The disruption controller: a budget's status, from the pods that it selects and their replicas."""

from collections.abc import Callable, Sequence

from kubeallot.api.disruption_budget import DisruptionBudgetStatus, PodDisruptionBudget
from kubeallot.api.errors import InputError
from kubeallot.api.meta import Condition
from kubeallot.api.pod import Pod
from kubeallot.api.readiness import is_available, scaled
from kubeallot.api.workload import WorkloadKey

_DISRUPTION_ALLOWED = "DisruptionAllowed"
_SYNC_FAILED = "SyncFailed"

# For a pod that has a controller: the workload whose replicas count and their number, or else an error.
ScaleFinder = Callable[[Pod], tuple[WorkloadKey, int] | str]


def budget_status(
    budget: PodDisruptionBudget, pods: Sequence[Pod], find_scale: ScaleFinder
) -> DisruptionBudgetStatus:
    """`pods` are all those that the budget selects, whatever their phase."""
    spec, generation = budget.spec, budget.metadata.generation
    if spec.max_unavailable is None and not isinstance(spec.min_available, str):
        # A budget with neither field expects no pods, and so never allows a disruption.
        expected = 0 if spec.min_available is None else len(pods)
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
    healthy = sum(map(is_available, pods))
    allowed = max(0, healthy - desired) if expected > 0 else 0
    return DisruptionBudgetStatus(generation, {}, allowed, healthy, desired, expected)


def sync_failure(status: DisruptionBudgetStatus) -> str | None:
    """Return the error for which the controller could not work out this status, if there was one."""
    return next((each.message for each in status.conditions if each.reason == _SYNC_FAILED), None)


def _expected_scale(pods: Sequence[Pod], find_scale: ScaleFinder) -> int | str:
    """A pod without a controller adds nothing, although it counts as healthy."""
    scales: dict[WorkloadKey, int] = {}
    seen = set()
    for pod in pods:
        owner = pod.metadata.controller
        if owner is None or owner in seen:
            continue
        seen.add(owner)
        found = find_scale(pod)
        if isinstance(found, str):
            return found
        scales[found[0]] = found[1]
    return sum(scales.values())
