"""A bounded pool of workers over a queue that holds each item once."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from kubeallot.client.rest.failures import UNREACHABLE, ApiError, retry_delay, together, warn

Item = TypeVar("Item", bound=Hashable)

_PAUSE_WHEN_UNREACHABLE = 0.2


class WorkQueue(Generic[Item]):
    """`handle` brings the API up to date with an item as it is by then, so additions coalesce.

    An item is with one worker at a time. One that fails is retried for ever, behind fresh work.
    `permit` is awaited before each.
    """

    def __init__(
        self,
        topic: str,
        handle: Callable[[Item], Awaitable[None]],
        permit: Callable[[], Awaitable[None]],
        workers: int,
    ) -> None:
        self.topic = topic
        self._handle = handle
        self._permit = permit
        self._workers = workers
        self._fresh: OrderedDict[Item, None] = OrderedDict()
        self._retries: OrderedDict[Item, None] = OrderedDict()
        # This counts the items in the two queues above.
        self._waiting = asyncio.Semaphore(0)
        # The items with a worker or waiting out a delay, and whether each was added again meanwhile.
        self._taken: dict[Item, bool] = {}
        self._failures: dict[Item, int] = {}
        self._paused_until = 0.0

    def __len__(self) -> int:
        return len(self._fresh) + len(self._retries) + len(self._taken)

    def add(self, item: Item) -> None:
        if item in self._taken:
            self._taken[item] = True
        elif item not in self._fresh and item not in self._retries:
            self._fresh[item] = None
            self._waiting.release()

    async def run(self) -> None:
        await together(*(self._work() for _ in range(self._workers)))

    async def _work(self) -> None:
        while True:
            await self._waiting.acquire()
            while (pause := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            await self._permit()
            item, _ = (self._fresh or self._retries).popitem(last=False)
            self._taken[item] = False
            try:
                await self._handle(item)
            except Exception as error:  # One item's fault, whatever it is, must not stop the others.
                self._retry_later(item, error)
            else:
                self._failures.pop(item, None)
                if self._taken.pop(item):
                    self.add(item)
            # An idle worker must not keep a deleted pod alive.
            del item

    def _retry_later(self, item: Item, error: Exception) -> None:
        warn(f"writing {self.topic}", error)
        if isinstance(error, ApiError):
            # An unreachable or throttling server affects every item, so the whole queue pauses.
            pause = _PAUSE_WHEN_UNREACHABLE if error.status == UNREACHABLE else error.retry_after
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
        failures = self._failures.get(item, 0)
        self._failures[item] = failures + 1
        asyncio.get_running_loop().call_later(retry_delay(failures, error), self._retry, item)

    def _retry(self, item: Item) -> None:
        del self._taken[item]
        self._retries[item] = None
        self._waiting.release()
