"""Fixtures that give a test a real kube-apiserver, and keep every test away from the user's cluster."""

import contextlib
import json
import os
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

    def request(self, method, path, body=None, content_type=None, user=ADMIN):
        """The decoded answer, or an ApiError. A PATCH is strategic unless told otherwise."""
        content_type = content_type or (STRATEGIC_PATCH if method == "PATCH" else "application/json")
        headers = {"Authorization": f"Bearer {self.tokens[user]}", "Content-Type": content_type}
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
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
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(AssertionError, ApiError, LookupError):
            if value := check():
                return value
        time.sleep(0.05)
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
