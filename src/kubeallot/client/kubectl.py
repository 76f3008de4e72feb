"""Reaches a cluster through kubectl, which brings the user's contexts, credentials and login plugins."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, Self, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from kubeallot.api.codec import from_plain, to_json
from kubeallot.api.errors import InputError
from kubeallot.api.pod import Pod
from kubeallot.client.kubectl_proxy import KubectlProxy, ProxyClosed

T = TypeVar("T")

PAGE_SIZE = 2000
_SECONDS = 120.0
_SERVICE_ACCOUNT_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_OR_FILES = "or read a saved cluster with -f"
_FROM_SERVER = re.compile(r"^Error from server(?: \((\w+)\))?: (.*)", re.MULTILINE | re.DOTALL)
_INVALID = re.compile(r"^The (\w+ .*is invalid.*)", re.MULTILINE | re.DOTALL)
_LOG_LINE = re.compile(r"^(?:[IWE][0-9]{4} |Warning: ).*\n?", re.MULTILINE)
_CLIENT_MINOR = re.compile(rb'"gitVersion":\s*"v1\.([0-9]+)')
_FIRST_TO_KEEP_PREFIX = 34
_UNREACHABLE = ("Unable to connect", "The connection to the server")
# For these statuses kubectl only repeats the API server's reason and message.
_PLAIN_REFUSALS = (403, 404, 500, 503)
_LONGEST_ERROR = 4000


class KubectlError(InputError):
    """No answer came: kubectl is missing, has no context, or did not reach the cluster."""


class ServerError(InputError):
    """A refusal from the API server, with its `reason`, such as Forbidden, NotFound, Conflict or Invalid."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class _Entry(msgspec.Struct):
    namespace: str = ""
    server: str = ""
    # The name of the context.
    name: str = ""


class _Named(msgspec.Struct):
    name: str = ""
    context: _Entry = msgspec.field(default_factory=_Entry)
    cluster: _Entry = msgspec.field(default_factory=_Entry)


class _Config(msgspec.Struct):
    contexts: list[_Named]
    clusters: list[_Named]


class _Page(msgspec.Struct):
    metadata: dict[str, str | int] = {}


class _Status(msgspec.Struct):
    kind: Literal["Status"]
    message: str
    reason: str = ""


class Kubectl:
    """A cluster as kubectl reaches it. Several threads may share one.

    Each request is one process, except in a `with` block. There, once the cluster has answered, all GET
    requests share one `kubectl proxy`. The first goes without it, so that a login plugin can use the terminal
    and kubectl itself says why a cluster cannot be reached.

    Every value is passed as `--flag=value` or after `--`, so no name can act as a flag.
    """

    def __init__(self, context: str | None = None, kubeconfig: str | None = None) -> None:
        self._kubeconfig = kubeconfig and os.path.expanduser(kubeconfig)
        given = {"context": context, "kubeconfig": self._kubeconfig}
        self._flags = [f"--{flag}={value}" for flag, value in given.items() if value]
        self._proxy: KubectlProxy | None = None
        self._has_answered = False

    def __enter__(self) -> Self:
        self._proxy = KubectlProxy(["kubectl", *self._flags])
        return self

    def __exit__(self, *_: object) -> None:
        if self._proxy:
            self._proxy.close()

    @property
    def namespace(self) -> str:
        """The namespace of the kubectl context."""
        return self._context.namespace or "default"

    @property
    def cluster_name(self) -> str:
        """The context and its server's host, without any credentials that the server's address holds."""
        if not self._context.name:
            return "the one that kubeallot runs in"
        host = urlsplit(self._context.server).netloc.rpartition("@")[2]
        return f"context {self._context.name}" + f" at {host}" * bool(host)

    def get(self, path: str, *, seconds: float = _SECONDS, **query: str) -> bytes:
        """Return the reply to a GET. Names in `path` must have gone through `path_segment`."""
        address = path + (f"?{urlencode(query)}" if query else "")
        reply = self._get_through_proxy(address, seconds)
        if reply is None:
            reply = self._run("get", f"--raw={self._dropped_prefix}{address}", seconds=seconds)
            self._has_answered = True
        return reply

    def pages(self, path: str, **query: str) -> Iterator[bytes]:
        """Yield a collection page by page."""
        query["limit"] = str(PAGE_SIZE)
        while True:
            page = self.get(path, seconds=_SECONDS, **query)
            token = decode_reply(page, _Page).metadata.get("continue")
            yield page
            if not token:
                return
            query["continue"] = str(token)

    def get_pod(self, namespace: str, name: str) -> Pod | None:
        """Return None if there is no such pod."""
        try:
            return _pod(self.get(f"/api/v1/namespaces/{path_segment(namespace)}/pods/{path_segment(name)}"))
        except ServerError as error:
            if error.reason == "NotFound":
                return None
            raise

    def resize_pod(
        self, namespace: str, name: str, patch: object, kind: Literal["strategic", "json"] = "strategic"
    ) -> Pod:
        """Patch `pods/resize`, and give the pod as stored. A refusal is a ServerError.

        With `metadata.resourceVersion` in the patch, a pod that has changed gives the reason Conflict.
        """
        flags = ["--subresource=resize", f"--type={kind}", f"--patch={to_json(patch).decode()}"]
        place = [f"--namespace={path_segment(namespace)}", "--output=json", "--", path_segment(name)]
        # Without a context, kubectl would try localhost:8080.
        _ = self._context
        return _pod(self._run("patch", "pods", *flags, *place))

    def _get_through_proxy(self, address: str, seconds: float) -> bytes | None:
        """Return None to leave the request to `kubectl get`, which retries and explains other failures."""
        try:
            reply = self._proxy.get(address, seconds) if self._proxy and self._has_answered else None
        except TimeoutError:
            raise _no_answer(seconds) from None
        except ProxyClosed:
            raise KubectlError("the request was cancelled") from None
        if reply and reply.status in _PLAIN_REFUSALS and not reply.asks_for_retry:
            with suppress(KubectlError):
                status = decode_reply(reply.body, _Status)
                raise ServerError(status.reason or "Unknown", status.message.strip()[:_LONGEST_ERROR])
        return reply.body if reply and reply.status == 200 else None

    @cached_property
    def _dropped_prefix(self) -> str:
        """An older kubectl's `get --raw` drops the path in a server's address.

        Behind Rancher, that would silently read another cluster.
        """
        prefix = urlsplit(self._context.server).path.rstrip("/")
        if not prefix:
            return ""
        client = _CLIENT_MINOR.search(self._run("version", "--client", "--output=json"))
        return prefix if client and int(client[1]) < _FIRST_TO_KEEP_PREFIX else ""

    @cached_property
    def _context(self) -> _Entry:
        if self._kubeconfig and not os.path.exists(self._kubeconfig):
            raise KubectlError("no such file or directory", file=self._kubeconfig)
        try:
            config = decode_reply(self._run("config", "view", "--minify", "--output=json"), _Config)
        except KubectlError as error:
            if "current-context must exist" not in error.problem:
                raise
            if "KUBERNETES_SERVICE_HOST" in os.environ and _SERVICE_ACCOUNT_NAMESPACE.exists():
                return _Entry(_SERVICE_ACCOUNT_NAMESPACE.read_text().strip())
            hint = f"choose one with --context or --kubeconfig, {_OR_FILES}"
            raise KubectlError("kubectl has no current context", hint=hint) from None
        chosen = config.contexts[0]
        return _Entry(chosen.context.namespace, config.clusters[0].cluster.server, chosen.name)

    def _run(self, *arguments: str, seconds: float = _SECONDS) -> bytes:
        # The timeout is ours, since with `--request-timeout` kubectl ignores a pod's service account.
        command = ["kubectl", *self._flags, *arguments]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds)
        except FileNotFoundError:
            raise KubectlError("kubectl is not on PATH", hint=f"install it, {_OR_FILES}") from None
        except OSError as error:
            raise KubectlError(f"kubectl cannot be run: {error.strerror}") from None
        except subprocess.TimeoutExpired as error:
            raise _no_answer(seconds, _error_text(error.stderr)) from None
        if done.returncode:
            raise _failure(_error_text(done.stderr) or f"exit status {done.returncode}")
        return done.stdout


def path_segment(name: str) -> str:
    """Quote a name for a URL's path. Like the API server, refuse one that could lead to another path."""
    if name in ("", ".", "..") or re.search(r"[/%,\s]", name) or not name.isprintable():
        raise InputError(f'"{name[:80]}" is not a valid name')
    return quote(name, safe=":")


def decode_reply(reply: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(reply, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        hint = "check the context's server address, and any proxy before it"
        raise KubectlError(f"kubectl's reply is not what Kubernetes sends: {error}", hint=hint) from None


def _pod(reply: bytes) -> Pod:
    return from_plain(decode_reply(reply, dict), Pod)


def _error_text(stderr: bytes | None) -> str:
    return _LOG_LINE.sub("", (stderr or b"").decode(errors="replace")).strip()[:_LONGEST_ERROR]


def _no_answer(seconds: float, hint: str = "") -> KubectlError:
    return KubectlError(f"kubectl got no answer in {seconds:g} s", hint=hint)


def _failure(text: str) -> InputError:
    if answer := _FROM_SERVER.search(text):
        return ServerError(answer[1] or "Unknown", answer[2])
    if answer := _INVALID.search(text):
        return ServerError("Invalid", answer[1])
    if any(words in text for words in _UNREACHABLE):
        return KubectlError(f"the cluster cannot be reached: {text}", hint=f"check the context, {_OR_FILES}")
    return KubectlError(f"kubectl failed: {text.removeprefix('error: ')}")
