"""Sets of NUMA nodes, and how a resource tells the topology manager which of them could serve it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import combinations, compress
from typing import Protocol

import msgspec

from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.pod import Container, Pod

# A set of NUMA nodes, as the sum of 2 ** id over them. Its width is its number of nodes.
Mask = int

# The most NUMA nodes that one resource may lie on. The kubelet visits every set of them for each container,
# which is a million sets at this size, and twice as many with each further node.
MOST_NUMA_NODES = 20


class MaskRule(msgspec.Struct, frozen=True):
    """A set of masks that is given by a rule, so that only the widths that are asked for are worked out."""

    nodes: tuple[int, ...]
    # Each need with what each of `nodes` has of it. A mask of these nodes belongs if it meets every need.
    needs: tuple[tuple[int, tuple[int, ...]], ...]
    # A mask must also include these nodes, which are among `nodes`.
    required: Mask = 0
    # Further masks, which belong whatever the rule says.
    listed: frozenset[Mask] = frozenset()

    def __bool__(self) -> bool:
        is_enough = bool(self.nodes) and all(sum(amounts) >= need for need, amounts in self.needs)
        return is_enough or bool(self.listed)

    def __iter__(self) -> Iterator[Mask]:
        masks = all_masks(self.nodes)
        totals = [subset_sums(amounts) for _, amounts in self.needs]
        return iter(self.select(masks, totals) - {0} | self.listed)

    def select(self, masks: list[Mask], totals: Iterable[Iterable[int]]) -> set[Mask]:
        """Return the masks that follow the rule, given for each need the total of each mask."""
        is_enough = (map(need.__le__, each) for (need, _), each in zip(self.needs, totals, strict=True))
        fitting = (
            set.intersection(*(set(compress(masks, each)) for each in is_enough)) if self.needs else set()
        )
        return (
            {mask for mask in fitting if mask & self.required == self.required} if self.required else fitting
        )


Masks = frozenset[Mask] | MaskRule


class Hints(msgspec.Struct, frozen=True):
    """Every mask that could serve one resource now, and those of them that it prefers."""

    resource: str
    masks: Masks = frozenset()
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


def fewest_nodes(need: int, amounts: Mapping[int, int]) -> int:
    """How many nodes it takes to hold this much; all of them if even they cannot."""
    for count, amount in enumerate(sorted(amounts.values(), reverse=True), start=1):
        need -= amount
        if need <= 0:
            return count
    return len(amounts)


def of_width(masks: Iterable[Mask], width: int) -> frozenset[Mask]:
    if isinstance(masks, MaskRule):
        return _of_width_by_rule(masks, width)
    return frozenset(mask for mask in masks if mask.bit_count() == width)


def narrowest(masks: Masks) -> frozenset[Mask]:
    """Return the masks that have the fewest nodes."""
    if not isinstance(masks, MaskRule):
        return of_width(masks, min(map(int.bit_count, masks), default=0))
    widest = max([len(masks.nodes), *map(int.bit_count, masks.listed)])
    return next(filter(None, (of_width(masks, width) for width in range(1, widest + 1))), frozenset())


@lru_cache(maxsize=256)
def _of_width_by_rule(rule: MaskRule, width: int) -> frozenset[Mask]:
    listed = of_width(rule.listed, width)
    if not width or any(sum(sorted(amounts)[-width:]) < need for need, amounts in rule.needs):
        return listed
    masks = list(map(sum, combinations([1 << node for node in rule.nodes], width)))
    return listed | rule.select(masks, (map(sum, combinations(amounts, width)) for _, amounts in rule.needs))


def counted_hints(
    resource: str, need: int, usable: Mapping[int, int], installed: Mapping[int, int], required: Mask
) -> Hints:
    """Return the hints for CPUs or devices, from their number on each node. Every mask includes `required`.

    On a machine with too many nodes to visit, only those that have any of the resource take part.
    """
    if len(installed) > MOST_NUMA_NODES:
        installed = {node: count for node, count in installed.items() if count}
        check_node_count(installed, resource)
    masks = MaskRule(tuple(installed), ((need, tuple(usable[node] for node in installed)),), required)
    return Hints(resource, masks, of_width(masks, fewest_nodes(need, installed)))


def check_node_count(nodes: Collection[int], field: str) -> None:
    if len(nodes) > MOST_NUMA_NODES:
        raise InputError(
            f"this covers {len(nodes)} NUMA nodes, and is modelled up to {MOST_NUMA_NODES}",
            field=field,
            hint=f"the kubelet would try {2 ** len(nodes) - 1:,} sets of them for each container"
            if len(nodes) <= 64
            else "the kubelet supports at most 64",
        )
