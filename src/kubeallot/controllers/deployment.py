"""The Deployment controller: the sizes that it gives its ReplicaSets.

Every function takes the ReplicaSets from the oldest to the newest. The last one has the Deployment's
template.
"""

from collections.abc import Sequence
from typing import NamedTuple

from kubeallot.api.readiness import scaled
from kubeallot.api.workload import RollingUpdate, Workload

RECREATE = "Recreate"
_DEFAULT_LIMIT = "25%"


class ReplicaCounts(NamedTuple):
    # The ReplicaSet's `spec.replicas`.
    wanted: int
    available: int
    # Its pods that have not ended, including those that are being deleted.
    present: int


def recreates(deployment: Workload) -> bool:
    strategy = deployment.settings.strategy
    return strategy is not None and strategy.type == RECREATE


def surge_and_unavailable(deployment: Workload) -> tuple[int, int]:
    """Return `maxSurge` and `maxUnavailable` as numbers of pods. If both round to 0, one pod may be down."""
    if recreates(deployment):
        return 0, 0
    strategy, replicas = deployment.settings.strategy, deployment.desired
    written = (strategy and strategy.rolling_update) or RollingUpdate()
    surge = scaled(_or_default(written.max_surge), replicas, round_up=True)
    unavailable = scaled(_or_default(written.max_unavailable), replicas, round_up=False)
    return surge, min(replicas, unavailable if surge or unavailable else 1)


def _or_default(limit: int | str | None) -> int | str:
    return _DEFAULT_LIMIT if limit is None else limit


def next_sizes(deployment: Workload, counts: Sequence[ReplicaCounts]) -> list[int]:
    """Take one step of a rollout. It returns the present sizes if the controller has to wait."""
    *old, new = counts
    sizes, replicas = [each.wanted for each in counts], deployment.desired
    if deployment.settings.paused:
        return sizes
    if recreates(deployment):
        is_clear = not any(each.wanted or each.present for each in old)
        return [*(0 for _ in old), replicas if is_clear else new.wanted]
    surge, unavailable = surge_and_unavailable(deployment)
    sizes[-1] = min(replicas, new.wanted + max(0, replicas + surge - sum(sizes)))
    if sizes[-1] != new.wanted:
        return sizes
    least_available = replicas - unavailable
    # A new pod counts only once it is available. Otherwise a broken release would take all pods down.
    removable = sum(sizes) - least_available - (new.wanted - new.available)
    if removable <= 0:
        return sizes
    for position, each in enumerate(old):
        unhealthy = min(removable, max(0, each.wanted - each.available))
        sizes[position] -= unhealthy
        removable -= unhealthy
    spare = sum(each.available for each in counts) - least_available
    for position in range(len(old)):
        taken = min(sizes[position], max(0, spare))
        sizes[position] -= taken
        spare -= taken
    return sizes


def sizes_after_scaling(deployment: Workload, before: Workload, sizes: Sequence[int]) -> list[int]:
    """Follow a change of `replicas`. The controller does that first, even if the template has changed too."""
    active = [position for position, size in enumerate(sizes) if size]
    scaled_sizes, replicas = list(sizes), deployment.desired
    if len(active) == 1:
        scaled_sizes[active[0]] = replicas
    elif active and not recreates(deployment):
        # In the middle of a rollout each ReplicaSet keeps its share, and the largest takes the remainder.
        total = replicas + surge_and_unavailable(deployment)[0] if replicas else 0
        earlier = (before.desired + surge_and_unavailable(before)[0]) or sum(sizes)
        for position in active:
            scaled_sizes[position] = (2 * sizes[position] * total + earlier) // (2 * earlier)
        largest = max(active, key=lambda each: (sizes[each], each if total > sum(sizes) else -each))
        scaled_sizes[largest] = max(0, scaled_sizes[largest] + total - sum(scaled_sizes))
    return scaled_sizes
