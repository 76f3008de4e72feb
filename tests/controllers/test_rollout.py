"""`rollout`: what counts as a change, the objects that come with workloads, and its limits."""

import copy
import json

import pytest

from kubeallot import InputError, load, rollout
from kubeallot.inputs.snapshots.redaction import saved_node, saved_pod, saved_workload
from tests.command_line import kubeallot
from tests.controllers.cases import HIGH, URGENT, probed
from tests.controllers.manifests import cluster, deployment, node, placed, quota, workload

CLAIMS = [{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "10Gi"}}}}]


def only(answer):
    (result,) = answer.results
    return result


def as_stored(manifest):
    """Add some of what the API server and kubectl add."""
    stored = copy.deepcopy(manifest)
    template = stored["spec"]["template"]
    template["metadata"] |= {
        "creationTimestamp": None,
        "annotations": {"kubectl.kubernetes.io/restartedAt": "now"},
    }
    template["spec"] |= {"dnsPolicy": "ClusterFirst", "securityContext": {}, "serviceAccount": "default"}
    (container,) = template["spec"]["containers"]
    container |= {"imagePullPolicy": "Always", "resources": {"requests": {"cpu": "3", "memory": "1Gi"}}}
    container["readinessProbe"] |= {"periodSeconds": 10}
    return stored


def saved(given):
    snapshot = given.snapshot
    objects = [*map(saved_node, snapshot.nodes.values()), *map(saved_pod, snapshot.pods.values())]
    return load(objects, list(map(saved_workload, snapshot.workloads)), {"kind": "KubeallotNotes"})


@pytest.mark.parametrize("read", [lambda given: given, saved])
def test_only_a_changed_template_starts_a_rollout(read):
    given = read(cluster(node("a"), placed(as_stored(probed()), "a")))
    same, other = only(rollout(given, probed())), only(rollout(given, probed(args=["--new"])))
    assert (same.change, same.verdict, same.assumptions) == ("unchanged", "Completes", [])
    assert (other.change, other.verdict) == ("updated", "Stalls")


def test_what_others_added_since_the_last_apply_is_no_change():
    stored = as_stored(probed())
    stored["spec"]["template"]["spec"]["containers"][0]["args"] = ["--set-by-hand"]
    stored["metadata"]["annotations"] = {
        "kubectl.kubernetes.io/last-applied-configuration": json.dumps(probed())
    }
    assert only(rollout(cluster(node("a"), placed(stored, "a")), probed())).change == "unchanged"


def test_a_dump_of_pods_alone_says_what_it_assumes():
    given = cluster(node("a"), placed(deployment("web", 1, "3"), "a")[-1])
    same = only(rollout(given, deployment("web", 1, "3")))
    assert (same.verdict, "taken to be unchanged" in same.assumptions[0]) == ("Completes", True)
    assert rollout(given, deployment("web", 1, "3", "app:2")).verdict == "Stalls"
    assert rollout(given, deployment("web", 1, "3", "app:2", surge=0, unavailable=1)).verdict == "Completes"


def test_the_running_count_stays_where_replicas_is_left_out():
    given = cluster(node("a"), placed(deployment("web", 3), "a", "a", "a"))
    assert only(rollout(given, deployment("web", image="app:2"))).updated == 3


def test_old_pods_go_from_the_most_crowded_node_first():
    given = cluster(node("a", "2"), node("b", "1"), placed(deployment("web", 3), "a", "a", "b"))
    result = only(rollout(given, deployment("web", 3, "2", "app:2", surge=0, unavailable=2)))
    assert result.nodes == {"a": 1}


def test_a_daemon_set_names_the_nodes_that_it_does_not_fit():
    result = only(
        rollout(cluster(node("a"), node("b", "1"), node("c", "1")), workload("DaemonSet", "agent", None, "2"))
    )
    assert (result.verdict, result.updated, result.replicas) == ("Stalls", 1, 3)
    assert "meant for b" in result.explanation
    assert "The pods for c" in result.explanation


def test_a_daemon_set_rolls_over_many_nodes_and_leaves_those_that_it_no_longer_selects():
    nodes = [node(f"n{number}", labels={"even": str(number % 2 == 0)}) for number in range(12)]
    given = cluster(
        nodes, placed(workload("DaemonSet", "agent", None, "3"), *(f"n{number}" for number in range(12)))
    )
    for strategy, cpu in ({}, "4"), ({"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}, "1"):
        new = workload(
            "DaemonSet", "agent", None, cpu, pod={"nodeSelector": {"even": "True"}}, updateStrategy=strategy
        )
        result = only(rollout(given, new))
        assert (result.verdict, result.updated) == ("Completes", 6)


def test_on_delete_never_reaches_the_new_revision():
    new = workload("StatefulSet", "db", 1, image="app:2", updateStrategy={"type": "OnDelete"})
    result = only(rollout(cluster(node("a"), placed(workload("StatefulSet", "db", 1), "a")), new))
    assert (result.verdict, "OnDelete" in result.explanation) == ("Stalls", True)


def test_claim_templates_take_quota():
    manifest = [quota(requests_storage="25Gi"), workload("StatefulSet", "db", 3, volumeClaimTemplates=CLAIMS)]
    result = only(rollout(cluster(node("a")), manifest))
    assert result.updated == 2
    assert result.message.startswith('persistentvolumeclaims "data-db-2" is forbidden: exceeded quota')


def test_victims_are_named_with_their_fate():
    given = cluster(node("a"), placed(deployment("low", 1, "3"), "a"))
    result = only(rollout(given, [HIGH, deployment("web", 1, "3", pod=URGENT)]))
    assert (result.verdict, result.preempts) == ("Completes", ["default/low-0"])
    assert "whose replacements do not run" in result.warnings[0]


def test_remedies_count_the_nodes_and_the_replicas():
    result = only(rollout(cluster(node("a")), deployment("web", 21)))
    texts = {each.kind: each.text for each in result.remedies}
    assert texts["nodes"].startswith("Add 5 nodes like a.")
    assert texts["replicas"].startswith("Ask for 4 replicas.")


def test_too_many_pods_stop_the_rehearsal():
    with pytest.raises(InputError, match="at most 50,000"):
        rollout(cluster(node("a")), deployment("web", 2_000_000_000))


def test_custom_resources_are_never_passed_over(tmp_path):
    group = {"apiVersion": "monitoring.coreos.com/v1", "metadata": {"name": "main"}, "spec": {}}
    documents = group | {"kind": "Prometheus"}, group | {"kind": "ServiceMonitor"}, deployment("web", 1)
    (tmp_path / "release.yaml").write_text(
        "\n---\n# Source: empty.yaml\n---\n".join(map(json.dumps, documents))
    )
    (tmp_path / "nodes.json").write_text(json.dumps(node("a")))
    run = kubeallot(
        "rollout", tmp_path / "release.yaml", "-f", tmp_path / "nodes.json", "-n", "shop", "-o", "json"
    )
    answer = json.loads(run.out)
    assert (run.status, answer["verdict"], answer["results"][0]["namespace"]) == (0, "Completes", "shop")
    assert answer["unchecked"] == [{"kind": "Prometheus", "namespace": "shop", "name": "main"}]
    assert any("ServiceMonitor" in each for each in answer["assumptions"])


def test_a_surge_pod_that_needs_an_attached_volume_is_warned_of():
    mounted = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    claim = {
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"]},
    }
    given = cluster(node("a"), node("b"), placed(deployment("web", 1, pod=mounted), "a"))
    for strategy, count in ("RollingUpdate", 1), ("Recreate", 0):
        new = deployment("web", 1, image="app:2", pod=mounted, strategy={"type": strategy})
        assert sum("ReadWriteOnce" in each for each in only(rollout(given, [claim, new])).warnings) == count
