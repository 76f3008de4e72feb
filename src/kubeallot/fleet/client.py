"""Requests to the API server. No other module knows which libraries make them.

aiohttp sends bytes as they are, at a fraction of the cost of a Kubernetes client's typed calls.
kubernetes-asyncio only reads kubeconfigs and runs their exec plugins.
"""

import asyncio
import os
import ssl
import time
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any, Self

import aiohttp
import msgspec
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger
from yarl import URL

from kubeallot import __version__
from kubeallot.api.codec import to_json
from kubeallot.api.errors import InputError
from kubeallot.fleet.failures import NOT_FOUND, UNREACHABLE, ApiError

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=30)
# The API server sends a bookmark every minute, so a longer silence means a dead connection.
_WATCH_TIMEOUT = aiohttp.ClientTimeout(connect=30, sock_read=90)
_NETWORK_ERRORS = (aiohttp.ClientError, OSError, TimeoutError)
_SECONDS_BETWEEN_LOGINS = 2


class _Login(msgspec.Struct, frozen=True):
    server: str
    # By content type.
    headers: dict[str, dict[str, str]]
    options: dict[str, Any]
    time: float


class Client:
    """Use it in `async with`. Every failure is an ApiError, and nothing is retried here."""

    def __init__(self, kubeconfig: str | None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._logging_in = asyncio.Lock()
        self.answers: Counter[int] = Counter()

    async def __aenter__(self) -> Self:
        self._login = await _log_in(self._kubeconfig, self._context)
        self._session = aiohttp.ClientSession(
            # The callers bound their own concurrency, so that a lease never waits behind pods.
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    @property
    def server(self) -> str:
        return self._login.server

    async def request(self, method: str, path: str, body: object = None, content_type: str = JSON) -> bytes:
        """`path` is already quoted."""
        try:
            response = await self._send(method, path, body, content_type, _REQUEST_TIMEOUT)
            return await response.read()
        except _NETWORK_ERRORS as error:
            raise self._unreachable(error) from None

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
        try:
            async with await self._send("GET", path, None, JSON, _WATCH_TIMEOUT) as response:
                yield []
                rest = b""
                async for chunk in response.content.iter_any():
                    *whole, rest = (rest + chunk).split(b"\n")
                    yield whole
        except _NETWORK_ERRORS as error:
            raise self._unreachable(error) from None

    async def _send(
        self, method: str, path: str, body: object, content_type: str, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        login = self._login
        response = await self._session.request(
            method,
            URL(login.server + path, encoded=True),
            data=None if body is None else to_json(body),
            headers=login.headers[content_type],
            timeout=timeout,
            allow_redirects=False,
            **login.options,
        )
        self.answers[response.status] += 1
        if response.status < 300:
            return response
        error = ApiError.of(response.status, await response.read(), response.headers.get("Retry-After", ""))
        if response.status == 401:
            await self._log_in_again()
        raise error

    async def _log_in_again(self) -> None:
        """Tokens expire. The kubeconfig may name another cluster by now, and that one is not followed."""
        async with self._logging_in:
            if time.monotonic() - self._login.time > _SECONDS_BETWEEN_LOGINS:
                self._login = msgspec.structs.replace(self._login, time=time.monotonic())
                with suppress(InputError):
                    if (login := await _log_in(self._kubeconfig, self._context)).server == self.server:
                        self._login = login

    def _unreachable(self, error: Exception) -> ApiError:
        self.answers[UNREACHABLE] += 1
        return ApiError(UNREACHABLE, f"no answer from {self.server}: {str(error) or 'timed out'}")


async def _log_in(kubeconfig: str | None, context: str | None) -> _Login:
    paths = kubeconfig or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    settings = Configuration()
    try:
        if any(map(os.path.exists, paths.split(os.pathsep))):
            await _kubeconfig_loader(paths, context).load_and_set(settings)
        elif not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
            load_incluster_config(settings, try_refresh_token=False)
        else:
            raise InputError("no such kubeconfig", hint="give --kubeconfig, or --start-cluster")
        options = {
            "ssl": _tls(settings),
            "server_hostname": settings.tls_server_name,
            "proxy": settings.proxy,
        }
    except InputError as error:
        raise error.within(file=paths) from None
    except Exception as error:  # The loader passes on whatever a malformed file or a plugin raises.
        raise InputError(f"cannot be used as a kubeconfig: {error}", file=paths) from None
    headers = {"Accept": JSON, "Accept-Encoding": "identity", "User-Agent": f"kubeallot/{__version__}"}
    if authorization := settings.api_key.get("BearerToken"):
        headers["Authorization"] = authorization.strip()
    by_type = {kind: headers | {"Content-Type": kind} for kind in (JSON, MERGE_PATCH, STRATEGIC_PATCH)}
    return _Login(str(settings.host), by_type, options, time.monotonic())


def _kubeconfig_loader(paths: str, context: str | None) -> KubeConfigLoader:
    """As in kubectl the first file that names a context wins; the library would take the last."""
    merged = KubeConfigMerger(paths)
    named = (each.get("current-context") for each in merged.config_files.values())
    if not (context := context or next(filter(None, named), None)):
        raise InputError("no context is current", hint="give --context")
    # Without a base path, a relative file name is taken from the kubeconfig that holds it.
    loader = KubeConfigLoader(merged.config, context, config_base_path=None)
    cluster = merged.config["clusters"].get_with_name(loader.current_context["context"]["cluster"])  # type: ignore[index]
    if not str(cluster["cluster"]["server"]).startswith(("https://", "http://")):  # type: ignore[index]
        raise InputError("the server's address must start with https:// or http://")
    return loader


def _tls(settings: Configuration) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Python 3.13 turns this on, and the authorities of many clusters do not meet it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not settings.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    return context
