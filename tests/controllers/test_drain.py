"""`drain`: its three forms, its remedies, and what it says it cannot know."""

import json

import pytest

from kubeallot import ClusterState, InputError, drain, status
from kubeallot.questions.drain.most import removable_nodes
from kubeallot.report.drain import drain_text
from tests.command_line import kubeallot
from tests.controllers.manifests import (
    bare_pod,
    budget,
    cluster,
    deployment,
    flattened,
    node,
    one_per_node,
    placed,
    quota,
    running,
    workload,
)

NODES = [node("a"), node("b")]
PINNING = {
    "machine": {"sockets": 2, "coresPerSocket": 2, "memory": "32Gi"},
    "kubelet": {
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0",
        "topologyManagerPolicy": "single-numa-node",
    },
}


def verdicts(answer):
    return {each.pod: each.verdict for each in answer.results}


def remedies(answer):
    return {remedy.kind: remedy for each in answer.results for remedy in each.remedies}


def pinned(cpu, *nodes):
    container = {"name": "app", "image": "app:1", "resources": {"limits": {"cpu": cpu, "memory": "1Gi"}}}
    return placed(deployment("web", len(nodes), pod={"containers": [container]}), *nodes)


def node_files(folder, block):
    folder.mkdir(exist_ok=True)
    (folder / "node.yaml").write_text(json.dumps(block))
    return str(folder)


def reserving(folder, cpu):
    config = {"kind": "KubeletConfiguration", "kubeReserved": {"cpu": cpu}}
    (folder / "config.yaml").write_text(json.dumps(config))
    return str(folder)


def test_a_replacement_shows_its_node_and_its_pinned_cpus(tmp_path):
    answer = drain(cluster(NODES, pinned("2", "a"), node_files=[f"b:{node_files(tmp_path, PINNING)}"]), "a")
    (result,) = answer.results
    assert (result.replacement_node, result.containers["app"]["cpus"]) == ("b", "2-3")


def test_a_rejected_replacement_is_stranded_unless_another_node_ties(tmp_path):
    files = [f"b:{node_files(tmp_path, PINNING)}"]
    (result,) = drain(cluster(NODES, pinned("3", "a"), node_files=files), "a").results
    assert (result.verdict, result.reason) == ("Stranded", "TopologyAffinityError")
    (result,) = drain(cluster(NODES, node("c"), pinned("3", "a"), node_files=files), "a").results
    assert (result.verdict, result.replacement_node) == ("Drained", "c")


def test_files_that_no_kubelet_would_run_with_spare_the_answer(tmp_path):
    broken = PINNING | {"kubelet": {"cpuManagerPolicy": "static"}}
    answer = drain(cluster(NODES, pinned("2", "a"), node_files=[f"b:{node_files(tmp_path, broken)}"]), "a")
    assert answer.verdict == "Drained"
    assert any("The files of b cannot be used" in each for each in answer.warnings)


def test_an_outcome_that_hangs_on_the_order_is_reported_as_the_worse_one():
    big, small = placed(deployment("big", 1, "3"), "a"), placed(deployment("small", 1, "1"), "a")
    answer = drain(cluster(node("a"), node("b", "3"), node("c", "1"), big, small), "a")
    assert answer.verdict == "Stranded"
    assert "depends on the order of evictions" in answer.warnings[0]


def test_an_ordered_stateful_set_waits_for_its_lower_pods():
    objects = [
        placed(workload("StatefulSet", "db", 2, podManagementPolicy=policy), "b", "a", unready=[0])
        for policy in ("OrderedReady", "Parallel")
    ]
    ordered, parallel = (drain(cluster(NODES, each), "a") for each in objects)
    assert (ordered.verdict, parallel.verdict) == ("Stranded", "Drained")
    assert "waits for db-0" in ordered.results[0].explanation


def test_a_job_without_retries_is_stranded_and_daemon_pods_stay():
    objects = (
        placed(workload("Job", "job", backoffLimit=0), "a"),
        placed(workload("DaemonSet", "agent"), "a", "b"),
    )
    assert verdicts(drain(cluster(NODES, *objects), "a")) == {"agent-0": "Ignored", "job-0": "Stranded"}


def test_a_node_that_does_not_report_blocks_the_drain():
    silent = node("a")
    silent["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    assert drain(cluster(silent, node("b"), placed(deployment("web", 1), "a")), "a").verdict == "Blocked"


def test_a_replacement_that_exceeds_a_lowered_quota_gets_a_remedy():
    answer = drain(cluster(NODES, placed(deployment("web", 2), "a", "b"), quota(requests_cpu="1")), "a")
    assert answer.verdict == "Stranded"
    assert remedies(answer)["quota"].actions[0].patch == {"spec": {"hard": {"requests.cpu": "2"}}}


def test_moving_a_neighbour_is_a_remedy():
    objects = placed(deployment("big", 1, "4"), "a"), placed(deployment("small", 2, "1"), "b", "c")
    answer = drain(cluster(NODES, node("c"), *objects), "a")
    assert [each.pod for each in remedies(answer)["move"].actions if each.verb == "evict"] == ["small-0"]


def test_a_dump_of_pods_alone_is_enough_and_says_so():
    pods = [each for each in placed(deployment("web", 2), "a", "a") if each["kind"] == "Pod"]
    answer = drain(cluster(NODES, pods, budget("web", maxUnavailable="50%")), "a")
    assert [each.replacement_node for each in answer.results] == ["b", "b"]
    assert any("lacks the pod template of default/web-old" in each for each in answer.assumptions)


def test_each_stops_where_the_new_reservation_leaves_too_little(tmp_path):
    given = cluster(NODES, placed(deployment("web", 1, "3"), "a"))
    assert drain(given, each=True).verdict == "Drained"
    files = reserving(tmp_path, "2")
    answer = drain(given, each=True, node_files=[files])
    assert [(each.node, each.verdict) for each in answer.nodes] == [("a", "Drained"), ("b", "Stranded")]
    assert answer.stopped_at == "b"


def test_each_reports_a_daemon_pod_that_no_longer_fits(tmp_path):
    files = reserving(tmp_path, "2")
    given = cluster(NODES, placed(workload("DaemonSet", "agent", None, "3"), "a", "b"))
    answer = drain(given, each=True, node_files=[files], version="1.35")
    assert (verdicts(answer), answer.stopped_at) == ({"agent-0": "Stranded"}, "a")


def test_a_reservation_that_contradicts_allocatable_is_warned_of(tmp_path):
    files = [reserving(tmp_path, "1")]
    agreeing = node("b")
    agreeing["status"] |= {"allocatable": agreeing["status"]["capacity"] | {"cpu": "3"}}
    first, second = status(cluster(node("a"), agreeing, node_files=files)).nodes
    assert ["leaves 3 of CPU allocatable, but the node reports 4" in each for each in first.warnings] == [
        True
    ]
    assert not second.warnings


@pytest.mark.parametrize("most_in_turn", [1000, 0])
def test_most_keeps_what_must_stay_and_its_set_drains(monkeypatch, most_in_turn):
    monkeypatch.setattr("kubeallot.questions.drain.most.MOST_PODS_IN_TURN", most_in_turn)
    nodes = [node(name) for name in "abcdef"]
    objects = (
        placed(deployment("web", 2, pod=one_per_node("web")), "a", "b"),
        placed(deployment("api", 3), "c", "d", "e"),
        running(bare_pod("solo"), "f"),
        budget("api", maxUnavailable=1),
    )
    given = cluster(nodes, *objects)
    answer = drain(given, most=True)
    assert len(answer.removable) == 4
    assert drain(given, answer.removable).verdict == "Drained"
    kept = {each.node: each.explanation for each in answer.nodes if each.node not in answer.removable}
    assert "default/solo is blocked" in kept.pop("f")
    assert ["is stranded" in each for each in kept.values()] == [True]
    assert removable_nodes(ClusterState(given)).nodes == answer.removable


def test_most_keeps_a_node_whose_pod_would_come_back():
    tolerant = {"tolerations": [{"operator": "Exists"}], "nodeSelector": {"kubernetes.io/hostname": "a"}}
    given = cluster(NODES, placed(deployment("web", 1, pod=tolerant), "a"))
    assert "although that is cordoned" in drain(given, "a").results[0].warnings[0]
    assert drain(given, most=True).removable == ["b"]


def test_settle_replaces_an_evicted_pod():
    state = ClusterState(cluster(NODES, placed(workload("StatefulSet", "db", 1), "a")))
    state.cordon("a")
    state.evict("db-0")
    state.settle()
    assert state.get("db-0").spec.node_name == "b"


def test_the_command_s_json_and_exit_status(tmp_path):
    dump = tmp_path / "dump.json"
    dump.write_text(json.dumps({"kind": "List", "items": flattened([NODES, running(bare_pod("solo"), "a")])}))
    run = kubeallot("drain", "a", "-f", dump, "-o", "json")
    assert (run.status, json.loads(run.out)["verdict"]) == (1, "Blocked")
    assert kubeallot("drain", "-l", "kubernetes.io/hostname=a", "--force", "-f", dump).status == 0
    assert [
        kubeallot("drain", *words, "-f", dump).status for words in ((), ("x",), ("--each", "--most"))
    ] == [2] * 3


def test_a_budget_that_is_no_percentage_is_named():
    with pytest.raises(InputError, match="PodDisruptionBudget default/web"):
        drain(cluster(NODES, placed(deployment("web", 1), "a"), budget("web", maxUnavailable="half")), "a")


def test_long_names_keep_the_table_within_160_columns():
    first, second, third = (letter * 63 for letter in "abc")
    given = cluster(
        [node(each) for each in (first, second, third)], placed(deployment("w" * 60, 2), first, second)
    )
    assert max(map(len, drain_text(drain(given, [first, second])).splitlines())) <= 160


def test_most_drops_only_the_node_of_a_workload_that_fails_among_many(monkeypatch):
    monkeypatch.setattr("kubeallot.questions.drain.most.MOST_PODS_IN_TURN", 0)
    tied_down = {"nodeSelector": {"kubernetes.io/hostname": "b"}}
    workloads = [
        placed(
            deployment(f"app-{number:02}", 1, "10m", pod=tied_down if number == 17 else None),
            "ab"[number % 2],
        )
        for number in range(24)
    ]
    answer = drain(cluster(*map(node, "abc"), *workloads), ["a", "b"], most=True)
    assert answer.removable == ["a"]
    assert sorted(each.pod for each in answer.results) == [f"app-{number:02}-0" for number in range(0, 24, 2)]
    assert "app-17-0 is stranded" in answer.nodes[-1].explanation
