"""Fixtures that give a test a real kube-apiserver, and keep every test away from the user's cluster."""

import contextlib
import json
import os
import select
import subprocess
import time
import uuid

import pytest

from kubeallot.fleet.control_plane import ADMIN, ControlPlane, ControlPlaneError, require_programs

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl")
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class RealCluster(ControlPlane):
    """A control plane with two ways to talk to it. `kubeconfig(user)` is the path to give a client."""

    def __init__(self, *flags, **options):
        super().__init__(*flags, **options)
        self._idle_connections = []

    def stop(self, program):
        while self._idle_connections:
            self._idle_connections.pop().close()
        super().stop(program)

    @contextlib.contextmanager
    def exchange(self, method, path, body, headers):
        """Yield the response. Its connection is used again, since a handshake costs more than a request."""
        connection = self._idle_connection() or self.connect()
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            yield response
            if response.isclosed() and connection.sock:
                self._idle_connections.append(connection)
                connection = None
        finally:
            if connection:
                connection.close()

    def _idle_connection(self):
        with contextlib.suppress(IndexError):
            while True:
                connection = self._idle_connections.pop()
                # An idle connection is readable only if the server has closed it.
                if not select.select([connection.sock], [], [], 0)[0]:
                    return connection
                connection.close()
        return None

    def request(self, method, path, body=None, content_type=None, user=ADMIN):
        """The decoded answer, or an ApiError. A PATCH is strategic unless told otherwise."""
        content_type = content_type or (STRATEGIC_PATCH if method == "PATCH" else "application/json")
        headers = {"Authorization": f"Bearer {self.tokens[user]}", "Content-Type": content_type}
        with self.exchange(method, path, None if body is None else json.dumps(body), headers) as response:
            text = response.read().decode()
        is_json = response.getheader("Content-Type", "").startswith("application/json")
        answer = json.loads(text) if is_json else text
        if response.status >= 400:
            raise ApiError(response.status, answer["message"] if is_json else text)
        return answer

    def kubectl(self, *args, stdin=None, user=ADMIN):
        """Its standard output; a failure fails the test."""
        flags = [f"--kubeconfig={self.kubeconfig(user)}", f"--cache-dir={self.folder / 'kubectl-cache'}"]
        done = subprocess.run(["kubectl", *flags, *args], input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, f"kubectl {' '.join(args)}: {done.stderr}"
        return done.stdout

    def new_namespace(self):
        name = f"test-{uuid.uuid4().hex[:8]}"
        self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return name


def eventually(check, seconds=60):
    """Calls `check` until it gives a true value without a failed assertion, and returns that value."""
    began = time.monotonic()
    while time.monotonic() < began + seconds:
        with contextlib.suppress(AssertionError, ApiError, LookupError):
            if value := check():
                return value
        # The pauses grow, so that a long wait takes little CPU time from what it waits for.
        time.sleep(min(0.02 + (time.monotonic() - began) / 5, 0.25))
    value = check()
    assert value, f"still {value!r} after {seconds} s"
    return value


def need_programs():
    """Skips the test where Kubernetes is not installed; in CI that is a failure."""
    try:
        require_programs(PROGRAMS)
    except ControlPlaneError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture(scope="session", autouse=True)
def _no_users_cluster(tmp_path_factory):
    """With no context at all kubectl tries localhost:8080, so this one names a missing context instead."""
    folder = tmp_path_factory.mktemp("kubeconfig")
    (folder / "config").write_text("apiVersion: v1\nkind: Config\ncurrent-context: none\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(folder / "config"))
        patch.setenv("KUBECACHEDIR", str(folder / "cache"))
        for name in ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def _frugal_programs():
    with pytest.MonkeyPatch.context() as patch:
        # No test needs a public authority, and aiohttp would load them all twice whenever a fleet starts.
        patch.setenv("SSL_CERT_FILE", os.devnull)
        # By default Kubernetes' programs spend much of their time collecting garbage and waking threads.
        patch.setenv("GOGC", "400")
        patch.setenv("GOMAXPROCS", "1")
        yield


@pytest.fixture(scope="session")
def cluster():
    """An API server shared by the whole run, without scheduler or controllers. Remove the nodes you add."""
    need_programs()
    with RealCluster() as shared:
        yield shared


@pytest.fixture(scope="module")
def start_cluster():
    """Starts private clusters, which stop with the test module. Takes ControlPlane's arguments."""
    need_programs()
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(RealCluster(*flags, **options))
