"""Sets of nodes as the bits of an integer, so that `&`, `|` and `& ~` handle thousands of nodes at once."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import compress
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)

# Bit n stands for the node to which the cache has given the position n.
NodeSet = int
# Nodes grouped by a value, such as a score. No group is empty, and no node is in two groups.
Groups = Mapping[K, NodeSet]

_DIGIT_VALUES = bytes.maketrans(b"01", b"\0\1")
# If fewer than one in this many bits are set, taking them off one by one is quicker than a pass over all.
_SPARSE = 24


def members(nodes: NodeSet, by_position: Sequence[T]) -> list[T]:
    """Return the items at the positions of the nodes, in order of position."""
    if nodes.bit_count() * _SPARSE > nodes.bit_length():
        return list(compress(by_position, bin(nodes)[:1:-1].encode().translate(_DIGIT_VALUES)))
    found = []
    while nodes:
        position = nodes.bit_length() - 1
        found.append(by_position[position])
        nodes ^= 1 << position
    return found[::-1]


def union(sets: Iterable[NodeSet]) -> NodeSet:
    nodes = 0
    for each in sets:
        nodes |= each
    return nodes


def within(groups: Groups[K], nodes: NodeSet) -> dict[K, NodeSet]:
    """Cut the groups down to these nodes."""
    return {value: common for value, group in groups.items() if (common := group & nodes)}


def regroup(groups: Groups[K], convert: Callable[[K], V]) -> dict[V, NodeSet]:
    """Convert each group's value, and merge the groups that then have the same one."""
    merged: dict[V, NodeSet] = {}
    for value, group in groups.items():
        converted = convert(value)
        merged[converted] = merged.get(converted, 0) | group
    return merged


def add(first: Groups[T], second: Groups[T]) -> dict[T, NodeSet]:
    """Add two numbers for each node of `first`. A node that `second` leaves out keeps its number."""
    sums: dict[T, NodeSet] = {}
    for number, rest in first.items():
        for more, group in second.items():
            if common := rest & group:
                total = number + more  # type: ignore[operator]
                sums[total] = sums.get(total, 0) | common
                rest ^= common
                if not rest:
                    break
        if rest:
            sums[number] = sums.get(number, 0) | rest
    return sums
