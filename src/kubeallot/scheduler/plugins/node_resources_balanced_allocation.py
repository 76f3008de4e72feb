"""Prefers nodes where the requested shares of CPU and memory would be close to each other."""

from math import sqrt

from kubeallot.api.release import Behaviour
from kubeallot.kubelet.node_info import footprint
from kubeallot.scheduler.framework import MAX_SCORE, Plugin
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet
from kubeallot.scheduler.resource_scoring import scored_resources

_HALF = MAX_SCORE // 2


def _balance(shares: list[float]) -> int:
    """Score the standard deviation of the shares. The order of operations is upstream's, for its rounding."""
    deviation = 0.0
    if len(shares) == 2:
        deviation = abs((shares[0] - shares[1]) / 2)
    elif len(shares) > 2:
        total = squares = 0.0
        for share in shares:
            total += share
        mean = total / len(shares)
        for share in shares:
            squares += (share - mean) * (share - mean)
        deviation = sqrt(squares / len(shares))
    return int((1 - deviation) * MAX_SCORE)


class NodeResourcesBalancedAllocation(Plugin):
    name = "NodeResourcesBalancedAllocation"

    def score(self, feasible: NodeSet) -> Groups[int]:
        release, profile = self.context.release, self.context.profile
        self._resources = scored_resources(
            profile.balanced_allocation.resources, footprint(self.pod, release)
        )
        if not any(each.amount for each in self._resources):
            return {}
        scores_change = release.has(Behaviour.SCHEDULER_SCORES_CHANGE_OF_BALANCE)
        score = self._change_of_balance if scores_change else self._balance_with_pod
        return self.context.cache.remember((self.name, self._resources), feasible, score)

    def _shares(self, info: NodeInfo, replicas: int) -> list[float]:
        allocatable, requested = info.allocatable, info.requested
        return [
            min((requested.get(name, 0) + replicas * amount) / allocatable[name], 1.0)
            for name, _, amount in self._resources
            if allocatable.get(name)
        ]

    def _balance_with_pod(self, info: NodeInfo) -> int:
        return _balance(self._shares(info, 1))

    def _change_of_balance(self, info: NodeInfo) -> int:
        """A node scores 75 if the pod leaves its balance as it is, and from 50 to 100 otherwise."""
        return _HALF + (_HALF + _balance(self._shares(info, 1)) - _balance(self._shares(info, 0))) // 2
