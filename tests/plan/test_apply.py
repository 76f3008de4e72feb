"""`plan --apply` and `--script` on a real API server and quota controller, with a fleet as the nodes."""

import io
import itertools
import subprocess

import pytest

from kubeallot.apply.step_runner import StepRunner
from tests.command_line import kubeallot
from tests.fleet.running import FleetProcess, Pods, container
from tests.inputs.shop import an, apply, custom_resource
from tests.real_cluster import eventually

GROUP = {
    "name": "node",
    "count": 12,
    "version": "1.34",
    "machine": {"cpus": 4, "memory": "4Gi"},
    "kubelet": {"evictionHard": {"memory.available": "0%"}},
}
SWAP = "pod,cpu,memory\na,1,3Gi\nb,3,1Gi\n"
BEFORE = {"a": ("3", "1Gi"), "b": ("1", "3Gi")}
SWAPPED = {"a": ("1", "3Gi"), "b": ("3", "1Gi")}
_nodes = (f"node-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def plane(start_cluster, tmp_path_factory):
    plane = start_cluster(controller_manager=True)
    with FleetProcess(tmp_path_factory.mktemp("fleet"), [GROUP], "--kubeconfig", plane.kubeconfig()) as fleet:
        fleet.start()
        yield plane


@pytest.fixture(autouse=True)
def _undo_files_go_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pods(plane):
    pods = Pods(plane)
    eventually(lambda: plane.request("GET", f"/api/v1/namespaces/{pods.namespace}/serviceaccounts/default"))
    return pods


@pytest.fixture
def run(plane, pods, tmp_path):
    def plan(table, *flags):
        (tmp_path / "sizes.csv").write_text(table)
        cluster = "--kubeconfig", plane.kubeconfig(), "-n", pods.namespace
        return kubeallot("plan", tmp_path / "sizes.csv", *cluster, "-o", "json", *flags)

    return plan


def start_pair(pods, *, apart=False):
    node = next(_nodes)
    for name, size in BEFORE.items():
        pods.run(name, next(_nodes) if apart and name == "b" else node, container(*size))


def in_force(pods):
    shown = {
        each["metadata"]["name"]: each["status"]["containerStatuses"][0]["resources"] for each in pods.all()
    }
    return {name: (each["requests"]["cpu"], each["requests"]["memory"]) for name, each in shown.items()}


def endings(run):
    return [each["ending"] for each in run.json["applied"]]


def before_sending(monkeypatch, number, action):
    send = StepRunner.send

    def send_after_action(self, step, applied):
        if step.number == number:
            action()
        send(self, step, applied)

    monkeypatch.setattr(StepRunner, "send", send_after_action)


def test_nothing_is_sent_without_consent_and_then_only_what_completes(pods, run, monkeypatch):
    start_pair(pods)
    policy = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    pods.run("c", other := next(_nodes), container(resizePolicy=policy))
    pods.run("d", other)
    table = SWAP + "c,,1G\nd,4,\n"
    for reply, status in (("", 2), ("n\n", 1)):
        monkeypatch.setattr("sys.stdin", io.StringIO(reply))
        assert run(table, "--apply").status == status
    assert {each["metadata"]["generation"] for each in pods.all()} == {1}
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    applied = run(table, "--apply")
    assert (applied.status, endings(applied)) == (1, ["Done"] * 4)
    assert "the next rollout undoes it" in applied.err and "step 4/4" in applied.err
    assert in_force(pods).items() > SWAPPED.items() and pods.get("d")["metadata"]["generation"] == 1
    assert not [each for each in pods.events() if each["reason"] == "ResizeDeferred"]


def test_a_second_run_carries_on_after_an_interruption(pods, run, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    start_pair(pods)
    with monkeypatch.context() as patch:
        before_sending(patch, 2, interrupt)
        first = run(SWAP, "--apply", "--yes")
    assert (first.status, endings(first)) == (130, ["Done", "NotSent", "NotSent"])
    second, third = (run(SWAP, "--apply", "--yes") for _ in range(2))
    assert (second.status, endings(second), in_force(pods)) == (0, ["Done", "Done"], SWAPPED)
    assert (third.status, third.json["summary"]["verdicts"], endings(third)) == (0, {"Unchanged": 2}, [])


def test_a_pod_that_changed_is_skipped_with_the_steps_that_need_it(pods, run, monkeypatch):
    start_pair(pods)
    before_sending(monkeypatch, 1, lambda: pods.resize("b", requests={"cpu": "900m"}))
    applied = run(SWAP, "--apply", "--yes")
    assert applied.status == 1
    assert [(each["ending"], each["detail"]) for each in applied.json["applied"]] == [
        ("Skipped", "the pod has changed or gone since it was read"),
        *[("Skipped", "it needs step 1, which did not complete")] * 2,
    ]
    assert [each["metadata"]["generation"] for each in pods.all()] == [1, 2]


def test_an_outcome_that_differs_is_reported(pods, run, monkeypatch):
    pods.run("a", node := next(_nodes))
    before_sending(monkeypatch, 1, lambda: pods.run("newcomer", node, container("3")))
    applied = run("pod,cpu\na,2\n", "--apply", "--yes", "--timeout", "5")
    (step,) = applied.json["applied"]
    assert (applied.status, step["ending"], step["verdict"]) == (1, "Different", "Deferred")
    assert "Deferred, not Accepted: Node didn't have enough resource: cpu" in applied.err


@pytest.mark.parametrize("how", ["--apply", "--script"])
def test_a_swap_of_quota_across_nodes(plane, pods, run, how):
    start_pair(pods, apart=True)
    full, path = {"cpu": "4", "memory": "4Gi"}, f"/api/v1/namespaces/{pods.namespace}/resourcequotas"
    plane.request("POST", path, {"metadata": {"name": "team"}, "spec": {"hard": full}})
    eventually(lambda: plane.request("GET", f"{path}/team")["status"]["used"] == full)
    planned = run(SWAP, how, "--yes")
    assert planned.status == 0, planned.err
    if how == "--script":
        assert in_force(pods) == BEFORE
        subprocess.run(["sh", "-c", planned.json["script"]], check=True)
    assert in_force(pods) == SWAPPED


def test_the_vpas_of_a_live_cluster(plane, pods):
    missing = kubeallot("plan", "--vpa", "--kubeconfig", plane.kubeconfig())
    assert missing.status == 2 and "VerticalPodAutoscaler" in missing.err, missing.err
    kind, group = "VerticalPodAutoscaler", "autoscaling.k8s.io"
    apply(plane, custom_resource(kind, group, "v1", "verticalpodautoscalers"))
    plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    labels, node = {"app": "web"}, next(_nodes)
    template = {
        "metadata": {"labels": labels},
        "spec": {"nodeName": node, "containers": [container(guaranteed=True)]},
    }
    web = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    spec = {
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "updatePolicy": {"updateMode": "InPlaceOrRecreate"},
    }
    advice = {"containerRecommendations": [{"containerName": "app", "target": {"cpu": "2"}}]}
    apply(
        plane,
        an("Deployment", "apps/v1", "web", pods.namespace, spec=web),
        an(kind, f"{group}/v1", "web", pods.namespace, spec=spec, status={"recommendation": advice}),
    )
    eventually(lambda: [each["status"]["phase"] for each in pods.all()] == ["Running"] * 2)
    # The neighbour is in another namespace, and leaves room for one replica to grow.
    others = Pods(plane)
    eventually(lambda: others.run("neighbour", node))
    for scope in ((), ("-n", pods.namespace)):
        planned = kubeallot("plan", "--vpa", "--kubeconfig", plane.kubeconfig(), *scope, "-o", "json")
        summary = planned.json["summary"]
        assert (summary["verdicts"], summary["vpaEvictions"]) == ({"Accepted": 1, "Deferred": 1}, 1)
    applied = kubeallot("plan", "--vpa", "--kubeconfig", plane.kubeconfig(), "--apply", "-y", "-o", "json")
    assert (applied.status, endings(applied)) == (1, ["Done"])
    assert sorted(in_force(pods).values()) == [("1", "1Gi"), ("2", "1Gi")]
