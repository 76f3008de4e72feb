"""Manifests and targets, the scheduler's filters, replicas, and the API server's part."""

import json

import pytest

import kubeallot as library
from tests.command_line import kubeallot
from tests.questions.fit.snapshots import burstable, owned, pod, remedy, said, workload
from tests.real_cluster import ApiError

FAILED = {"status": {"phase": "Failed", "reason": "TopologyAffinityError"}}


def by_node(run, field="verdict"):
    return {each["node"]: each[field] for each in run.json["results"]}


def quota(hard, used):
    status = {"hard": hard, "used": used}
    return {"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": hard}, "status": status}


def replica(name, cpu, **spec):
    return owned(pod(name, cpu, **spec), "StatefulSet", "web")


def test_the_schedulers_filters_come_first_unless_the_pod_is_bound(folder):
    folder.node("cordoned", unschedulable=True, labels={"disk": "ssd"}).node("other")
    folder.node("tainted", taints=[{"key": "gpu", "effect": "NoSchedule"}], labels={"disk": "ssd"})
    picky = pod("new", nodeSelector={"disk": "ssd"})
    run = folder.fit(picky)
    assert (run.status, set(by_node(run, "reason").values())) == (1, {"Unschedulable"})
    assert by_node(run, "explanation")["tainted"] == "The pod does not tolerate the taint gpu:NoSchedule."
    assert not any(by_node(run, "flagged").values())
    assert folder.fit(picky, "--node", "cordoned").status == 0
    assert folder.fit(picky, "--node", "tainted").status == 0
    assert folder.fit(picky, "--node", "other").result["reason"] == "NodeAffinity"


def test_one_node_that_admits_is_a_yes(folder):
    folder.node("full", pods=[pod("a", 4), pod("b", 4)], labels={"pool": "old"}).node("idle")
    run = folder.fit(pod("new", 6))
    assert (run.status, by_node(run)) == (0, {"full": "Rejected", "idle": "Admitted"})
    assert (run.json["summaries"][0]["admitting"], run.json["summaries"][0]["flagged"]) == (1, 1)
    assert by_node(folder.fit(pod("new", 6), "-l", "pool=old")) == {"full": "Rejected"}
    assert by_node(folder.fit(pod("new", 6, nodeName="full"))) == {"full": "Rejected"}


def test_filters_that_are_not_modelled_are_listed(folder):
    spread = pod("new", topologySpreadConstraints=[{"maxSkew": 1}], affinity={"podAntiAffinity": {}})
    assumptions = said(folder.node().fit(spread).result, "assumptions")
    assert "topology spread" in assumptions
    assert "anti-affinity" in assumptions


def test_a_running_pod_does_not_compete_with_itself(folder):
    folder.node(pods=[pod("big", 8), pod("other", 6)]).add(quota({"cpu": "14"}, {"cpu": "14"}))
    result = folder.fit("big").result
    assert result["containers"]["app"]["cpus"] == "4-7,12-15"
    assert "in place of default/big" in said(result, "assumptions")


def test_a_failed_pod_is_tried_as_a_new_one_on_every_node(folder):
    folder.node("n1", pods=[pod("a", 4), pod("b", 4)]).node("n2").add(pod("lost", 6, nodeName="n1") | FAILED)
    assert by_node(folder.fit("pod/lost")) == {"n1": "Rejected", "n2": "Admitted"}


def test_a_pending_pod_is_past_the_api_server(folder):
    folder.node().add(pod("waiting") | {"status": {"phase": "Pending"}}, quota({"cpu": "1"}, {"cpu": "2"}))
    assert folder.fit("waiting").result["verdict"] == "Admitted"


@pytest.mark.parametrize(
    ("wanted", "others", "verdict"),
    [
        (1, [], "Admitted"),
        (2, [], "Rejected"),
        (1, [replica("web-1", 8) | {"status": {"phase": "Pending"}}], "Rejected"),
    ],
)
def test_a_workload_is_asked_about_its_next_pod_if_it_lacks_one(folder, wanted, others, verdict):
    folder.node(pods=[replica("web-0", 8)]).add(
        workload("StatefulSet", pod("web", 8), replicas=wanted), *others
    )
    assert folder.fit("sts/web").result["verdict"] == verdict


def test_a_workload_that_the_dump_lacks_is_known_by_its_pods(folder):
    result = folder.node().add(replica("web-0", 10, nodeName="n1") | FAILED).fit("sts/web").result
    assert (result["kind"], result["pod"], result["reason"]) == (
        "StatefulSet",
        "web",
        "TopologyAffinityError",
    )


def test_a_daemon_set_tolerates_a_cordon_and_runs_once_on_a_node(folder):
    folder.node("n1", unschedulable=True).node("n2")
    run = folder.fit(workload("DaemonSet", pod("agent")), "--replicas", 5)
    assert by_node(run, "replicas") == {"n1": 1, "n2": 1}


def test_each_workload_of_a_manifest_gets_its_answer(folder):
    job = {"spec": {"template": {"spec": pod("any", 10, restartPolicy="Never")["spec"]}}}
    cron = {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": "night"},
        "spec": {"jobTemplate": job},
    }
    run = folder.node().fit([workload("Deployment", pod("web")), cron])
    assert [(each["pod"], each["verdict"]) for each in run.json["results"]] == [
        ("web", "Admitted"),
        ("night", "Rejected"),
    ]
    assert run.status == 1


def test_replicas_are_counted_on_each_node_and_in_all(folder):
    folder.node("n1").node("n2", pods=[pod("old", 8)])
    run = folder.fit(pod("new", 5), "--replicas", 4)
    assert (run.status, by_node(run, "replicas")) == (1, {"n1": 2, "n2": 1})
    counts = run.json["summaries"][0]["replicas"]
    assert counts.pop("message").startswith("0/2 nodes are available: 2 Insufficient cpu.")
    assert counts == {"wanted": 4, "running": 0, "admitted": 3, "refused": None, "victims": []}
    assert folder.fit(pod("new", 5), "--replicas", 3).status == 0


def test_a_node_is_flagged_where_the_scheduler_would_send_a_replica_too_many(folder):
    result = folder.node(pods=[pod("old", 1)]).fit(pod("new", 3), "--replicas", 9).result
    assert (result["replicas"], result["flagged"]) == (3, True)
    assert result["nextReplica"]["reason"] == "TopologyAffinityError"
    assert "rejects replica 4" in said(result, "warnings")


def test_running_replicas_count(folder):
    folder.node(pods=[replica("web-0", 4)]).add(workload("StatefulSet", pod("web", 4), replicas=1))
    replicas = folder.fit("sts/web", "--replicas", 5).json["summaries"][0]["replicas"]
    assert (replicas["running"], replicas["admitted"]) == (1, 3)


def test_a_quota_ends_the_replicas(folder):
    folder.node("n1").node("n2").add(quota({"requests.cpu": "8"}, {"requests.cpu": "1"}))
    replicas = folder.fit(pod("new"), "--replicas", 6).json["summaries"][0]["replicas"]
    assert replicas["admitted"] == 3
    assert replicas["refused"]["message"] == (
        'pods "new" is forbidden: exceeded quota: team, requested: requests.cpu=2, used: requests.cpu=7, '
        "limited: requests.cpu=8"
    )


def test_a_quota_refuses_the_pod(folder):
    run = folder.node().add(quota({"cpu": "8"}, {"cpu": "5"})).fit(pod("new", 4))
    assert (run.status, run.result["verdict"], run.result["stoppedBy"]) == (1, "Refused", "apiServer")
    assert "needs 4 of cpu. The quota team allows 8, and 5 is used" in run.result["explanation"]
    assert "3 CPU instead of 4" in remedy(run.result, "size")
    assert "exceeded quota: team" in folder.text(pod("new", 4)).out


@pytest.mark.parametrize("in_manifest", [False, True])
def test_a_limit_range_fills_in_and_bounds(folder, in_manifest):
    limits = [{"type": "Container", "default": {"cpu": "2", "memory": "1Gi"}, "max": {"cpu": "4"}}]
    ranges = [{"kind": "LimitRange", "metadata": {"name": "sizes"}, "spec": {"limits": limits}}]
    folder.node().add(*(() if in_manifest else ranges))
    bare = pod("new", containers=[{"name": "app", "image": "app"}])
    assert folder.fit([bare, *ranges * in_manifest]).result["containers"]["app"]["cpus"] == "1,9"
    assert "LimitRange sizes" in folder.fit([pod("new", 6), *ranges * in_manifest]).result["explanation"]


def test_pressure_is_the_kubelets_to_judge(folder):
    folder.node(status={"conditions": [{"type": "DiskPressure", "status": "True"}]})
    result = folder.fit(burstable("new", 1)).result
    assert result["message"] == "Pod was rejected: The node had condition: [DiskPressure]. "


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nothing"], 'pod "nothing" not found'),
        (["deploy/nothing"], 'Deployment "nothing" not found'),
        (["absent.yaml"], "absent.yaml"),
        (["old", "--node", "n2"], 'node "n2" not found'),
        (["old", "-l", "pool=none"], "no node matches"),
        (["old", "--replicas", "0"], "--replicas"),
        ([], "MANIFEST or TARGET"),
    ],
)
def test_bad_questions(folder, arguments, words, capsys):
    run = folder.node(pods=[pod("old")]).run("fit", *arguments)
    assert run.status == 2
    assert words in run.err + capsys.readouterr().err


def test_a_manifest_without_a_pod_is_bad_input(folder):
    run = folder.node().fit({"kind": "Service", "metadata": {"name": "web"}})
    assert (run.status, "manifest.json: holds no Pod" in run.err) == (2, True)


def test_the_library_takes_a_name_a_pod_or_a_manifest():
    cluster = library.load("examples/numa/cluster")
    named = library.fit(cluster, "deploy/encoder", namespace="media")
    assert [each.reason for each in named] == ["TopologyAffinityError", "Unschedulable"]
    (typed,) = library.fit(cluster, library.from_plain(pod("new"), library.Pod), node="node-a")
    assert (typed.verdict, typed.containers["app"]["cpus"]) == (library.Verdict.ADMITTED, "5,21")
    manifest = library.load("examples/numa/thumbnailer.yaml")
    assert [each.replicas for each in library.fit(cluster, manifest, replicas=9)] == [2, 1]


def test_the_example_is_rejected_as_its_status_says():
    name = "encoder-7b9c6d5f4-t5x9c"
    status = library.load("examples/numa/cluster").snapshot.pods[f"media/{name}"].status
    result = kubeallot(
        "fit", name, "-A", "--node", "node-a", "-f", "examples/numa/cluster", "-o", "json"
    ).result
    assert (result["reason"], result["message"]) == (status.reason, status.message)


def test_a_live_cluster_is_asked_in_the_manifests_namespace(cluster, tmp_path):
    namespace, room = cluster.new_namespace(), {"cpu": "4", "memory": "8Gi", "pods": "10"}
    node = {"metadata": {"name": "fit-node"}, "status": {"capacity": room, "allocatable": room}}
    ranges = {"metadata": {"name": "sizes"}, "spec": {"limits": [{"type": "Pod", "max": {"cpu": "3"}}]}}
    large, manifest = pod("large", 4), tmp_path / "pod.json"
    large["metadata"]["namespace"] = namespace
    manifest.write_text(json.dumps(large))
    flags = ("--node", "fit-node", "--kubeconfig", cluster.kubeconfig(), "-o", "json")
    cluster.request("POST", "/api/v1/nodes", node)
    try:
        assert kubeallot("fit", manifest, *flags).result["verdict"] == "Admitted"
        cluster.request("POST", f"/api/v1/namespaces/{namespace}/limitranges", ranges)
        with pytest.raises(ApiError, match="maximum cpu usage") as refusal:
            cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods", large)
        assert kubeallot("fit", manifest, *flags).result["message"] == refusal.value.message
    finally:
        cluster.request("DELETE", "/api/v1/nodes/fit-node")
