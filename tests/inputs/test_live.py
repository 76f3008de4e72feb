"""Reading a real API server through the real kubectl."""

import re

import pytest
from msgspec.structs import asdict

from kubeallot.api.errors import InputError
from kubeallot.client import kubectl, kubelets, live
from kubeallot.client.live import read_cluster
from kubeallot.client.question import EVERYTHING, Question
from kubeallot.inputs.snapshots.files import read_snapshot
from kubeallot.inputs.snapshots.redaction import saved_document
from kubeallot.inputs.snapshots.saving import save, snapshot_files
from tests.inputs.objects import node, write
from tests.inputs.shop import documented_rules, grant

WEB_0 = (("Pod", "web-0"),)


def ask(shop, user="admin", node_files=(), progress=None, **question):
    shop.asked.clear()
    kubeconfig = shop.kubeconfig(user)
    return read_cluster(Question(**question), kubeconfig=kubeconfig, node_files=node_files, progress=progress)


def assumed(snapshot):
    return [
        *snapshot.assumptions,
        *(each for files in snapshot.node_files.values() for each in files.assumptions),
    ]


def test_one_pod_reads_one_node(shop):
    snapshot = ask(shop, targets=WEB_0)
    assert sorted(path.replace("&limit=2000", "").removesuffix("?limit=2000") for path in shop.asked) == [
        "/api/v1/namespaces/shop/limitranges",
        "/api/v1/namespaces/shop/pods?fieldSelector=metadata.name=web-0",
        "/api/v1/namespaces/shop/resourcequotas",
        "/api/v1/nodes/n1/proxy/configz",
        "/api/v1/nodes?fieldSelector=metadata.name=n1",
        "/api/v1/pods?fieldSelector=spec.nodeName=n1",
        "/version",
    ]
    assert list(snapshot.nodes) == ["n1"]
    assert set(snapshot.pods) == {"shop/web-0", "batch/neighbour", "kube-system/agent"}
    assert snapshot.node_files["n1"].config.cpu_manager_policy == "static"
    assert snapshot.server_version == shop.cluster.request("GET", "/version")["gitVersion"]
    assert snapshot.default_namespace == "shop"
    assert {kind: len(listed) for kind, listed in snapshot.documents.items()} == {
        "LimitRange": 1,
        "ResourceQuota": 0,
    }
    assert assumed(snapshot) == snapshot.warnings == []


@pytest.mark.parametrize(
    ("question", "nodes", "workloads"),
    [
        ({"targets": (("Deployment", "web"),)}, ["n1", "n2"], ["Deployment", "ReplicaSet"]),
        ({"targets": (("Deployment", "web"),), "selector": "app!=web"}, [], ["Deployment", "ReplicaSet"]),
        ({"targets": (("CronJob", "report"),)}, ["n3"], ["CronJob"]),
        ({"targets": (("Rollout", "web"),)}, ["n1", "n2", "n3"], ["ReplicaSet"]),
        ({"targets": (("Pod", "waiting"),)}, [], []),
        ({"targets": (("Pod", "neighbour"),), "all_namespaces": True}, ["n1"], []),
        ({"targets": (("Pod", "neighbour"),), "namespace": "batch"}, ["n1"], []),
        ({"selector": "app in (db, report)"}, ["n3"], []),
        ({"autoscalers": True}, ["n1", "n2"], ["Deployment", "ReplicaSet"]),
        ({"nodes": ("n2",)}, ["n2"], []),
    ],
)
def test_reads_the_nodes_of_what_is_asked_about(shop, question, nodes, workloads):
    snapshot = ask(shop, **question)
    assert list(snapshot.nodes) == list(snapshot.node_files) == nodes
    assert [each.kind for each in snapshot.workloads] == workloads
    assert ("batch/neighbour" in snapshot.pods) == ("n1" in nodes)


def test_many_targets_are_read_in_whole_lists_and_pages(shop, monkeypatch):
    targets = (("Deployment", "web"), ("Pod", "web-0"))
    one_by_one = ask(shop, targets=targets)
    monkeypatch.setattr(live, "_FEW", 0)
    monkeypatch.setattr(kubectl, "PAGE_SIZE", 3)
    in_bulk = ask(shop, targets=targets)
    assert not any("Selector" in path for path in shop.asked)
    assert any("continue=" in path for path in shop.asked)
    assert (in_bulk.nodes, in_bulk.node_files) == (one_by_one.nodes, one_by_one.node_files)
    assert one_by_one.pods.items() <= in_bulk.pods.items()
    assert assumed(in_bulk) == in_bulk.warnings == []


@pytest.mark.parametrize("name", ["web-O", "--help", "../secrets", "a,b=c"])
def test_an_unknown_pod_brings_the_names_to_suggest(shop, name):
    snapshot = ask(shop, targets=(("Pod", name),))
    assert "shop/web-0" in snapshot.pods
    assert not snapshot.nodes


def test_an_unknown_node_suggests_the_known_ones(shop):
    with pytest.raises(InputError, match=r'node "n11" not found \(did you mean n1\?\)'):
        ask(shop, nodes=("n11",))


def test_usage_comes_from_the_kubelet(shop):
    files = ask(shop, targets=WEB_0, usage=True).node_files["n1"]
    assert (files.memory_usage, files.usage_is_lower_bound) == ({shop.web_uid: {"app": 200 << 20}}, False)
    assert not any("metrics" in path for path in shop.asked)


def test_without_the_kubelet_usage_is_a_lower_bound(shop):
    files = ask(shop, "reader", targets=WEB_0, usage=True).node_files["n1"]
    assert (files.memory_usage, files.usage_is_lower_bound) == ({shop.web_uid: {"app": 100 << 20}}, True)
    assert files.config is None
    assert ["the role forbids nodes/proxy" in each for each in files.assumptions] == [True, True]


def test_node_files_settle_what_the_kubelet_would_not_tell(shop, tmp_path):
    write(tmp_path / "config.yaml", "kind: KubeletConfiguration\nmaxPods: 7\n")
    snapshot = ask(shop, "reader", [f"n1:{tmp_path}", f"n2:{tmp_path}"], targets=WEB_0)
    assert snapshot.node_files["n1"].config.max_pods == 7
    assert assumed(snapshot) == []


@pytest.mark.parametrize("scope", ["typo", "pool=typo"])
def test_node_files_for_no_node_that_was_read_are_not_dropped_in_silence(shop, tmp_path, scope):
    write(tmp_path / "config.yaml", "maxPods: 7")
    snapshot = ask(shop, targets=WEB_0, node_files=[f"{scope}:{tmp_path}"])
    assert snapshot.warnings == ["--node-files is not used: none is for n1."]


def test_kubelets_that_only_fail_are_given_up(shop, monkeypatch):
    monkeypatch.setattr(kubelets, "MOST_FAILURES", 1)
    monkeypatch.setattr(kubelets, "in_parallel", map)
    steps = []
    snapshot = ask(shop, "reader", nodes=("n1", "n2", "n3"), progress=lambda *step: steps.append(step))
    assert sum("configz" in path for path in shop.asked) == 1
    assert ["the role forbids nodes/proxy" in each for each in assumed(snapshot)] == [True] * 3
    assert steps == [(1, 3), (2, 3), (3, 3)]


def test_a_role_for_some_namespaces_is_said_to_hide_neighbours(shop):
    snapshot = ask(shop, "two-teams", targets=WEB_0)
    assert set(snapshot.pods) == {"shop/web-0", "batch/neighbour"}
    [assumption] = snapshot.assumptions
    assert "Pod objects could not be listed outside namespaces batch, shop" in assumption


def test_without_nodes_there_is_no_answer(shop):
    with pytest.raises(InputError, match='User "no-nodes" cannot list resource "nodes"'):
        ask(shop, "no-nodes", targets=WEB_0)


def test_only_an_optional_api_may_be_down(shop, monkeypatch):
    failure = {
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "message": "overloaded",
        "code": 503,
    }
    monkeypatch.setitem(shop.replaced, "/apis/metrics.k8s.io/v1beta1/pods", failure)
    [assumption] = ask(shop, nodes=("n3",), usage=True).assumptions
    assert assumption.startswith("PodMetrics objects could not be listed (overloaded)")
    monkeypatch.setitem(shop.replaced, "/api/v1/pods", failure)
    with pytest.raises(InputError, match="listing pods: overloaded"):
        ask(shop, nodes=("n3",))


def test_a_cluster_without_runtime_classes_is_known_to_have_none(shop, monkeypatch, tmp_path):
    monkeypatch.setitem(shop.replaced, "/apis/node.k8s.io/v1/runtimeclasses", {"kind": "RuntimeClassList"})
    snapshot = ask(shop, nodes=("n1",), devices=True)
    save(snapshot_files(snapshot), str(tmp_path))
    assert (
        snapshot.documents["RuntimeClass"] == read_snapshot([str(tmp_path)]).documents["RuntimeClass"] == []
    )


@pytest.mark.parametrize(
    "question",
    [{"targets": WEB_0}, {"targets": (("Deployment", "web"),)}, {"nodes": ("n1",)}, {"autoscalers": True}],
)
def test_denial_of_the_very_question_is_an_error(shop, question):
    with pytest.raises(InputError, match='forbidden: User "nobody" cannot list'):
        ask(shop, "nobody", **question)


def test_the_scheduler_gets_every_node_but_only_one_kubelet_is_asked(shop):
    snapshot = ask(shop, nodes=("n1",), scheduling=True)
    assert (list(snapshot.nodes), list(snapshot.node_files)) == (["n1", "n2", "n3"], ["n1"])
    assert len(snapshot.pods) == 7
    assert snapshot.pods["shop/db-0"].spec.affinity.pod_anti_affinity is None
    assert sorted(each.kind for each in snapshot.workloads) == ["ReplicaSet", "StatefulSet"]
    assert [each.name for each in snapshot.documents["PodDisruptionBudget"]] == ["web"]
    assert snapshot.documents["PersistentVolumeClaim"] == snapshot.documents["Service"] == []
    assert assumed(snapshot) == []


def test_remedies_read_a_small_cluster_whole_and_say_so_of_a_large_one(shop, monkeypatch):
    snapshot = ask(shop, selector="app=web", remedies=True)
    assert (len(snapshot.nodes), list(snapshot.node_files), snapshot.assumptions) == (3, ["n1", "n2"], [])
    monkeypatch.setattr(live, "MOST_NODES_FOR_REMEDIES", 2)
    snapshot = ask(shop, targets=WEB_0, remedies=True)
    assert list(snapshot.nodes) == ["n1"]
    assert snapshot.assumptions[0].startswith("The cluster has 3 nodes, and only the nodes asked about")


def test_only_events_about_trouble_are_read_and_few_messages_are_saved(shop):
    snapshot = ask(shop, targets=WEB_0, events=True)
    saved = {each.name: saved_document(each).get("message") for each in snapshot.documents["Event"]}
    assert saved == {"unhealthy": None, "preempted": "Preempted by pod 1 on node n1"}


def test_a_role_without_the_newer_kinds_leaves_them_unknown(shop):
    newer = {"services", "events", "poddisruptionbudgets", "horizontalpodautoscalers", "storageclasses"}
    grant(
        shop.cluster, "older", [r for r in documented_rules("kubeallot") if newer.isdisjoint(r["resources"])]
    )
    snapshot = ask(shop, "older", **asdict(EVERYTHING))
    assert not snapshot.documents.keys() & {"Service", "PersistentVolumeClaim", "Event"}
    assert snapshot.assumptions == []
    assert "PersistentVolumeClaim" in snapshot.warnings[1]
    assumptions = ask(shop, "older", nodes=("n1",), scheduling=True).assumptions
    assert [each.split()[0] for each in assumptions] == ["Service", "PodDisruptionBudget"]


def test_odd_nodes_stop_nothing_else(shop, monkeypatch):
    fake = node("n2") | {"status": node("n2")["status"] | {"nodeInfo": {"kubeletVersion": "fake"}}}
    nodes = {"kind": "NodeList", "items": [node("n1"), fake, node("n3") | {"status": {}}]}
    monkeypatch.setitem(shop.replaced, "/api/v1/nodes", nodes)
    snapshot = ask(shop, whole_cluster=True, usage=True)
    assert list(snapshot.nodes) == list(snapshot.node_files) == ["n1", "n2"]
    assert snapshot.nodes["n2"].status.node_info.kubelet_version == snapshot.server_version
    assert len(snapshot.warnings) == 2


def used(paths):
    """The (group, resource) of each request that a role has to allow."""
    form = r"/(?:api|apis/([^/]+))/v[^/]+/(?:namespaces/[^/]+/)?(\w+)(?:/[^/]+(/proxy))?"
    return {(m[1] or "", m[2] + (m[3] or "")) for path in paths if (m := re.match(form, path))}


def granted(rules):
    return {(rule["apiGroups"][0], resource) for rule in rules for resource in rule["resources"]}


def test_the_smallest_role_is_enough_and_has_nothing_to_spare(shop):
    rules = documented_rules("kubeallot-smallest")
    grant(shop.cluster, "smallest", rules)
    snapshot = ask(shop, "smallest", targets=WEB_0)
    assert used(shop.asked) == granted(rules) | {("", "nodes/proxy")}
    assert snapshot.assumptions == []
    assert len(snapshot.pods) == 3


def test_the_full_role_is_enough_and_has_nothing_to_spare(shop):
    rules = documented_rules("kubeallot")
    grant(shop.cluster, "documented", rules)
    snapshot = read_cluster(EVERYTHING, kubeconfig=shop.kubeconfig("admin"))
    assert ask(shop, "documented", **asdict(EVERYTHING)) == snapshot
    assert used(shop.asked) == granted(rules)
    assert snapshot.assumptions == []
    # The cluster serves NodeResourceTopology under an older version, and no DeviceTaintRule.
    assert {"NodeResourceTopology", "ResourceSlice", "VerticalPodAutoscaler"} <= snapshot.documents.keys()
    assert all("node n3" in each for each in assumed(snapshot))
