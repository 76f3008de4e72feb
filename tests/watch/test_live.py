"""`kubeallot watch` as a user runs it, with the manifests of deploy/, on a real API server and scheduler.

The nodes are a fleet's, which shares the engine. So these tests show that the parts are wired together, and
only tests/lab/test_watch.py shows that the predictions are right.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from kubeallot.watch.sources import WATCHED
from tests.command_line import kubeallot
from tests.fleet.proxy import EXPIRED, FaultyProxy
from tests.fleet.running import SMALL, FleetProcess, Pods, container
from tests.real_cluster import eventually

DEPLOY = Path(__file__).parents[2] / "deploy"


class WatchProcess(FleetProcess):
    def __init__(self, folder, *flags):
        self.file, self.flags, self.process = folder / "watch", flags, None

    def start(self):
        with open(self.file.with_suffix(".err"), "w") as log, open(self.file.with_suffix(".out"), "w") as out:
            command = [sys.executable, "-m", "kubeallot", "watch", *map(str, self.flags)]
            self.process = subprocess.Popen(command, stdout=out, stderr=log)
        eventually(lambda: "\nWatching " in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    def predictions(self, kind, outcome):
        return self.metric("kubeallot_predictions_total", kind=kind, outcome=outcome)

    def wait_for_line(self, event, name):
        def lines():
            return [each for each in map(json.loads, self.output.splitlines()) if each["pod"] == name]

        return eventually(lambda: [each for each in lines() if each["event"] == event])[-1]


@pytest.fixture(scope="module")
def plane(start_cluster, tmp_path_factory):
    cluster = start_cluster(scheduler=True, users=["nobody"])
    cluster.kubectl("apply", "-k", DEPLOY, "--warnings-as-errors")
    groups = [{"name": "node", "machine": SMALL, "taints": []}]
    with FleetProcess(
        tmp_path_factory.mktemp("fleet"), groups, "--kubeconfig", cluster.kubeconfig()
    ) as fleet:
        fleet.start()
        yield cluster


def token_of(plane):
    return plane.kubectl("create", "token", "kubeallot-watch", "-n", "kubeallot").strip()


def account_kubeconfig(plane, folder):
    (folder / "token").write_text(token_of(plane))
    config = json.loads(plane.kubeconfig().read_text())
    config["users"][0]["user"] = {"tokenFile": "token"}
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


def test_the_role_allows_reading_what_is_watched_and_nothing_else(plane):
    rules = json.loads(plane.kubectl("get", "clusterrole", "kubeallot-watch", "-o", "json"))["rules"]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"list", "watch"}
    allowed = {(group, name) for rule in rules for group in rule["apiGroups"] for name in rule["resources"]}
    assert allowed == {(kind.group, kind.plural) for kind in WATCHED}


def test_the_deployment_s_pod_passes_the_restricted_policy_and_its_flags_exist(plane):
    found = plane.kubectl("get", "deploy,service", "kubeallot-watch", "-n", "kubeallot", "-o", "json")
    deployment, service = json.loads(found)["items"]
    template = deployment["spec"]["template"]
    pod = template | {"metadata": template["metadata"] | {"name": "probe"}}
    plane.request("POST", "/api/v1/namespaces/kubeallot/pods?dryRun=All", pod)
    (own,) = template["spec"]["containers"]
    assert (
        own["securityContext"]["readOnlyRootFilesystem"]
        and template["spec"]["securityContext"]["runAsNonRoot"]
    )
    assert service["spec"]["selector"].items() <= template["metadata"]["labels"].items()
    assert service["spec"]["ports"][0]["targetPort"] == own["ports"][0]["name"]
    assert f"--listen=0.0.0.0:{own['ports'][0]['containerPort']}" in own["args"]
    assert kubeallot(*own["args"], "--help").status == 0


def test_a_user_who_cannot_list_nodes_is_told_of_the_role(plane):
    command = [sys.executable, "-m", "kubeallot", "watch", "--kubeconfig", plane.kubeconfig("nobody")]
    run = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert run.returncode == 2 and "deploy/rbac.yaml" in run.stderr


def test_it_checks_and_reports_with_the_role_of_the_deployment(plane, tmp_path):
    pods, saved = Pods(plane), tmp_path / "differences"
    flags = "--kubeconfig", account_kubeconfig(plane, tmp_path), "--save-differences", saved
    with WatchProcess(tmp_path, *flags).start() as watch:
        assert watch.url.startswith("http://127.0.0.1:") and watch.get("/healthz") == (200, "ok")
        for name in "ab":
            pods.run(name, "")
        pods.resize("a", requests={"cpu": "3500m"})
        assert watch.wait_for_line("appeared", "a")["cause"] == "ResizeDeferred"
        assert watch.metric("kubeallot_open_resizes", state="Deferred") == 1
        # Nothing in the API's own fields tells that the runtime will fail.
        pods.annotate("b", {"resize-error": "runtime is busy"})
        pods.resize("b", requests={"cpu": "900m"})
        eventually(lambda: watch.predictions("resize", "differed") == 1)
        assert "Reported:  Stuck" in (saved / "01-resize/README.txt").read_text()
        assert [watch.predictions(kind, "agreed") for kind in ("scheduling", "admission", "resize")] == [
            2,
            2,
            1,
        ]
        for name in "ab":
            pods.delete(name, force=True)
        watch.wait_for_line("cleared", "a")
        assert "does not allow" not in watch.log
        assert watch.stop() == 0


def test_it_survives_expired_versions_and_throttling(plane, tmp_path):
    pods = Pods(plane)
    pods.create("gone", "", container("9"))
    with (
        FaultyProxy(plane, tmp_path) as proxy,
        WatchProcess(tmp_path, "--kubeconfig", proxy.kubeconfig) as watch,
    ):
        watch.start().wait_for_line("appeared", "gone")
        proxy.inject("GET", r"/pods\?.*watch=1", EXPIRED)
        throttling = proxy.inject("GET", r"/pods\?limit=500", 429, times=1000, retry_after=1)
        proxy.drop_watches()
        eventually(lambda: throttling.struck)
        assert watch.get("/healthz")[0] == 503 and watch.metric("kubeallot_watch_stale") == 1
        pods.delete("gone")
        throttling.end()
        watch.wait_for_line("cleared", "gone")
        assert watch.get("/healthz")[0] == 200
        assert {method for _, method, _ in proxy.passed} == {"GET"}


def test_it_survives_a_restart_of_the_api_server_and_a_revoked_token(plane, tmp_path):
    with WatchProcess(tmp_path, "--kubeconfig", account_kubeconfig(plane, tmp_path)).start() as watch:
        # A token dies with its account.
        plane.kubectl("delete", "serviceaccount", "kubeallot-watch", "-n", "kubeallot")
        plane.kubectl("create", "serviceaccount", "kubeallot-watch", "-n", "kubeallot")
        plane.stop("kube-apiserver")
        eventually(lambda: watch.get("/healthz")[0] == 503)
        plane.start_apiserver()
        eventually(lambda: watch.metric("kubeallot_watch_api_requests_total", code="401"))
        (tmp_path / "token").write_text(token_of(plane))
        Pods(plane).create("late", "", schedulingGates=[{"name": "example.com/hold"}])
        assert watch.wait_for_line("appeared", "late")["cause"] == "SchedulingGates"
        assert watch.get("/healthz")[0] == 200
