"""Sets of nodes as the bits of an integer, so that `&`, `|` and `& ~` handle thousands of nodes at once."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, TypeVar

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)

# Bit n stands for the node to which the cache has given the position n.
NodeSet = int
# Nodes grouped by a value, such as a score. No group is empty, and no node is in two groups.
Groups = Mapping[K, NodeSet]

_DIGIT_VALUES = bytes.maketrans(b"01", b"\0\1")
# Up to this many nodes, taking their bits off one by one is quicker than spelling out all the bits.
_FEW = 12
# If fewer than one in this many bits are set, searching for each is quicker than a pass over all.
_SPARSE = 10


def positions(nodes: NodeSet) -> list[int]:
    """Return the positions of the nodes in ascending order."""
    found = []
    count = nodes.bit_count()
    if count <= _FEW:
        while nodes:
            found.append(position := nodes.bit_length() - 1)
            nodes ^= 1 << position
        return found[::-1]
    digits = bin(nodes)[:1:-1]
    if count * _SPARSE > len(digits):
        return list(compress(range(len(digits)), digits.encode().translate(_DIGIT_VALUES)))
    position = -1
    return [position := digits.find("1", position + 1) for _ in range(count)]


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


class NodeNames(Sequence[str]):
    """The names of some nodes in alphabetical order. They are listed only if somebody reads them.

    Thousands of nodes can tie for each pod, and most callers only ask whether there was a tie.
    """

    def __init__(self, nodes: NodeSet, by_position: Sequence[str]) -> None:
        self._nodes = nodes
        self._by_position = by_position

    @cached_property
    def _names(self) -> list[str]:
        return sorted([self._by_position[each] for each in positions(self._nodes)])

    def __len__(self) -> int:
        return self._nodes.bit_count()

    def __getitem__(self, index: Any) -> Any:
        return self._names[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._names == list(other)

    def __hash__(self) -> int:
        return hash(tuple(self._names))

    def __repr__(self) -> str:
        return repr(self._names)
