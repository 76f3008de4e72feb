"""Prefers nodes where the requested shares of CPU and memory would be close to each other."""

from functools import cached_property, partial
from math import sqrt

from kubeallot.api.release import Behaviour
from kubeallot.kubelet.node_info import counted_requests
from kubeallot.scheduler.extended_resources import scored_by_devices, with_device_counts
from kubeallot.scheduler.framework import MAX_SCORE, Plugin
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet, add, regroup
from kubeallot.scheduler.resource_scoring import ScoredResource, largest_share, scored_resources, without_pod

_HALF = MAX_SCORE // 2


def _deviation(shares: list[float]) -> float:
    """Return the standard deviation. The order of operations is upstream's, for its rounding."""
    if len(shares) < 2:
        return 0.0
    total = squares = 0.0
    for share in shares:
        total += share
    mean = total / len(shares)
    for share in shares:
        squares += (share - mean) * (share - mean)
    return sqrt(squares / len(shares))


def _balance_of(resources: tuple[ScoredResource, ...], info: NodeInfo) -> int:
    allocatable, requested = info.allocatable, info.requested
    shares = []
    for name, _, amount in resources:
        if capacity := allocatable.get(name):
            share = (requested.get(name, 0) + amount) / capacity
            shares.append(share if share < 1 else 1.0)
    deviation = abs((shares[0] - shares[1]) / 2) if len(shares) == 2 else _deviation(shares)
    return int((1 - deviation) * MAX_SCORE)


def _score_of_change(change: int) -> int:
    """A node scores 75 if the pod leaves its balance as it is, and from 50 to 100 otherwise."""
    return _HALF + (_HALF + change) // 2


class NodeResourcesBalancedAllocation(Plugin):
    name = "NodeResourcesBalancedAllocation"

    @cached_property
    def _resources(self) -> tuple[ScoredResource, ...]:
        """There are none for a pod that requests none of them, which is not scored."""
        requests = counted_requests(self.pod, self.context.release)
        resources = scored_resources(self.context.profile.balanced_allocation.resources, requests)
        return resources if any(each.amount for each in resources) else ()

    @property
    def _scores_change(self) -> bool:
        return self.context.release.has(Behaviour.SCHEDULER_SCORES_CHANGE_OF_BALANCE)

    def _balances(self, resources: tuple[ScoredResource, ...], nodes: NodeSet) -> Groups[int]:
        return self.context.cache.remember((_balance_of, resources), nodes, partial(_balance_of, resources))

    @property
    def _scored_by_devices(self) -> list[str]:
        return scored_by_devices(self.pod, self.context, self._resources)

    def _score_with_devices(self, info: NodeInfo) -> int:
        info = with_device_counts(info, self._scored_by_devices, self.context)
        after = _balance_of(self._resources, info)
        if not self._scores_change:
            return after
        return _score_of_change(after - _balance_of(without_pod(self._resources), info))

    def score(self, feasible: NodeSet) -> Groups[int]:
        after = self._resources
        if not after:
            return {}
        if self._scored_by_devices:
            return self.context.cache.group(feasible, self._score_with_devices)
        if not self._scores_change:
            return self._balances(after, feasible)
        before = without_pod(after)
        return self.context.cache.remember(
            (_score_of_change, after),
            feasible,
            lambda info: _score_of_change(_balance_of(after, info) - _balance_of(before, info)),
        )

    def score_ceilings(self, feasible: NodeSet) -> Groups[int] | None:
        if self._scored_by_devices:
            return None
        if not self._resources or self.context.cache.is_in_demand(self.name, self._resources):
            return None
        # A pod moves the deviation by at most half of its largest share.
        gains = regroup(largest_share(self._resources, self.context.cache), lambda share: (share + 1) // 2)
        if self._scores_change:
            return regroup(gains, _score_of_change)
        balances = add(self._balances(without_pod(self._resources), feasible), gains)
        return regroup(balances, lambda balance: balance if balance < MAX_SCORE else MAX_SCORE)
