"""Follows a collection: list, watch from there, and list again when the API server has moved on."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Protocol
from urllib.parse import urlencode

import msgspec

from kubeallot.client.rest.client import WATCH_SECONDS, Client
from kubeallot.client.rest.failures import GONE, UNREACHABLE, ApiError, retry_delay, warn

_PAGE_SIZE = 500
_STEADY_SECONDS, _MOST_DOUBLINGS = 5, 4
_READ_SECONDS, _BURST_SECONDS = 0.025, 1.0
# A server that is behind our version, as after etcd was restored, says so with this.
_TOO_LARGE_VERSION = "Too large resource version"


class EventHandler(Protocol):
    """Receives a collection's objects as raw JSON, since most of a real cluster's are of no interest."""

    async def listed(self, objects: AsyncIterator[msgspec.Raw]) -> None:
        """Take a full list of the collection. If the iteration raises, the list was incomplete."""

    def changed(self, data: msgspec.Raw) -> None: ...

    def deleted(self, data: msgspec.Raw) -> None: ...


class _Position(msgspec.Struct, gc=False, rename={"version": "resourceVersion", "next_page": "continue"}):
    version: str = ""
    next_page: str = ""


class _Versioned(msgspec.Struct, gc=False):
    metadata: _Position


class _Page(msgspec.Struct):
    metadata: _Position
    items: list[msgspec.Raw] | None = None


class _Notice(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 500
    message: str = ""


_decode_notice = msgspec.json.Decoder(_Notice).decode
_decode_versioned = msgspec.json.Decoder(_Versioned).decode


def version_of(data: bytes | msgspec.Raw) -> str:
    return _decode_versioned(data).metadata.version


class Listing:
    """The objects of a collection, fetched a page at a time. `version` is set once they are read."""

    def __init__(self, client: Client, path: str, selectors: dict[str, str]) -> None:
        self._client = client
        self._url = f"{path}?{urlencode({**selectors, 'limit': _PAGE_SIZE})}"
        self.version = ""

    async def __aiter__(self) -> AsyncIterator[msgspec.Raw]:
        url = self._url
        while True:
            page = msgspec.json.decode(await self._client.request("GET", url), type=_Page)
            for item in page.items or ():
                yield item
            if not page.metadata.next_page:
                self.version = page.metadata.version
                return
            url = f"{self._url}&{urlencode({'continue': page.metadata.next_page})}"


class Watch:
    """Lists and watches a collection. With `version`, the handler already has the list of that version."""

    def __init__(
        self, client: Client, path: str, selectors: dict[str, str], observer: EventHandler, version: str = ""
    ) -> None:
        self.path = path
        self._client = client
        self._selectors = selectors
        self._observer = observer
        # Everything up to this version has been handed over. Empty when a list is due.
        self._version = version
        self._next_read = 0.0
        self.is_open = False

    async def _list(self) -> None:
        listing = Listing(self._client, self.path, self._selectors)
        await self._observer.listed(aiter(listing))
        self._version = listing.version

    async def run(self) -> None:
        failures = 0
        while True:
            began = time.monotonic()
            error = await self._attempt()
            # A watch that ends at once counts as a failure, so that retries back off.
            failures = 0 if time.monotonic() - began > _STEADY_SECONDS else min(failures + 1, _MOST_DOUBLINGS)
            if error or failures:
                await asyncio.sleep(retry_delay(failures, error))

    async def _attempt(self) -> ApiError | None:
        """Run one watch and return its error. It is no error when the server ends it."""
        try:
            if not self._version:
                await self._list()
            await self._follow()
            return None
        except ApiError as failure:
            error = failure
        except msgspec.DecodeError as failure:
            error = ApiError(UNREACHABLE, f"the answer is not an API server's: {failure}")
        self.is_open = False
        if error.status == GONE or _TOO_LARGE_VERSION in str(error):
            self._version = ""
        else:
            warn(f"watching {self.path}", error)
        return error

    async def _follow(self) -> None:
        query = {
            **self._selectors,
            "watch": 1,
            "allowWatchBookmarks": 1,
            "resourceVersion": self._version,
            "timeoutSeconds": WATCH_SECONDS,
        }
        async with aclosing(self._client.lines(f"{self.path}?{urlencode(query)}")) as batches:
            async for lines in batches:
                self.is_open = True
                self._take(lines)
                await self._pace()

    def _take(self, lines: list[bytes]) -> None:
        last = None
        try:
            for notice in map(_decode_notice, lines):
                if notice.type == "ERROR":
                    failure = msgspec.json.decode(notice.object, type=_Failure)
                    raise ApiError(failure.code, failure.message)
                if notice.type == "DELETED":
                    self._observer.deleted(notice.object)
                elif notice.type != "BOOKMARK":
                    self._observer.changed(notice.object)
                last = notice
        finally:
            if last:
                self._version = version_of(last.object)

    async def _pace(self) -> None:
        """A quiet stream is read at once, and a busy one at intervals.

        Changes that are handled together cost far less CPU time each, and the leases get their turn.
        """
        now = time.monotonic()
        self._next_read = min(max(self._next_read, now - _BURST_SECONDS), now) + _READ_SECONDS
        await asyncio.sleep(max(self._next_read - now, 0))
