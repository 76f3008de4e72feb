"""What the two plugins that score a node by its requested resources have in common."""

from functools import lru_cache
from typing import NamedTuple

from kubeallot.api.pod import CPU, MEMORY
from kubeallot.kubelet.node_info import PODS, NodeUnits
from kubeallot.scheduler.cache import Cache
from kubeallot.scheduler.node_sets import Groups, regroup
from kubeallot.scheduler.profile import ResourceWeight

EPHEMERAL_STORAGE = "ephemeral-storage"


class ScoredResource(NamedTuple):
    name: str
    weight: int
    # What the pod requests of it.
    amount: int


def scored_resources(
    configured: tuple[ResourceWeight, ...], requests: NodeUnits
) -> tuple[ScoredResource, ...]:
    """Leave out an extended resource that the pod does not request. The number of pods is never scored."""
    return _scored_resources(configured, tuple(requests.items()))


@lru_cache(maxsize=256)
def _scored_resources(
    configured: tuple[ResourceWeight, ...], amounts: tuple[tuple[str, int], ...]
) -> tuple[ScoredResource, ...]:
    requests = dict(amounts)
    return tuple(
        ScoredResource(each.name, each.weight or 1, requests.get(each.name, 0))
        for each in configured
        if each.name in (CPU, MEMORY, EPHEMERAL_STORAGE) or (requests.get(each.name) and each.name != PODS)
    )


def without_pod(resources: tuple[ScoredResource, ...]) -> tuple[ScoredResource, ...]:
    """Scores of the nodes as they stand serve pods of every size, so the cache nearly always has them."""
    return tuple([ScoredResource(name, weight, 0) for name, weight, _ in resources])


def _rounded_down(amount: int) -> int:
    """Keep the five leading bits, so that nodes with similar amounts fall into one group."""
    dropped = max(0, amount.bit_length() - 5)
    return amount >> dropped << dropped


def _by_size(resources: tuple[ScoredResource, ...], cache: Cache) -> Groups[tuple[int, ...]]:
    """Group the nodes by their allocatable of each resource, rounded down by up to a sixteenth."""
    names = tuple([each.name for each in resources])
    return cache.remember_of_nodes(
        (_by_size, names),
        lambda info: tuple([_rounded_down(info.allocatable.get(name, 0)) for name in names]),
    )


def largest_share(resources: tuple[ScoredResource, ...], cache: Cache) -> Groups[int]:
    """Group the nodes by a percentage of their allocatable that each of the pod's requests stays below."""

    def share(sizes: tuple[int, ...]) -> int:
        pairs = zip(resources, sizes, strict=True)
        return max([100 * each.amount // size + 1 for each, size in pairs if size > 0], default=0)

    return regroup(_by_size(resources, cache), share)


def mean_share(resources: tuple[ScoredResource, ...], cache: Cache, most: int) -> Groups[int]:
    """Group the nodes by a percentage that the weighted mean of the pod's shares reaches.

    No single share counts for more than `most`.
    """

    def share(sizes: tuple[int, ...]) -> int:
        present = [(each, size) for each, size in zip(resources, sizes, strict=True) if size > 0]
        total = sum([each.weight * min(most, 1600 * each.amount // (17 * size)) for each, size in present])
        return total // (sum([each.weight for each, _ in present]) or 1)

    return regroup(_by_size(resources, cache), share)
