"""Groupings of the nodes that are remembered between pods, and shared between forks.

Each fork has a history: a chain of the nodes that it has changed, which leads back to the snapshot. A
grouping notes the point of a history at which it was right. When it is needed at another point, in the same
fork or in another, it forgets the nodes that changed on the way between the two, and keeps the rest.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from kubeallot.scheduler.node_sets import Groups, K, NodeSet

_MOST_GROUPINGS = 2048
# Following a longer way would cost about as much as grouping the nodes anew.
_LONGEST_WAY = 3000


class History(NamedTuple):
    """The last change, and the history before it. The snapshot itself has the length 0."""

    length: int = 0
    position: int = 0
    before: Any = None

    def then(self, position: int) -> "History":
        return History(self.length + 1, position, self)


def _changed_between(one: History, other: History, longest: int) -> NodeSet:
    """Return the nodes that may differ between the two points: all of them if the way is too long."""
    if other.before is one:
        return 1 << other.position
    if abs(one.length - other.length) > longest:
        return -1
    changed = 0
    for _ in range(longest + 1):
        if one is other:
            return changed
        if one.length < other.length:
            one, other = other, one
        changed |= 1 << one.position
        one = one.before
    return -1


class _Grouping:
    __slots__ = ("groups", "history", "known")

    def __init__(self, history: History) -> None:
        self.history = history
        self.known: NodeSet = 0
        # It is replaced and never changed, since a plugin may still hold it.
        self.groups: dict[Any, NodeSet] = {}


class Memo:
    def __init__(self) -> None:
        # The one that was used longest ago comes first.
        self._groupings: dict[Hashable, _Grouping] = {}

    def groups(
        self, key: Hashable, history: History, nodes: NodeSet, work_out: Callable[[NodeSet], Groups[K]]
    ) -> Groups[K]:
        """Return groups that cover at least `nodes`. `work_out` is called for those that are not known."""
        groupings = self._groupings
        grouping = groupings.pop(key, None) or _Grouping(history)
        groupings[key] = grouping
        if len(groupings) > _MOST_GROUPINGS:
            del groupings[next(iter(groupings))]
        stale = 0
        if grouping.history is not history:
            longest = min(_LONGEST_WAY, 4 * grouping.known.bit_count())
            stale = grouping.known & _changed_between(grouping.history, history, longest)
        known = grouping.known ^ stale
        missing = nodes ^ (nodes & known)
        if stale or missing:
            groups = _without(grouping.groups, stale) if known else {}
            for value, group in work_out(missing).items() if missing else ():
                groups[value] = groups.get(value, 0) | group
            grouping.groups, grouping.known = groups, known | missing
        grouping.history = history
        return grouping.groups


def _without(groups: dict[K, NodeSet], nodes: NodeSet) -> dict[K, NodeSet]:
    """Return a copy of the groups that lacks these nodes."""
    kept = groups.copy()
    for value, group in groups.items() if nodes else ():
        if common := group & nodes:
            if common == group:
                del kept[value]
            else:
                kept[value] = group ^ common
            nodes ^= common
            if not nodes:
                break
    return kept
