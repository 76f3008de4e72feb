"""Where a kubelet keeps its state between runs: the protocol, and the stores that need no disk."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from kubeallot.checkpoint.states import State

S = TypeVar("S", bound=State)


class StoreError(Exception):
    """A write failed. What was stored before is still there, whole."""


class Store(Protocol):
    def load(self, kind: type[S]) -> S | None:
        """The stored state, or None if there is none. A damaged one raises InputError."""

    def save(self, state: State) -> None:
        """Replace the state of this kind, or raise StoreError. The caller never changes it afterwards."""


class MemoryStore:
    def __init__(self, states: Iterable[State] = ()) -> None:
        self._states: dict[type, State] = {type(state): state for state in states}

    def load(self, kind: type[S]) -> S | None:
        state = self._states.get(kind)
        return state if isinstance(state, kind) else None

    def save(self, state: State) -> None:
        self._states[type(state)] = state


class NullStore:
    """Keeps nothing."""

    def load(self, kind: type[S]) -> S | None:
        return None

    def save(self, state: State) -> None:
        return None
