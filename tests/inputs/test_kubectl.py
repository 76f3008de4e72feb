"""Running kubectl: its failures, and the calls that change a pod."""

import json
import socket

import pytest

from kubeallot.api.errors import InputError
from kubeallot.client.kubectl import Kubectl, KubectlError, ServerError
from tests.inputs.objects import pod, write
from tests.inputs.shop import documented_rules, grant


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
