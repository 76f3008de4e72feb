"""What the two plugins that score a node by its requested resources have in common."""

from collections.abc import Iterable
from typing import NamedTuple

from kubeallot.api.pod import CPU, MEMORY
from kubeallot.kubelet.node_info import PODS, NodeUnits
from kubeallot.scheduler.profile import ResourceWeight

EPHEMERAL_STORAGE = "ephemeral-storage"


class ScoredResource(NamedTuple):
    name: str
    weight: int
    # What the pod requests of it.
    amount: int


def scored_resources(configured: Iterable[ResourceWeight], requests: NodeUnits) -> tuple[ScoredResource, ...]:
    """Leave out an extended resource that the pod does not request. The number of pods is never scored."""
    return tuple(
        ScoredResource(each.name, each.weight or 1, requests.get(each.name, 0))
        for each in configured
        if each.name in (CPU, MEMORY, EPHEMERAL_STORAGE) or (requests.get(each.name) and each.name != PODS)
    )
