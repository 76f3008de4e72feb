"""A mapping that can be forked at the cost of its changes, not of its size."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")

# Marks a key that the shared base has, and that this mapping has removed.
_REMOVED: Any = object()
_UNCHANGED: Any = object()


class ForkableDict(MutableMapping[K, V]):
    """A base that forks share and never change, and each fork's own changes on top of it.

    Values are shared between forks too, so replace a value instead of changing it in place. The order of
    iteration is deterministic, but it is not promised to be that of insertion.
    """

    __slots__ = ("_base", "_changes", "_copied", "_size")

    def __init__(self, base: Mapping[K, V] | None = None) -> None:
        """The base is not copied, so the caller must not change it afterwards."""
        self._base: Mapping[K, V] = {} if base is None else base
        self._changes: dict[K, V] = {}
        self._size = len(self._base)
        # How many changes forks have had to copy since the base was made.
        self._copied = 0

    def fork(self) -> "ForkableDict[K, V]":
        """Return an equal mapping. From now on, a change to either leaves the other as it is."""
        self._copied += len(self._changes)
        # Once forks have copied as much as a new base costs, making one is the cheaper way.
        if self._copied > len(self._base):
            self._base, self._changes, self._copied = self._merged(), {}, 0
        twin: ForkableDict[K, V] = ForkableDict(self._base)
        twin._changes, twin._size, twin._copied = self._changes.copy(), self._size, self._copied
        return twin

    def _merged(self) -> dict[K, V]:
        merged = {**self._base, **self._changes}
        for key, value in self._changes.items():
            if value is _REMOVED:
                del merged[key]
        return merged

    def get(self, key: K, default: Any = None) -> Any:
        if key not in self._changes:
            return self._base.get(key, default)
        value = self._changes[key]
        return default if value is _REMOVED else value

    def __getitem__(self, key: K) -> V:
        value: V = self._changes.get(key, _UNCHANGED)
        if value is _UNCHANGED:
            return self._base[key]
        if value is _REMOVED:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        value = self._changes.get(key, _UNCHANGED)
        return key in self._base if value is _UNCHANGED else value is not _REMOVED

    def __setitem__(self, key: K, value: V) -> None:
        self._size += key not in self
        self._changes[key] = value

    def __delitem__(self, key: K) -> None:
        if key not in self:
            raise KeyError(key)
        self._size -= 1
        # A key that the base never had leaves no mark, so that churn does not make the mapping grow.
        if key in self._base:
            self._changes[key] = _REMOVED
        else:
            del self._changes[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self.flattened())

    def __len__(self) -> int:
        return self._size

    def flattened(self) -> Mapping[K, V]:
        """Return the present contents for a quick pass over all of them. Later changes do not show in it."""
        return self._merged() if self._changes else self._base
