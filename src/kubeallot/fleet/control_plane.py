"""A throwaway control plane made of the real Kubernetes programs on PATH.

Only the user who starts it can reach it: etcd listens on sockets in a private folder, and the API server,
on loopback, lets in nobody without a token from that folder.
"""

import ctypes
import http.client
import json
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from kubeallot.checkpoint.atomic import replace_file

INSTALL_COMMAND = "conda install -c conda-forge etcd kubernetes-server kubernetes-client"
ADMIN = "admin"

_START_SECONDS = 180
# etcd wants host:port even for a socket, and takes the whole as a file name in its working directory.
_ETCD_CLIENTS = "unix://etcd-clients:0"
_ETCD_PEERS = "unix://etcd-peers:0"
# These plugins refuse pods, or taint nodes, until a controller has acted.
_NEED_CONTROLLERS = "ServiceAccount,TaintNodesByCondition"
# client-go's defaults would hold a test cluster to some 50 pods a second.
_CLIENT_FLAGS = ("--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000")
_PR_SET_PDEATHSIG = 1


class ControlPlaneError(Exception):
    """A program is missing or did not start."""


def require_programs(names: Iterable[str]) -> None:
    if missing := [name for name in names if shutil.which(name) is None]:
        raise ControlPlaneError(f"not on PATH: {', '.join(missing)}. Install with: {INSTALL_COMMAND}")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class ControlPlane:
    """Runs for the length of a `with` block. `users` get a token each and no rights.

    `gates` are switched on in every Kubernetes program.
    """

    def __init__(
        self,
        *apiserver_flags: str,
        scheduler: bool = False,
        controller_manager: bool = False,
        users: Sequence[str] = (),
        gates: Sequence[str] = (),
    ) -> None:
        self._gate_flags = [f"--feature-gates={gate}=true" for gate in gates]
        self._apiserver_flags = [*apiserver_flags, *self._gate_flags]
        if not controller_manager:
            self._apiserver_flags.append(f"--disable-admission-plugins={_NEED_CONTROLLERS}")
        self._clients = ["kube-scheduler"] * scheduler + ["kube-controller-manager"] * controller_manager
        self.tokens = {user: secrets.token_urlsafe(32) for user in (ADMIN, *users)}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        require_programs(["etcd", "kube-apiserver", *self._clients])
        self.folder = Path(tempfile.mkdtemp(prefix="kubeallot-"))
        self.port = free_port()
        try:
            self._write_credentials()
            self._start_etcd()
            self.start_apiserver()
            for program in self._clients:
                self._spawn(program, f"--kubeconfig={self.kubeconfig()}", *_CLIENT_FLAGS, *self._gate_flags)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for program in reversed(list(self.processes)):
            self.stop(program)
        shutil.rmtree(self.folder)

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    @property
    def certificate(self) -> Path:
        """The API server makes this, and the key beside it, when it first starts."""
        return self.folder / "apiserver.crt"

    def kubeconfig(self, user: str = ADMIN) -> Path:
        return self.folder / f"{user}.kubeconfig"

    def connect(self) -> http.client.HTTPSConnection:
        context = ssl.create_default_context(cafile=self.certificate)
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=60)

    def stop(self, program: str) -> None:
        """Kills outright: the data is thrown away, and a graceful API server waits for every watch."""
        process = self.processes.pop(program)
        process.kill()
        process.wait()

    def start_apiserver(self) -> None:
        """Returns once it serves. After `stop`, it comes back on the same port with the same data."""
        key = self.certificate.with_suffix(".key")
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={_ETCD_CLIENTS}",
            f"--cert-dir={self.folder}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--anonymous-auth=false",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={self.url}",
            *self._apiserver_flags,
        )
        deadline = time.monotonic() + _START_SECONDS
        while not (self._serves("/readyz") and self._serves("/api/v1/namespaces/default")):
            for program, process in self.processes.items():
                if process.poll() is not None:
                    raise self._failure(program, f"exited with status {process.returncode}")
            if time.monotonic() > deadline:
                raise self._failure("kube-apiserver", f"was not ready after {_START_SECONDS} s")
            time.sleep(0.1)

    def _start_etcd(self) -> None:
        self._spawn(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={_ETCD_CLIENTS}",
            f"--advertise-client-urls={_ETCD_CLIENTS}",
            f"--listen-peer-urls={_ETCD_PEERS}",
            f"--initial-advertise-peer-urls={_ETCD_PEERS}",
            f"--initial-cluster=default={_ETCD_PEERS}",
            "--unsafe-no-fsync",
        )

    def _write_credentials(self) -> None:
        lines = []
        for user, token in self.tokens.items():
            lines.append(f"{token},{user},{user}" + (",system:masters\n" if user == ADMIN else "\n"))
            cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
            config = {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "kubeallot",
                "clusters": [{"name": "kubeallot", "cluster": cluster}],
                "users": [{"name": user, "user": {"token": token}}],
                "contexts": [{"name": "kubeallot", "context": {"cluster": "kubeallot", "user": user}}],
            }
            # A file that this makes is the user's alone from its first byte.
            replace_file(self.kubeconfig(user), json.dumps(config, indent=2).encode())
        replace_file(self.folder / "tokens.csv", "".join(lines).encode())

    def _spawn(self, program: str, *flags: str) -> None:
        with open(self.folder / f"{program}.log", "ab") as log:
            # Its own session keeps Ctrl-C from reaching the program before we have finished with it.
            self.processes[program] = subprocess.Popen(
                [Path(shutil.which(program) or program).absolute(), *flags],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=end_with_parent if sys.platform == "linux" else None,
            )

    def _serves(self, path: str) -> bool:
        try:
            connection = self.connect()
            try:
                connection.request("GET", path, headers={"Authorization": f"Bearer {self.tokens[ADMIN]}"})
                return connection.getresponse().status == 200
            finally:
                connection.close()
        except (OSError, http.client.HTTPException):
            return False

    def _failure(self, program: str, what: str) -> ControlPlaneError:
        log = (self.folder / f"{program}.log").read_text(errors="replace").splitlines()
        return ControlPlaneError("\n".join([f"{program} {what}. Its log ends:", *log[-5:]]))


def end_with_parent() -> None:
    """Leaves no program behind after `kill -9`."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
