"""Requests to the API server. The rest of the fleet does not know what carries them.

The Kubernetes client libraries spend more CPU time on one request than the fleet may on a whole pod.
So short requests go over `connections`, and aiohttp takes the watches and whatever needs a proxy.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator
from typing import Any, Self

import aiohttp
import msgspec
from yarl import URL

from kubeallot import __version__
from kubeallot.api.codec import to_json
from kubeallot.api.errors import InputError
from kubeallot.client.rest.connections import ConnectionPool, Response, header_block
from kubeallot.client.rest.credentials import Credentials, load_credentials
from kubeallot.client.rest.failures import NOT_FOUND, UNAUTHORIZED, UNREACHABLE, ApiError, FleetError, warn

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
# A watch asks to be ended after this long, so that a longer silence means a dead connection.
WATCH_SECONDS = 60

_REQUEST_SECONDS = 30
_WATCH_TIMEOUT = aiohttp.ClientTimeout(connect=_REQUEST_SECONDS, sock_read=WATCH_SECONDS + _REQUEST_SECONDS)
_WATCH_BUFFER = 1 << 20
_NETWORK_ERRORS = (aiohttp.ClientError, OSError)
_SECONDS_BETWEEN_LOGINS = 2


class _Login:
    """One set of credentials. It has its own connections, since each is bound to a client certificate."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.pool = ConnectionPool(credentials.server, credentials.tls, credentials.server_name)
        common = {"Accept": JSON, "Accept-Encoding": "identity", "User-Agent": f"kubeallot/{__version__}"}
        # By content type.
        self.headers = {
            kind: (*common.items(), *credentials.headers, ("Content-Type", kind))
            for kind in (JSON, MERGE_PATCH, STRATEGIC_PATCH)
        }
        self.header_blocks = {kind: header_block(headers) for kind, headers in self.headers.items()}


class Client:
    """An API client, for use in `async with`. Every failure is an ApiError, and nothing is retried."""

    def __init__(self, kubeconfig: str | None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._logging_in = asyncio.Lock()
        self._logged_in_at = time.monotonic()
        self.answers: Counter[int] = Counter()

    async def __aenter__(self) -> Self:
        self._login = _Login(await load_credentials(self._kubeconfig, self._context))
        # The callers bound their own concurrency, so that a lease never waits behind pods.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), read_bufsize=_WATCH_BUFFER
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        self._login.pool.close()
        await self._session.close()

    @property
    def server(self) -> str:
        return self._login.credentials.server

    async def request(self, method: str, path: str, body: object = None, content_type: str = JSON) -> bytes:
        """`path` is already quoted."""
        await self._renew_if_expired()
        login, data = self._login, b"" if body is None else to_json(body)
        try:
            if login.credentials.proxy:
                timeout = aiohttp.ClientTimeout(total=_REQUEST_SECONDS)
                answer = await _read(await self._open(method, path, data, content_type, timeout))
            else:
                headers = login.header_blocks[content_type]
                answer = await login.pool.request(method, path, headers, data, _REQUEST_SECONDS)
        except _NETWORK_ERRORS as error:
            raise self._unreachable(error) from None
        self.answers[answer.status] += 1
        if answer.status >= 300:
            raise await self._refusal(answer)
        return answer.body

    async def find(self, path: str) -> dict[str, Any] | None:
        """The object at `path`, or None if there is none."""
        try:
            return msgspec.json.decode(await self.request("GET", path), type=dict[str, Any])
        except ApiError as error:
            if error.status != NOT_FOUND:
                raise
            return None

    async def put_in_place(self, collection: str, body: dict[str, Any]) -> None:
        """Merges `body` into the object of its name, or creates that."""
        try:
            await self.request("PATCH", f"{collection}/{body['metadata']['name']}", body, MERGE_PATCH)
        except ApiError as error:
            if error.status != NOT_FOUND:
                raise
            await self.request("POST", collection, body)

    async def delete(self, path: str, uid: str, **options: object) -> None:
        """Deletes this very object, if it is still there, and never a later one of its name."""
        try:
            await self.request("DELETE", path, {"preconditions": {"uid": uid}, **options})
        except ApiError as error:
            if not error.means_object_is_gone:
                raise

    async def lines(self, path: str) -> AsyncGenerator[list[bytes], None]:
        """The lines of a watch, in batches as they arrive. An empty batch says that it is open."""
        await self._renew_if_expired()
        try:
            async with await self._open("GET", path, b"", JSON, _WATCH_TIMEOUT) as response:
                self.answers[response.status] += 1
                if response.status >= 300:
                    raise await self._refusal(await _read(response))
                yield []
                rest = b""
                async for chunk in response.content.iter_any():
                    *whole, rest = (rest + chunk).split(b"\n")
                    if whole:
                        yield whole
        except _NETWORK_ERRORS as error:
            raise self._unreachable(error) from None

    async def _open(
        self, method: str, path: str, data: bytes, content_type: str, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        credentials = self._login.credentials
        return await self._session.request(
            method,
            URL(credentials.server + path, encoded=True),
            data=data or None,
            headers=self._login.headers[content_type],
            timeout=timeout,
            allow_redirects=False,
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            proxy=credentials.proxy,
        )

    async def _refusal(self, answer: Response) -> ApiError:
        if answer.status == UNAUTHORIZED:
            await self._log_in_again()
        return ApiError.of(answer.status, answer.body, answer.retry_after)

    async def _renew_if_expired(self) -> None:
        """Other requests go on with the old credentials meanwhile, and are repeated if those are refused."""
        if time.time() >= self._login.credentials.expires_at and not self._logging_in.locked():
            await self._log_in_again()

    async def _log_in_again(self) -> None:
        """Read the credentials again, since tokens expire. The server stays the same."""
        async with self._logging_in:
            if time.monotonic() - self._logged_in_at < _SECONDS_BETWEEN_LOGINS:
                return
            try:
                credentials = await load_credentials(self._kubeconfig, self._context)
                if credentials.server == self.server:
                    self._login.pool.close()
                    self._login = _Login(credentials)
            except InputError as error:
                warn("logging in again", FleetError(str(error)))
            self._logged_in_at = time.monotonic()

    def _unreachable(self, error: Exception) -> ApiError:
        self.answers[UNREACHABLE] += 1
        problem = str(error) or "timed out"
        if isinstance(error, aiohttp.ClientHttpProxyError):
            # Its own text has the proxy's address, which may hold a password.
            problem = f"the proxy answered {error.status}"
        return ApiError(UNREACHABLE, f"no answer from {self.server}: {problem}")


async def _read(response: aiohttp.ClientResponse) -> Response:
    return Response(response.status, await response.read(), response.headers.get("Retry-After", ""))
