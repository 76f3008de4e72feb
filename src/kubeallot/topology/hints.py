"""Sets of NUMA nodes, and how a resource tells the topology manager which of them could serve it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import msgspec

from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.pod import Container, Pod

# A set of NUMA nodes, as the sum of 2 ** id over them. Its width is its number of nodes.
Mask = int

# Time and memory double with each node, as every set of nodes is looked at.
MOST_NUMA_NODES = 16


class Hints(msgspec.Struct, frozen=True):
    """Every mask that could serve one resource now, and those of them that it prefers."""

    resource: str
    masks: frozenset[Mask] = frozenset()
    preferred: frozenset[Mask] = frozenset()


class TopologyHint(msgspec.Struct, frozen=True):
    """Where a container is to be allocated. Without a mask, anywhere will do."""

    mask: Mask | None = None
    preferred: bool = False


class HintProvider(Protocol):
    def hints(self, pod: Pod, container: Container | None) -> Iterable[Hints]:
        """One entry for each resource that cares where the container goes; None means the whole pod."""

    def allocate(self, pod: Pod, container: Container, affinity: TopologyHint) -> Refusal | None:
        """Also called for a pod that holds its resources already, after a restart and for a resize."""


def mask_of(nodes: Iterable[int]) -> Mask:
    return sum(1 << node for node in set(nodes))


def nodes_of(mask: Mask) -> tuple[int, ...]:
    return tuple(node for node in range(mask.bit_length()) if mask >> node & 1)


def subset_sums(amounts: Iterable[int]) -> list[int]:
    """The total of every subset. Bit i of an index says whether the i-th amount is in."""
    sums = [0]
    for amount in amounts:
        sums += [total + amount for total in sums]
    return sums


def all_masks(nodes: Iterable[int]) -> list[Mask]:
    """Every set of these nodes, the empty one first, in the order of `subset_sums`."""
    return subset_sums(1 << node for node in nodes)


def masks_holding(need: int, amounts: Mapping[int, int]) -> set[Mask]:
    """The masks whose nodes have this much between them."""
    totals = zip(all_masks(amounts), subset_sums(amounts.values()), strict=True)
    return {mask for mask, total in totals if mask and total >= need}


def fewest_nodes(need: int, amounts: Mapping[int, int]) -> int:
    """How many nodes it takes to hold this much; all of them if even they cannot."""
    for count, amount in enumerate(sorted(amounts.values(), reverse=True), start=1):
        need -= amount
        if need <= 0:
            return count
    return len(amounts)


def of_width(masks: Iterable[Mask], width: int) -> frozenset[Mask]:
    return frozenset(mask for mask in masks if mask.bit_count() == width)


def counted_hints(
    resource: str, need: int, usable: Mapping[int, int], installed: Mapping[int, int], required: Mask
) -> Hints:
    """Hints for CPUs or devices, from their number on each node. Every mask includes `required`."""
    masks = frozenset(mask for mask in masks_holding(need, usable) if mask & required == required)
    return Hints(resource, masks, of_width(masks, fewest_nodes(need, installed)))


def check_node_count(nodes: Sequence[int], field: str) -> None:
    if len(nodes) > MOST_NUMA_NODES:
        problem = f"the machine has {len(nodes)} NUMA nodes, and this is modelled up to {MOST_NUMA_NODES}"
        raise InputError(problem, field=field)
