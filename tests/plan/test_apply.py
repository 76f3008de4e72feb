"""`plan --apply` and `--script` on a real API server and quota controller, with a fleet as the nodes."""

import io
import itertools
import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from kubeallot.apply.step_runner import StepRunner
from tests.command_line import kubeallot
from tests.fleet.running import FleetProcess, Pods, condition, container
from tests.inputs.shop import an, apply, custom_resource
from tests.real_cluster import eventually

GROUP = {
    "name": "node",
    "count": 24,
    "version": "1.34",
    "machine": {"cpus": 4, "memory": "4Gi"},
    "kubelet": {"evictionHard": {"memory.available": "0%"}},
}
NO_QUOTA = GROUP | {"name": "loose", "count": 1, "kubelet": {"cpuCFSQuota": False}}
SWAP = "pod,cpu,memory\na,1,3Gi\nb,3,1Gi\n"
BEFORE = {"a": ("3", "1Gi"), "b": ("1", "3Gi")}
SWAPPED = {"a": ("1", "3Gi"), "b": ("3", "1Gi")}
_nodes = (f"node-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def plane(start_cluster, tmp_path_factory):
    plane = start_cluster(controller_manager=True, scheduler=True)
    with FleetProcess(
        tmp_path_factory.mktemp("fleet"), [GROUP, NO_QUOTA], "--kubeconfig", plane.kubeconfig()
    ) as fleet:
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
    applied = run("pod,cpu\na,2\n", "--apply", "--yes", "--timeout", "2")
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
    # The neighbour is in another namespace, and leaves enough for one replica to grow.
    others = Pods(plane)
    eventually(lambda: others.run("neighbour", node))
    for scope in ((), ("-n", pods.namespace)):
        planned = kubeallot("plan", "--vpa", "--kubeconfig", plane.kubeconfig(), *scope, "-o", "json")
        summary = planned.json["summary"]
        assert (summary["verdicts"], summary["vpaEvictions"]) == ({"Accepted": 1, "Deferred": 1}, 1)
    applied = kubeallot("plan", "--vpa", "--kubeconfig", plane.kubeconfig(), "--apply", "-y", "-o", "json")
    assert (applied.status, endings(applied)) == (1, ["Done"])
    assert sorted(in_force(pods).values()) == [("1", "1Gi"), ("2", "1Gi")]


def test_a_node_without_cfs_quota_never_shows_the_new_cpu_limit(pods, run):
    pods.run("a", "loose-0", container(guaranteed=True))
    applied = run("pod,cpu\na,2\n", "--apply", "--yes", "--timeout", "20")
    assert (applied.status, endings(applied)) == (0, ["Done"])
    assert pods.get("a")["status"]["containerStatuses"][0]["resources"]["limits"]["cpu"] == "1"


def test_undoing_is_another_plan(plane, pods, run):
    start_pair(pods)
    policy = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    side = container("100m", "100Mi", name="side", guaranteed=True, restartPolicy="Always")
    pods.run("c", next(_nodes), container(guaranteed=True, resizePolicy=policy), initContainers=[side])

    def sizes():
        statuses = (each["status"] for each in pods.all())
        return [
            [one["resources"] for one in each["containerStatuses"] + each.get("initContainerStatuses", [])]
            for each in statuses
        ]

    before = sizes()
    applied = run(
        "pod,container,cpu,memory\na,,1,3Gi\nb,,3,1Gi\nc,app,,2Gi\nc,side,200m,\n", "--apply", "--yes"
    )
    assert applied.status == 0 and all(old != new for old, new in zip(before, sizes(), strict=True))
    undone = kubeallot("plan", applied.json["undoFile"], "--kubeconfig", plane.kubeconfig(), "--apply", "-y")
    assert (undone.status, sizes()) == (0, before), undone.out
    refused = run(SWAP, "--apply", "--yes", "--undo-file", applied.json["undoFile"])
    assert (refused.status, set(endings(refused)), sizes()) == (2, {"NotSent"}, before)


def test_it_stops_early_when_steps_end_otherwise_than_predicted(pods, run):
    node = next(_nodes)
    for name in "abcdef":
        pods.create(name, node, container("100m", "100Mi"), annotations={"resize-error": "runtime is busy"})
    eventually(lambda: [each["status"]["phase"] for each in pods.all()] == ["Running"] * 6)
    table = "pod,cpu\n" + "".join(f"{name},200m\n" for name in "abcdef")
    applied = run(table, "--apply", "--yes", "--timeout", "1", "--parallel", "2", "--stop-after", "1")
    assert (applied.status, endings(applied)) == (1, ["Different"] * 2 + ["NotSent"] * 4)
    assert "Stopped early" in applied.err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_the_undo_file_and_sigterm_also_the_result(plane, pods, tmp_path, number):
    node = next(_nodes)
    for name in "ab":
        pods.run(name, node, annotations={"resize-delay": "60s"})
    (tmp_path / "sizes.csv").write_text("pod,cpu\na,500m\nb,500m\n")
    flags = "--kubeconfig", plane.kubeconfig(), "-n", pods.namespace, "--apply", "-y", "-o", "json"
    command = [sys.executable, "-m", "kubeallot", "plan", "sizes.csv", "--undo-file", "undo.json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            # Both are under way at once, although neither can end for a minute.
            eventually(lambda: [each["metadata"]["generation"] for each in pods.all()] == [2, 2], 40)
        finally:
            process.send_signal(number)
        out = process.stdout.read()
    saved = json.loads((tmp_path / "undo.json").read_text())["items"]
    assert [each["spec"]["containers"][0]["resources"]["requests"]["cpu"] for each in saved] == ["1", "1"]
    if number == signal.SIGTERM:
        assert (process.returncode, [each["ending"] for each in json.loads(out)["applied"]]) == (
            143,
            ["Sent"] * 2,
        )


def test_growth_keeps_its_capacity_from_the_real_scheduler(pods, run):
    node = next(_nodes)
    pods.run("a", node, container("3"))
    pods.run("b", node, container("1"))
    for name, cpu in (("large", "2"), ("small", "500m")):
        pods.create(
            name,
            "",
            container(cpu, "100Mi"),
            nodeSelector={"kubernetes.io/hostname": node},
            tolerations=[{"operator": "Exists"}],
        )
        pods.with_condition(name, "PodScheduled", "Unschedulable")
    applied = run("pod,cpu\na,1\nb,2\n", "--apply", "--yes")
    assert (applied.status, endings(applied)) == (0, ["Done", "Done"])
    assert {each["pod"]: each["node"] for each in applied.json["pendingPods"]} == {"large": "", "small": node}
    pods.in_phase("small", "Running")
    assert pods.get("large")["status"]["phase"] == "Pending"
    pods.delete("large")


def test_the_real_scheduler_preempts_the_pod_that_the_plan_names(plane, pods, run):
    node = next(_nodes)
    for name, value in (("guarded", 9), ("urgent", 5)):
        body = {"metadata": {"name": name}, "value": value}
        plane.request("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", body)
    pods.run("high", node, container("3"), priorityClassName="guarded")
    pods.run("low", node, container("1"), terminationGracePeriodSeconds=1)
    place = {"nodeSelector": {"kubernetes.io/hostname": node}, "tolerations": [{"operator": "Exists"}]}
    pods.create("urgent", "", container("2", "100Mi"), priorityClassName="urgent", **place)
    pods.with_condition("urgent", "PodScheduled", "Unschedulable")
    applied = run("pod,cpu\nhigh,2\n", "--apply", "--yes")
    (told,) = (each for each in applied.json["pendingPods"] if each["pod"] == "urgent")
    assert (applied.status, told["node"], told["preempts"]) == (0, node, [f"{pods.namespace}/low"])
    pods.in_phase("urgent", "Running")
    assert [each["metadata"]["name"] for each in pods.all()] == ["high", "urgent"]


def start_quorum(plane, pods, budget, **spec):
    labels, policy = {"app": "db"}, [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    template = {
        "metadata": {"labels": labels, "annotations": {"kubeallot.dev/ready-after": "1s"}},
        "spec": {"nodeName": next(_nodes), "containers": [container("100m", "100Mi", resizePolicy=policy)]},
    }
    selector = {"selector": {"matchLabels": labels}}
    members = {"replicas": 3, "podManagementPolicy": "Parallel", "template": template, **selector, **spec}
    apply(
        plane,
        an("StatefulSet", "apps/v1", "db", pods.namespace, spec=members),
        an("PodDisruptionBudget", "policy/v1", "db", pods.namespace, spec=selector | budget),
    )
    eventually(lambda: budget_of(plane, pods)["currentHealthy"] == 3)


def budget_of(plane, pods):
    return plane.request("GET", f"/apis/policy/v1/namespaces/{pods.namespace}/poddisruptionbudgets/db")[
        "status"
    ]


@contextmanager
def watching_readiness(plane, pods):
    """Yield a list that gets the number of unready pods after every change, as a watch reports them."""
    unready, counts = set(), []
    command = [
        "kubectl",
        "--kubeconfig",
        plane.kubeconfig(),
        "get",
        "--raw",
        f"{pods.path}?watch=1&resourceVersion=0",
    ]

    def follow(lines):
        for line in lines:
            pod = json.loads(line)["object"]
            (unready.discard if condition(pod, "Ready")["status"] == "True" else unready.add)(
                pod["metadata"]["name"]
            )
            counts.append(len(unready))

    with subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
        follower = threading.Thread(target=follow, args=(watch.stdout,))
        follower.start()
        try:
            eventually(lambda: len(counts) >= 3, 15)
            yield counts
        finally:
            watch.terminate()
            follower.join()


@pytest.mark.parametrize("how", ["--apply", "--script"])
def test_no_more_members_of_a_quorum_are_unready_than_its_budget_allows(plane, pods, run, how):
    start_quorum(plane, pods, {"maxUnavailable": 1}, minReadySeconds=1)
    with watching_readiness(plane, pods) as unready:
        planned = run("name,memory\nsts/db,200Mi\n", how, "--yes")
        assert planned.status == 0, planned.err
        if how == "--script":
            subprocess.run(["sh", "-c", planned.json["script"]], check=True)
    assert [step["readySeconds"] for step in planned.json["steps"]] == [1] * 3
    assert [each["status"]["containerStatuses"][0]["restartCount"] for each in pods.all()] == [1] * 3
    assert max(unready) == 1 and unready[-1] == 0


def test_a_budget_holds_restarts_back_also_if_it_closes_after_the_plan(plane, pods, run, monkeypatch):
    def close_budget():
        plane.kubectl("patch", "pdb/db", "-n", pods.namespace, "-p", '{"spec":{"minAvailable":3}}')
        eventually(lambda: budget_of(plane, pods)["disruptionsAllowed"] == 0)

    start_quorum(plane, pods, {"minAvailable": 2})
    before_sending(monkeypatch, 1, close_budget)
    late = run("name,memory\nsts/db,200Mi\n", "--apply", "--yes", "--timeout", "1")
    assert (late.status, endings(late)) == (1, ["Skipped"] * 3) and "now allows no disruption" in late.err
    known = run("name,memory\nsts/db,200Mi\n", "--apply", "--yes")
    assert (known.status, [step["send"] for step in known.json["steps"]]) == (1, [False] * 3)
    assert {each["metadata"]["generation"] for each in pods.all()} == {1}


def test_emitted_sizes_survive_kubectl_apply_and_a_restart_of_the_rollout(plane, pods, run, tmp_path):
    labels = {"app": "web"}
    template = {
        "metadata": {"labels": labels},
        "spec": {"nodeName": next(_nodes), "containers": [container("500m", "100Mi")]},
    }
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    (tmp_path / "web.json").write_text(
        json.dumps({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    )

    def deploy(*components):
        overlay = {"namespace": pods.namespace, "resources": ["web.json"], "components": components}
        (tmp_path / "kustomization.yaml").write_text(json.dumps(overlay))
        plane.kubectl("apply", "-k", str(tmp_path))

    def replaced(old):
        def attempt():
            now = in_force(pods)
            assert len(now) == 2 and not now.keys() & old.keys()
            return now

        plane.kubectl("rollout", "status", "deploy/web", "-n", pods.namespace)
        return eventually(attempt, 20)

    deploy()
    first = replaced({})
    assert run("name,cpu\ndeploy/web,750m\n", "--apply", "--yes", "--emit", tmp_path / "sizes").status == 0
    deploy("sizes")
    second = replaced(first)
    plane.kubectl("rollout", "restart", "deploy/web", "-n", pods.namespace)
    assert [*second.values(), *replaced(second).values()] == [("750m", "100Mi")] * 4
