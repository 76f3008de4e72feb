"""Sends many GET requests through one `kubectl proxy`, which saves a process and a login for each.

The proxy passes on nothing but GET. It listens on a socket in a folder that only the user can enter, and it
ends with this process, even after `kill -9`.
"""

import contextlib
import http.client
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

_START_SECONDS = 10
_CHUNK = 1 << 20
_FLAGS = ("--append-server-path", "--reject-methods=^[^G]")
# Nothing is written to the shell's input, so `read` returns when this process ends. `kill 0` then ends the
# shell's own process group, which also holds the real kubectl if the one on PATH is a wrapper script.
_SUPERVISOR = 'folder=$1; shift; "$@" & exec >&-; read -r _; rm -rf -- "$folder"; kill -s KILL 0'


class Reply(NamedTuple):
    status: int
    body: bytes
    asks_for_retry: bool


class ProxyClosed(Exception):
    """Nobody waits for the reply any more."""


class KubectlProxy:
    """It starts with the first request. Several threads may share one."""

    def __init__(self, kubectl: Sequence[str]) -> None:
        self._kubectl = kubectl
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._folder = ""
        # None until it is started.
        self._is_serving: bool | None = None
        self._is_closed = False

    def get(self, address: str, seconds: float) -> Reply | None:
        """Return None if the proxy does not run or the reply broke off. A late reply is a TimeoutError."""
        with self._lock:
            if self._is_serving is None and not self._is_closed:
                self._is_serving = self._start()
        try:
            if self._is_serving:
                return self._request(address, seconds)
        except TimeoutError:
            raise
        except (OSError, http.client.HTTPException):
            pass
        if self._is_closed:
            raise ProxyClosed
        return None

    def close(self) -> None:
        """Requests that are under way end at once, with ProxyClosed."""
        with self._lock:
            self._is_closed, self._is_serving = True, False
            if process := self._process:
                self._process = None
                with process, contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
            if self._folder:
                shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def _socket(self) -> str:
        return os.path.join(self._folder, "socket")

    def _start(self) -> bool:
        if os.name != "posix":
            return False
        try:
            self._folder = tempfile.mkdtemp(prefix="kubeallot-")
            proxy = *self._kubectl, "proxy", f"--unix-socket={self._socket}", *_FLAGS
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _SUPERVISOR, "sh", self._folder, *proxy],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            # kubectl writes one line once it listens. If it fails instead, its output just ends.
            if output := self._process.stdout:
                select.select([output], [], [], _START_SECONDS)
        except (OSError, ValueError):
            return False
        return os.path.exists(self._socket)

    def _request(self, address: str, seconds: float) -> Reply:
        deadline = time.monotonic() + seconds
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(seconds)
            connection.sock.connect(self._socket)
            # Without an Accept-Encoding from here, kubectl negotiates compression as it usually does.
            connection.putrequest("GET", address, skip_accept_encoding=True)
            connection.putheader("Accept", "application/json, */*")
            connection.endheaders()
            with connection.getresponse() as response:
                chunks = []
                while chunk := response.read1(_CHUNK):
                    chunks.append(chunk)
                    if time.monotonic() > deadline:
                        raise TimeoutError
                if response.length:
                    raise http.client.IncompleteRead(b"", response.length)
                return Reply(response.status, b"".join(chunks), "Retry-After" in response.headers)
