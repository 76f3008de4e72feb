"""A lock that holds back calls to the outside until it is released."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Guard:
    """Hooks run outside the lock, so one may call back in, or take locks of its own."""

    def __init__(self) -> None:
        # Re-entrant, for an admit handler that reads from the manager that called it. Code that only reads
        # calls no hook, and may take the lock by itself.
        self.lock = threading.RLock()
        self._depth = 0
        self._held_back: list[tuple[Callable[[Any], None], object]] = []

    def afterwards(self, hook: Callable[[T], None], argument: T) -> None:
        self._held_back.append((hook, argument))

    def __enter__(self) -> None:
        self.lock.acquire()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth or not self._held_back:
            self.lock.release()
            return
        calls, self._held_back = self._held_back, []
        self.lock.release()
        for hook, argument in calls:
            hook(argument)
