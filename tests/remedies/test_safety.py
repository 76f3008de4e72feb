"""A remedy never asks for something that would harm a workload."""

import json
from pathlib import Path

import pytest

import kubeallot
from tests.command_line import kubeallot as run
from tests.questions.fit.test_scheduling import HOSTNAME, apart, node, pod
from tests.simulation.clusters import ZONE

FAULTS = Path(__file__).parent.parent / "faults"


def owned(plain, kind="ReplicaSet", annotations=None):
    owner = {"kind": kind, "name": plain["metadata"]["name"].rpartition("-")[0], "controller": True}
    metadata = plain["metadata"] | {"ownerReferences": [owner], "annotations": annotations}
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return plain | {"metadata": metadata, "status": ready}


def budget(app, **spec):
    selector = {"matchLabels": {"app": app}}
    return {"kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": {"selector": selector, **spec}}


def resize(*objects, others=None, **change):
    """The pod `web` on the node a is to grow from 1 CPU to 3."""
    cluster = kubeallot.load(node("a"), others or node("b", 16), pod("web", nodeName="a"), *objects)
    (result,) = kubeallot.resize(cluster, "web", **(change or {"cpu": 3}))
    return result, {each.kind: each for each in result.remedies}


def steps(remedy):
    return [(each.verb, each.pod or each.node) for each in remedy.actions if each.verb != "wait"]


def database(**spec):
    return pod("pg-0", 2, "pg", nodeName="a", **spec)


@pytest.mark.parametrize(
    ("objects", "obstacle"),
    [
        ([database()], "it has no controller"),
        ([owned(database(), "DaemonSet")], "it belongs to a DaemonSet"),
        ([owned(database(priority=2_000_000_000))], "it is system-critical"),
        ([owned(database(), annotations={"kubernetes.io/config.mirror": "x"})], "it is a static pod"),
        ([owned(database(), annotations={"karpenter.sh/do-not-disrupt": "true"})], "do-not-disrupt"),
        (
            [owned(database(), annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"})],
            "safe-to-evict",
        ),
        (
            [owned(database(), "StatefulSet"), budget("pg", minAvailable=1)],
            "PodDisruptionBudget pg allows no",
        ),
        ([owned(database(nodeSelector={HOSTNAME: "a"}))], "fits on no other node"),
    ],
)
def test_a_protected_pod_is_named_and_never_moved(objects, obstacle):
    result, remedies = resize(*objects)
    assert "remove" not in remedies
    (note,) = (each for each in result.warnings if "would have helped" in each)
    assert note.startswith("Moving default/pg-0 off a")
    assert obstacle in note


def test_a_move_is_an_eviction_after_the_resize_and_names_where_the_pod_goes():
    _, remedies = resize(owned(database(volumes=[{"name": "scratch", "emptyDir": {}}])))
    move = remedies["remove"]
    assert steps(move) == [("resize", "web"), ("evict", "pg-0")]
    assert "default/pg-0 to b" in move.text
    assert "loses the local data in scratch" in move.text
    assert "no other replica" in move.text


def test_a_pod_of_low_priority_goes_first_even_if_it_takes_two():
    low = [owned(pod(f"low-{index}", "500m", nodeName="a", priority=0)) for index in range(2)]
    _, remedies = resize(owned(pod("high-0", 2, nodeName="a", priority=5)), *low, cpu=2)
    assert steps(remedies["remove"])[1:] == [("evict", "low-0"), ("evict", "low-1")]


def test_a_replacement_that_would_preempt_is_no_remedy():
    others = [node("b", 2), pod("batch", 2, nodeName="b", priority=0)]
    result, remedies = resize(owned(database(priority=5)), others=others)
    assert "remove" not in remedies
    assert any("would preempt default/batch" in each for each in result.warnings)


def test_a_replacement_that_would_come_back_needs_a_cordon(tmp_path):
    near = {"weight": 100, "preference": {"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}}
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [near]}}
    home = node("a")
    home["metadata"]["labels"]["gpu"] = "yes"
    items = [home, node("b", 2), owned(database(affinity=affinity))]
    manifest, dump = tmp_path / "new pod.json", tmp_path / "dump.json"
    manifest.write_text(json.dumps(pod("new", 3)))
    dump.write_text(json.dumps({"kind": "List", "items": items}))
    result = run("fit", manifest, "-f", dump, "-o", "json").json["results"][0]
    (move,) = (each for each in result["remedies"] if each["kind"] == "move")
    verbs = [each["verb"] for each in move["actions"]]
    assert verbs == ["cordon", "evict", "wait", "wait", "uncordon", "create"]
    assert move["actions"][-1]["command"].endswith(f"'--filename={manifest}'")


def test_no_move_is_offered_if_an_older_pending_pod_would_take_the_place():
    here = {"nodeSelector": {HOSTNAME: "a"}}
    objects = [node("a"), node("b"), owned(database())]

    def kinds(*more):
        results = kubeallot.fit(kubeallot.load(objects, *more), pod("new", 3, **here))
        return {each.kind for each in results[0].remedies}

    assert "move" in kinds()
    assert "move" not in kinds(pod("older", 3, **here) | {"status": {"phase": "Pending"}})


def test_a_critical_pod_is_neither_moved_nor_shrunk():
    done = run("resize", "web", "--cpu", "2500m", "-f", FAULTS / "one-answer/prio.json", "-o", "json")
    assert "coredns" not in json.dumps(done.json["results"][0]["remedies"])


def test_a_shrink_that_restarts_a_pod_respects_its_budget():
    restarting = owned(database())
    policy = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]
    restarting["spec"]["containers"][0]["resizePolicy"] = policy
    assert "which restarts app" in resize(restarting)[1]["shrink"].text
    assert "shrink" not in resize(restarting, budget("pg", maxUnavailable=0))[1]


def test_every_remedy_works_in_the_order_of_its_actions():
    cluster = kubeallot.load(FAULTS / "remedy-order/dump.json")
    (result,) = kubeallot.resize(cluster, "p0", cpu="1400m", memory="4700Mi")
    assert len(result.remedies) > 1
    for remedy in (each for each in result.remedies if each.actions):
        state = kubeallot.ClusterState(cluster)
        assert remedy.actions[0].pod == "p0"
        for action in remedy.actions:
            assert action.verb == "resize"
            state.resize(action.pod, action.patch)
        assert not state.get("p0").status.is_resizing


def test_a_refused_json_patch_gets_a_remedy():
    limited = pod("web", limits={"cpu": 2}, nodeName="a")
    patch = [{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "3"}]
    (result,) = kubeallot.resize(kubeallot.load(node("a"), limited), "web", patch=patch)
    sizes = result.remedies[0].actions[0].patch["spec"]["containers"][0]["resources"]
    assert (result.verdict, sizes) == ("Refused", {"limits": {"cpu": "3"}, "requests": {"cpu": "3"}})


def test_a_new_pod_with_a_request_above_its_limit_is_told_to_raise_the_limit():
    (result,) = kubeallot.fit(kubeallot.load(node("a")), pod("new", 3, limits={"cpu": 2}))
    assert result.remedies[0].text == "The API server takes the pod with 3 CPU limit instead of 2 for app."


@pytest.mark.parametrize(
    ("spec", "node_spec", "phrase"),
    [
        ({"nodeSelector": {"disk": "ssd", HOSTNAME: "a"}}, {}, "without the nodeSelector disk=ssd"),
        ({"affinity": apart("pg")}, {}, f"without its required pod anti-affinity on {HOSTNAME}"),
        ({}, {"taints": [{"key": "team", "value": "ml", "effect": "NoSchedule"}]}, "for team=ml:NoSchedule"),
        ({}, {"unschedulable": True}, "once the node is uncordoned"),
    ],
)
def test_the_one_constraint_that_keeps_a_pod_out_is_named(spec, node_spec, phrase):
    (result,) = kubeallot.fit(kubeallot.load(node("a") | {"spec": node_spec}, database()), pod("new", **spec))
    assert [phrase in each.text for each in result.remedies] == [True]


def test_a_no_without_a_remedy_says_so():
    unreachable = {"taints": [{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]}
    (result,) = kubeallot.fit(kubeallot.load(node("a") | {"spec": unreachable}), pod("new"))
    assert result.remedies == []
    assert result.warnings[0].startswith("No single safe change")


def pending(name, cpu, app="other", **spec):
    return pod(name, cpu, app, **spec) | {"status": {"phase": "Pending"}}


def test_no_move_is_offered_if_the_eviction_lets_a_pending_pod_take_the_replacements_node():
    term = {"labelSelector": {"matchLabels": {"app": "pg"}}, "topologyKey": ZONE}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    assert "remove" in resize(owned(database()), others=node("b", 2))[1]
    assert (
        "remove" not in resize(owned(database()), pending("p", 2, affinity=affinity), others=node("b", 2))[1]
    )


def test_no_move_is_offered_during_which_a_pending_pod_preempts():
    # Once pg-0 has left, the Pending pod finds a cheaper victim than batch: the pod that is to grow.
    others = [node("b", 8), pod("batch", 6, nodeName="b", priority=1)]
    result, remedies = resize(owned(database(priority=9)), pending("p", 3, priority=5), others=others)
    assert "remove" not in remedies
    assert any("a Pending pod would then preempt default/web" in each for each in result.warnings)


def test_no_remedy_lets_a_pending_pod_preempt_the_resized_one():
    waiting = pending("p", 3, priority=5, nodeSelector={HOSTNAME: "a"})
    _, remedies = resize(owned(database(priority=9)), waiting)
    assert remedies.keys() == {"size", "recreate"}


def test_a_pod_is_not_recreated_where_a_pending_pod_would_take_its_place():
    def kinds(*more):
        best_effort = pod("web", nodeName="a", containers=[{"name": "app", "ports": [port]}])
        (result,) = kubeallot.resize(kubeallot.load(node("a"), best_effort, *more), "web", cpu=3)
        return {each.kind for each in result.remedies}

    port = {"containerPort": 80, "hostPort": 80}
    assert "recreate" in kinds()
    assert "recreate" not in kinds(pending("p", 1, containers=[{"name": "app", "ports": [port]}]))


@pytest.mark.parametrize(("kind", "is_offered"), [("ReplicaSet", True), ("StatefulSet", False)])
def test_a_pod_whose_budget_allows_no_eviction_is_recreated_only_beside_the_old_one(kind, is_offered):
    own = owned(pod("web-0", nodeName="a"), kind)
    cluster = kubeallot.load(node("a"), node("b"), own, database(), budget("web", minAvailable=1))
    (result,) = kubeallot.resize(cluster, "web-0", cpu=3)
    texts = [each.text for each in result.remedies if each.kind == "recreate"]
    assert ["admitted on b. Its PodDisruptionBudget" in each for each in texts] == [True] * is_offered


@pytest.mark.parametrize(
    ("objects", "caveat"),
    [
        ([owned(database(), "Job")], "Check first that its backoffLimit"),
        ([owned(database(), "Workflow")], "belongs to a Workflow, which is assumed to replace it"),
        ([owned(database(volumes=[{"name": "data", "hostPath": {"path": "/x"}}]))], "hostPath data in data"),
        (
            [owned(database()), owned(pod("pg-1", 1, "pg", nodeName="b")) | {"status": {"phase": "Pending"}}],
            "has no other Ready replica",
        ),
    ],
)
def test_a_move_says_what_it_risks(objects, caveat):
    assert caveat in resize(*objects)[1]["remove"].text


def test_no_pod_is_sent_to_another_node_of_a_cluster_that_was_read_in_part():
    cluster = kubeallot.load(node("a"), node("b", 16), pod("web", nodeName="a"), owned(database()))
    cluster.snapshot.lacks_nodes = True
    (result,) = kubeallot.resize(cluster, "web", cpu=3)
    assert {each.kind for each in result.remedies} == {"size", "shrink"}
    assert any("only a part of the cluster was read" in each for each in result.warnings)


@pytest.mark.parametrize(("used", "is_offered"), [("900000000n", True), ("1200m", False)])
def test_a_shrink_stays_above_known_cpu_usage(used, is_offered):
    metrics = {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "PodMetrics",
        "metadata": {"name": "pg-0", "namespace": "default"},
        "containers": [{"name": "app", "usage": {"cpu": used, "memory": "1Gi"}}],
    }
    _, remedies = resize(database(), metrics)
    assert ("shrink" in remedies) == is_offered
    assert not any("is not known" in each.text for each in remedies.values())


def test_a_request_above_its_limit_on_a_full_node_gets_remedies_that_raise_the_limit_too():
    cluster = kubeallot.load(node("a"), pod("web", limits={"cpu": 1}, nodeName="a"), database())
    (result,) = kubeallot.resize(cluster, "web", cpu=3)
    sizes = {
        each.kind: each.actions[0].patch["spec"]["containers"][0]["resources"] for each in result.remedies
    }
    assert result.verdict == "Refused"
    assert sizes == {
        "size": {"requests": {"cpu": "2"}, "limits": {"cpu": "2"}},
        "shrink": {"requests": {"cpu": "3"}, "limits": {"cpu": "3"}},
    }


def test_a_pending_pod_is_offered_the_size_of_the_node_with_the_most_free():
    cluster = kubeallot.load(node("a"), node("b", 2), pod("old", 3, nodeName="a"), pending("p", 3))
    assert kubeallot.why(cluster, "p")[0].remedies[0].text.startswith("On b: It is admitted with 2 CPU")
