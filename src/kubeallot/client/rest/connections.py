"""Kept-alive HTTP/1.1 connections for short requests, of which a fleet makes hundreds a second.

It does nothing but frame a request and have llhttp parse the answer, for half of aiohttp's CPU time.
"""

import asyncio
import ssl
import time
from collections.abc import Iterable
from typing import cast
from urllib.parse import urlsplit

import httptools
import msgspec


class Response(msgspec.Struct, gc=False):
    status: int
    body: bytes
    retry_after: str


def header_block(headers: Iterable[tuple[str, str]]) -> bytes:
    return "".join(f"{name}: {value}\r\n" for name, value in headers).encode()


class _Connection(asyncio.Protocol):
    """A connection that carries one request at a time. The `on_` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[Response] | None = None
        self._received: list[bytes] = []
        self._body: list[bytes] = []
        self._deadline = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self.is_usable = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    async def exchange(self, request: bytes, seconds: float) -> Response:
        loop = asyncio.get_running_loop()
        self._answer = loop.create_future()
        self._deadline = time.monotonic() + seconds
        self._timer = self._timer or loop.call_later(seconds, self._check_deadline)
        try:
            self._transport.write(request)
            return await self._answer
        except asyncio.CancelledError:
            self.close()
            raise
        finally:
            self._answer = None

    def _check_deadline(self) -> None:
        """One timer serves many exchanges, which costs less than setting and cancelling one for each."""
        self._timer = None
        if self._answer is None:
            return
        if (left := self._deadline - time.monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._check_deadline)
        else:
            self._fail(TimeoutError())

    def close(self) -> None:
        self.is_usable = False
        self._transport.abort()
        if self._timer:
            self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._received.append(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(ConnectionError(f"the answer is not HTTP: {error}"))

    def eof_received(self) -> None:
        self.is_usable = False

    def connection_lost(self, error: Exception | None) -> None:
        states_length = self._header("content-length") or self._header("transfer-encoding")
        if self._body and not (error or states_length):
            self.on_message_complete()
        self._fail(ConnectionError(str(error or "the connection was closed")))

    def _header(self, name: str) -> str:
        """Find a response header. Only failures need one, so the parser does not collect them."""
        head = b"".join(self._received).partition(b"\r\n\r\n")[0].decode("latin-1")
        fields = (line.partition(":") for line in head.split("\r\n"))
        return next((value.strip() for key, _, value in fields if key.lower() == name), "")

    def on_body(self, data: bytes) -> None:
        self._body.append(data)

    def on_message_complete(self) -> None:
        status = self._parser.get_status_code()
        answer = Response(status, b"".join(self._body), self._header("retry-after") if status >= 300 else "")
        self._received, self._body = [], []
        is_awaited = self._answer is not None and not self._answer.done()
        if self._answer and is_awaited:
            self._answer.set_result(answer)
        if not (is_awaited and self._parser.should_keep_alive()):
            self.close()

    def _fail(self, error: OSError) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(error)
        self.close()


class ConnectionPool:
    """Opens as many connections as there are requests in flight. Every failure is an OSError."""

    def __init__(self, server: str, tls: ssl.SSLContext, server_name: str | None) -> None:
        url = urlsplit(server)
        self._tls = tls if url.scheme == "https" else None
        self._host = url.hostname or ""
        self._port = url.port or (443 if self._tls else 80)
        self._server_name = (server_name or self._host) if self._tls else None
        self._prefix = url.path
        self._authority = url.netloc.rpartition("@")[2]
        self._idle: list[_Connection] = []
        self._is_closed = False

    async def request(self, method: str, path: str, headers: bytes, body: bytes, seconds: float) -> Response:
        """`headers` is from `header_block`."""
        start = f"{method} {self._prefix}{path} HTTP/1.1\r\nHost: {self._authority}\r\n"
        length = b"Content-Length: %d\r\n\r\n" % len(body)
        connection = self._take_idle() or await self._connect(seconds)
        answer = await connection.exchange(b"".join((start.encode(), headers, length, body)), seconds)
        self._idle.append(connection)
        if self._is_closed:
            self.close()
        return answer

    def close(self) -> None:
        """Close the idle connections. Those in use are closed when their responses arrive."""
        self._is_closed = True
        while connection := self._take_idle():
            connection.close()

    def _take_idle(self) -> _Connection | None:
        while self._idle:
            if (connection := self._idle.pop()).is_usable:
                return connection
        return None

    async def _connect(self, seconds: float) -> _Connection:
        async with asyncio.timeout(seconds):
            _, connection = await asyncio.get_running_loop().create_connection(
                _Connection, self._host, self._port, ssl=self._tls, server_hostname=self._server_name
            )
        return connection
