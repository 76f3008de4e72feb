"""Running kubectl: its failures, and the calls that change a pod."""

import contextlib
import json
import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kubeallot.api.errors import InputError
from kubeallot.client.kubectl import Kubectl, KubectlError, ServerError
from tests.inputs.objects import pod, write
from tests.inputs.shop import documented_rules, grant
from tests.real_cluster import eventually


def kubeconfig_for(folder, port):
    config = {
        "current-context": "mine",
        "clusters": [{"name": "mine", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "contexts": [{"name": "mine", "context": {"cluster": "mine"}}],
    }
    return write(folder / "config", config)


def test_kubectl_is_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(KubectlError, match=r"kubectl is not on PATH .*-f"):
        Kubectl().get("/version")


@pytest.mark.parametrize(("version", "path"), [("v1.33.5", "/k8s/a/version"), ("v1.34.0", "/version")])
def test_makes_up_for_a_kubectl_that_drops_the_servers_path(monkeypatch, tmp_path, version, path):
    config = {"contexts": [{}], "clusters": [{"cluster": {"server": "https://127.0.0.1/k8s/a/"}}]}
    script = f"""#!/bin/sh
        case $1 in
            config) echo '{json.dumps(config)}';;
            version) echo '{{"clientVersion": {{"gitVersion": "{version}"}}}}';;
            *) echo "$2";;
        esac"""
    write(tmp_path / "kubectl", script)
    (tmp_path / "kubectl").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert Kubectl().get("/version").decode() == f"--raw={path}\n"


@pytest.mark.usefixtures("shop")
class TestNoAnswer:
    def test_no_context(self, tmp_path):
        with pytest.raises(KubectlError, match=r"no current context .*--context"):
            Kubectl(kubeconfig=write(tmp_path / "config", "kind: Config\napiVersion: v1\n")).get("/version")

    def test_no_kubeconfig(self, tmp_path):
        with pytest.raises(KubectlError, match="missing: no such file"):
            Kubectl(kubeconfig=str(tmp_path / "missing")).get("/version")

    def test_a_context_is_never_a_flag(self, shop):
        with pytest.raises(KubectlError, match="--help"):
            Kubectl("--help", shop.kubeconfig()).get("/version")

    def test_nothing_listens(self, tmp_path):
        with socket.socket() as ours, pytest.raises(KubectlError, match="the cluster cannot be reached"):
            ours.bind(("127.0.0.1", 0))
            Kubectl(kubeconfig=kubeconfig_for(tmp_path, ours.getsockname()[1])).get("/version")

    def test_the_server_is_silent(self, tmp_path):
        with (
            socket.create_server(("127.0.0.1", 0)) as ours,
            pytest.raises(KubectlError, match="no answer in"),
        ):
            Kubectl(kubeconfig=kubeconfig_for(tmp_path, ours.getsockname()[1])).get("/version", seconds=0.3)

    def test_the_login_has_expired(self, shop, tmp_path):
        config = json.loads(shop.cluster.kubeconfig().read_text())
        config["users"][0]["user"]["token"] = "expired"
        with pytest.raises(KubectlError, match="You must be logged in"):
            Kubectl(kubeconfig=write(tmp_path / "config", config)).get("/version")


@pytest.mark.parametrize("name", ["", "..", "a/b", "a%2Fb", "a,b", "a b", "a\0"])
def test_a_name_cannot_lead_elsewhere(name):
    for call in (lambda: Kubectl().get_pod("shop", name), lambda: Kubectl().resize_pod(name, "web", {})):
        with pytest.raises(InputError, match="not a valid name"):
            call()


def cpu_patch(cpu, **metadata):
    containers = [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]
    return {"metadata": metadata, "spec": {"containers": containers}}


def test_resizes_with_the_documented_role(shop):
    cluster = shop.cluster
    grant(cluster, "resizer", documented_rules("kubeallot-apply"), "default")
    kubectl = Kubectl(kubeconfig=str(cluster.kubeconfig("resizer")))
    cluster.request("POST", "/api/v1/namespaces/default/pods", pod("a", "default", node=None))
    try:
        before = kubectl.get_pod("default", "a")
        unchanged = {"resourceVersion": before.metadata.resource_version}
        after = kubectl.resize_pod("default", "a", cpu_patch("1", **unchanged))
        assert str(after.spec.containers[0].resources.requests["cpu"]) == "1"
        assert kubectl.get_pod("default", "a") == after
        assert kubectl.get_pod("default", "--all") is None
        refusals = [
            ("default", "a", cpu_patch("2", **unchanged), "Conflict", "the object has been modified"),
            ("default", "a", cpu_patch("-1"), "Invalid", 'Pod "a" is invalid: spec.containers[0]'),
            ("default", "--all", cpu_patch("2"), "NotFound", 'pods "--all" not found'),
            ("shop", "web-0", cpu_patch("2"), "Forbidden", 'User "resizer" cannot'),
        ]
        for *arguments, reason, words in refusals:
            with pytest.raises(ServerError) as caught:
                kubectl.resize_pod(*arguments)
            assert (caught.value.reason, words in caught.value.problem) == (reason, True)
    finally:
        cluster.request("DELETE", "/api/v1/namespaces/default/pods/a")


class TestOneProxy:
    @pytest.fixture
    def verbs(self, tmp_path, monkeypatch, shop):
        """Put a wrapper script before the real kubectl, and return a function that lists what was run."""
        log = tmp_path / "verbs"
        write(tmp_path / "bin/kubectl", f'#!/bin/sh\necho $2 >> {log}\n{shutil.which("kubectl")} "$@"\n')
        (tmp_path / "bin/kubectl").chmod(0o700)
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
        return lambda: [verb for verb in log.read_text().split() if verb in ("get", "proxy")]

    @pytest.fixture
    def temporary(self, monkeypatch):
        """The folder of temporary files. pytest's own have names too long for a socket."""
        with tempfile.TemporaryDirectory() as name:
            monkeypatch.setattr(tempfile, "tempdir", name)
            monkeypatch.setenv("TMPDIR", name)
            yield Path(name)

    @staticmethod
    def outcomes(kubectl):
        def outcome(path):
            try:
                return kubectl.get(path, labelSelector="app in (web, db)")
            except ServerError as error:
                return error.reason, error.problem

        pods = "/api/v1/namespaces/shop/pods"
        paths = "/version", "/api/v1/secrets", "/apis/down", "/apis/missing/v1", "/api/v1/namespaces/a/pods/b"
        return [*map(outcome, paths), json.loads(outcome(pods))["items"]]

    def test_it_answers_as_a_process_for_each_request_does(self, shop, verbs, monkeypatch):
        down = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "busy", "code": 503}
        monkeypatch.setitem(shop.replaced, "/apis/down", down)
        with Kubectl(kubeconfig=shop.kubeconfig("team")) as kubectl:
            outcomes = self.outcomes(kubectl)
        # The reply for a missing group is no Status, so kubectl is asked to explain it.
        assert verbs() == ["get", "proxy", "get"]
        assert [each[0] for each in outcomes[1:4]] == ["Forbidden", "Unknown", "NotFound"]
        assert outcomes == self.outcomes(Kubectl(kubeconfig=shop.kubeconfig("team")))

    def test_requests_go_one_by_one_where_it_cannot_listen(self, shop, verbs, tmp_path, monkeypatch):
        (too_long := tmp_path / ("x" * 120)).mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(too_long))
        with Kubectl(kubeconfig=shop.kubeconfig()) as kubectl:
            assert kubectl.get("/version") == kubectl.get("/version") == kubectl.get("/version")
        assert (verbs(), list(too_long.iterdir())) == (["get", "proxy", "get", "get"], [])

    def test_it_is_private_and_only_reads(self, shop, temporary):
        with Kubectl(kubeconfig=shop.kubeconfig()) as kubectl, socket.socket(socket.AF_UNIX) as link:
            assert kubectl.get("/version") == kubectl.get("/version")
            (address,) = temporary.glob("*/socket")
            assert stat.S_IMODE(address.parent.stat().st_mode) == 0o700
            link.connect(str(address))
            link.sendall(b"DELETE /api/v1/nodes/none HTTP/1.0\r\nHost: localhost\r\n\r\n")
            assert link.recv(100).split()[1] == b"403"
        assert list(temporary.iterdir()) == []

    def test_a_request_ends_when_its_time_is_up_or_the_block_is_left(self, shop):
        endless = {"watch": "1", "timeoutSeconds": "30", "labelSelector": "none"}
        with ThreadPoolExecutor() as threads:
            with Kubectl(kubeconfig=shop.kubeconfig()) as kubectl:
                kubectl.get("/version")
                with pytest.raises(KubectlError, match=r"no answer in 0\.3 s"):
                    kubectl.get("/api/v1/pods", seconds=0.3, **endless)
                waiting = threads.submit(kubectl.get, "/api/v1/nodes", **endless)
                eventually(lambda: any("/nodes?watch" in path for path in shop.asked))
            assert "cancelled" in str(waiting.exception())

    def test_it_ends_with_a_process_that_is_killed(self, shop, verbs, temporary):
        code = f"""if True:
            from kubeallot.client.kubectl import Kubectl
            with Kubectl(kubeconfig={shop.kubeconfig()!r}) as kubectl:
                print(kubectl.get("/version") == kubectl.get("/version"), flush=True)
                input()"""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with (
            subprocess.Popen([sys.executable, "-c", code], **pipes) as process,
            socket.socket(socket.AF_UNIX) as link,
        ):
            assert process.stdout.readline() == b"True\n"
            link.connect(str(*temporary.glob("*/socket")))
            process.kill()
            link.settimeout(60)
            with contextlib.suppress(ConnectionResetError):
                assert link.recv(1) == b""
        assert list(temporary.iterdir()) == []
