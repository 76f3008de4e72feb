"""What can go wrong between a long-running program and the API server, and when to try again."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import msgspec

from kubeallot.checkpoint.store import StoreError

T = TypeVar("T")

UNREACHABLE = 0
UNAUTHORIZED, FORBIDDEN, NOT_FOUND, TIMED_OUT = 401, 403, 404, 408
CONFLICT, GONE, INVALID, TOO_MANY_REQUESTS = 409, 410, 422, 429

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 5.0
_LONGEST_RETRY_AFTER = 300
_QUIET_SECONDS = 30

log = logging.getLogger("kubeallot")
_last_warned: dict[str, float] = {}


class FleetError(Exception):
    """The fleet or the watch cannot start or go on."""


class _Status(msgspec.Struct):
    message: str = ""


class ApiError(FleetError):
    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @classmethod
    def of(cls, status: int, body: bytes, retry_after: str) -> "ApiError":
        try:
            message = msgspec.json.decode(body, type=_Status).message
        except msgspec.DecodeError:
            message = body[:200].decode(errors="replace").strip()
        seconds = min(int(retry_after), _LONGEST_RETRY_AFTER) if retry_after.isdecimal() else 0
        return cls(status, f"{message} (HTTP {status})", seconds)

    @property
    def is_transient(self) -> bool:
        """Whether the same request may yet succeed. After a 401 the client has logged in again."""
        return self.status in (UNREACHABLE, UNAUTHORIZED, TIMED_OUT, TOO_MANY_REQUESTS) or self.status >= 500

    @property
    def means_object_is_gone(self) -> bool:
        """For a request that names a UID: the object is deleted, or another has taken its name."""
        other_uid = "UID in precondition" in str(self) or "metadata.uid" in str(self)
        return self.status == NOT_FOUND or (self.status in (CONFLICT, INVALID) and other_uid)


def retry_delay(failures: int, error: Exception | None) -> float:
    """Doubles with each failure, spread at random so that a thousand nodes do not return at once."""
    backoff = min(_FIRST_DELAY * 2.0 ** min(failures, 16), _LONGEST_DELAY) * random.uniform(0.5, 1)
    return max(backoff, error.retry_after if isinstance(error, ApiError) else 0)


async def persist(call: Callable[[], Awaitable[T]], also: tuple[int, ...] = (), seconds: float = 60) -> T:
    """Repeats `call` through transient failures, and those with a status in `also`, for `seconds`."""
    deadline, failures = time.monotonic() + seconds, 0
    while True:
        try:
            return await call()
        except ApiError as error:
            if not (error.is_transient or error.status in also) or time.monotonic() > deadline:
                raise
            await asyncio.sleep(retry_delay(failures, error))
            failures += 1


async def together(*calls: Coroutine[Any, Any, None]) -> None:
    """Runs them all. The first to fail ends the others, and its exception is raised as it is."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for call in calls:
                tasks.create_task(call)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


def warn(topic: str, error: Exception) -> None:
    """Logs one failure of a topic every half minute: in an outage there are thousands."""
    now = time.monotonic()
    if now - _last_warned.get(topic, -_QUIET_SECONDS) >= _QUIET_SECONDS:
        _last_warned[topic] = now
        is_bug = not isinstance(error, FleetError | StoreError)
        log.warning("%s: %s", topic, error, exc_info=error if is_bug else None)
