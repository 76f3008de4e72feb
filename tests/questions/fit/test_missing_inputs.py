"""What is said, and what is not, where the input does not settle the answer."""

import json

import pytest

from tests.command_line import kubeallot
from tests.questions.fit.snapshots import (
    FULL_CORES,
    SINGLE,
    STATIC,
    STATIC_MEMORY,
    burstable,
    container,
    pod,
    remedy,
    said,
)

CHECKPOINTS = ("*_state", "*_checkpoint")
HARDWARE = ("node.json", "lscpu.txt")


def topology_report(free_cpus, **fields):
    zones = [
        {
            "name": f"node-{number}",
            "type": "Node",
            "resources": [{"name": "cpu", "capacity": 8, "allocatable": "8", "available": free}],
        }
        for number, free in enumerate(free_cpus)
    ]
    fields = fields or {"attributes": [{"name": "topologyManagerPolicy", "value": "single-numa-node"}]}
    header = {"apiVersion": "topology.node.k8s.io/v1alpha2", "kind": "NodeResourceTopology"}
    return {**header, "metadata": {"name": "n1"}, "zones": zones, **fields}


@pytest.mark.parametrize(
    ("missing", "words"),
    [
        (CHECKPOINTS, "does not show the CPUs assigned to default/old"),
        (HARDWARE, "hardware is not known"),
        (("node.json", "config.yaml"), "configuration is not known"),
    ],
)
def test_no_cpu_ids_are_shown_and_the_gap_is_named(folder, missing, words):
    result = folder.node(pods=[pod("old")]).forget(*missing).fit(pod("new")).result
    assert (result["verdict"], result["precision"]) == ("Admitted", "unchecked")
    assert (result["containers"], result["numaMap"]) == ({"app": {}}, None)
    assert words in said(result, "assumptions")
    assert "NUMA alignment" in said(result, "assumptions")


def test_pins_that_cannot_exist_are_known(folder):
    folder.node(pods=[burstable("shared", 2), pod("fraction", "1500m")]).forget(*CHECKPOINTS)
    result = folder.fit(pod("new")).result
    assert (result["precision"], result["containers"]["app"]["cpus"]) == ("exact", "1,9")


def test_a_pod_that_is_never_pinned_needs_no_hardware(folder):
    result = folder.node(pods=[pod("old")]).forget(*HARDWARE, *CHECKPOINTS).fit(burstable("new", 2)).result
    assert (result["precision"], result["assumptions"]) == ("exact", [])


def test_a_checkpoint_that_is_older_than_a_pod_leaves_its_cpus_unknown(folder):
    late = pod("late", nodeName="n1") | {"status": {"phase": "Running"}}
    result = folder.node(pods=[pod("old")]).add(late).fit(pod("new")).result
    assert result["containers"] == {"app": {}}
    assert "CPUs assigned to default/late" in said(result, "assumptions")


def test_an_odd_count_is_rejected_without_pins(folder):
    folder.node(kubelet=SINGLE | FULL_CORES, pods=[pod("a", 4), pod("b", 4)]).forget(*CHECKPOINTS)
    assert folder.fit(pod("new", 3)).result["reason"] == "SMTAlignmentError"
    assert folder.fit(pod("new", 5)).result["reason"] == "SMTAlignmentError"


def test_a_pod_larger_than_any_numa_node_is_rejected_without_pins(folder):
    result = folder.node(pods=[pod("old")]).forget(*CHECKPOINTS).fit(pod("new", 10)).result
    assert result["reason"] == "TopologyAffinityError"
    assert "even on the empty machine" in result["explanation"]


def test_a_rejection_that_rests_on_a_guess_is_only_a_warning(folder):
    result = folder.node(pods=[pod("a", 4), pod("b", 4)]).forget(*CHECKPOINTS).fit(pod("new", 6)).result
    assert (result["verdict"], result["precision"]) == ("Admitted", "unchecked")
    assert "may well reject the pod with TopologyAffinityError" in said(result, "warnings")


def test_a_tie_that_only_an_empty_machine_brings_about_is_no_certain_rejection(folder):
    folder.node(pods=[pod("old", 2)]).forget(*CHECKPOINTS)
    result = folder.fit(pod("new", 8, initContainers=[container(1, name="setup")])).result
    assert result["verdict"] == "Admitted"


@pytest.mark.parametrize(("policy", "shown"), [("none", {"cpus", "numaNodes"}), ("restricted", set())])
def test_unknown_memory_hides_cpus_only_where_it_can_move_them(folder, policy, shown):
    folder.node(kubelet={**STATIC, **STATIC_MEMORY, "topologyManagerPolicy": policy})
    result = folder.forget("node.json", "memory_manager_state").fit(pod("new")).result
    assert result["containers"]["app"].keys() == shown
    assert "Each NUMA node's memory is not known" in said(result, "assumptions")


def test_devices_of_unknown_place_hide_the_cpus(folder):
    folder.node(devices={"example.com/gpu": [{"id": "gpu1", "numa": 1}]}).forget("node.json")
    result = folder.fit(pod("new", containers=[container(2, **{"example.com/gpu": "1"})])).result
    assert result["containers"] == {"app": {}}
    assert "NUMA nodes of the example.com/gpu devices are not known" in said(result, "assumptions")


def test_podresources_give_the_pins_but_not_those_of_init_containers(folder):
    folder.node(pods=[pod("old", initContainers=[container(2, name="setup")])]).forget(*CHECKPOINTS)
    listed = {"name": "old", "namespace": "default", "containers": [{"name": "app", "cpu_ids": [1, 9]}]}
    (folder.path / "nodes/n1/podresources.json").write_text(json.dumps({"pod_resources": [listed]}))
    result = folder.fit(pod("new")).result
    assert result["containers"]["app"]["cpus"] == "2,10"
    assert "init containers" in said(result, "assumptions")


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_podresources_do_not_give_the_split_of_a_memory_group(folder, has_checkpoint):
    folder.node(kubelet=STATIC_MEMORY, pods=[pod("wide", 2, "20Gi")])
    held = {"memory_type": "memory", "size": 20 << 30, "topology": {"nodes": [{}, {"ID": 1}]}}
    listed = {"name": "wide", "namespace": "default", "containers": [{"name": "app", "memory": [held]}]}
    (folder.path / "nodes/n1/podresources.json").write_text(json.dumps({"pod_resources": [listed]}))
    result = folder.forget("cpu_manager_state" if has_checkpoint else "*_state").fit(pod("new")).result
    assert result["containers"]["app"]["memoryNodes"] == {"memory": [0, 1]}
    assert ("assignments come from podresources" in said(result, "assumptions")) != has_checkpoint


def test_annotations_give_the_pins_but_not_the_split_of_a_memory_group(folder):
    held = {"app": {"memoryNodes": {"memory": [0, 1]}, "memoryBytes": {"memory": 20 << 30}}}
    wide = pod("wide", 2, "20Gi") | {
        "status": {"containerStatuses": [{"name": "app", "state": {"running": {}}}]}
    }
    wide["metadata"]["annotations"] = {"kubeallot.dev/pins": json.dumps(held)}
    block = (folder.node(kubelet=STATIC_MEMORY, pods=[wide]).path / "nodes/n1/node.json").read_text()
    folder.objects[1]["metadata"]["annotations"] = {"kubeallot.dev/node": block}
    result = folder.forget(*HARDWARE, *CHECKPOINTS, "config.yaml").fit(pod("new")).result
    assert result["containers"]["app"]["memoryNodes"] == {"memory": [0, 1]}
    assert "assignments come from pods' annotations" in said(result, "assumptions")


@pytest.mark.parametrize("fields", [{}, {"topologyPolicies": ["SingleNUMANodeContainerLevel"]}])
def test_a_topology_report_gives_an_approximate_answer(folder, fields):
    folder.node().forget(*HARDWARE, *CHECKPOINTS, "config.yaml").add(topology_report([2, "4"], **fields))
    admitted, rejected = folder.fit(pod("new", 4)).result, folder.fit(pod("new", 6)).result
    assert (admitted["precision"], admitted["containers"]) == ("approximate", {"app": {"numaNodes": [1]}})
    assert "approximate" in said(admitted, "assumptions")
    assert (rejected["precision"], rejected["reason"]) == ("approximate", "TopologyAffinityError")
    assert "NUMA node 1 lacks 2 CPUs (4 free)" in rejected["explanation"]
    assert "4 CPU instead of 6" in remedy(rejected, "size")
    assert "best-effort" in remedy(rejected, "policy")
    assert "approximate, from NodeResourceTopology" in folder.text(pod("new", 6)).out
    assert folder.fit(pod("new", 2), "--replicas", 9).result["replicas"] == 3


def test_a_topology_report_under_pod_scope_takes_the_containers_together(folder):
    folder.node().forget(*HARDWARE, *CHECKPOINTS, "config.yaml")
    folder.add(topology_report([2, 4], topologyPolicies=["SingleNUMANodePodLevel"]))
    pair = pod("new", containers=[container(4), container(2, name="helper")])
    assert "the whole pod needs 6 CPUs" in folder.fit(pair).result["explanation"]


def test_a_topology_report_does_not_make_a_running_pod_compete_with_itself(folder):
    folder.node(pods=[pod("big", 8)]).forget(*HARDWARE).add(topology_report([6, 0]))
    result = folder.fit("big").result
    assert (result["verdict"], result["precision"]) == ("Admitted", "unchecked")


def test_checkpoints_stand_above_a_topology_report(folder):
    assert folder.node().add(topology_report([0, 0])).fit(pod("new")).result["precision"] == "exact"


@pytest.mark.parametrize("missing", [("node.json",), HARDWARE])
@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"cpuManagerPolicy": "static"}, "unable to determine reserved CPU"),
        ({**STATIC, "cpuManagerPolicyOptions": {"whole-cores": "true"}}, "unknown CPU Manager Policy option"),
        ({**STATIC, "topologyManagerPolicy": "strict"}, '"strict" must be one of'),
    ],
)
def test_a_configuration_that_the_kubelet_would_refuse_is_refused(folder, config, words, missing):
    folder.node().forget(*missing)
    (folder.path / "nodes/n1/config.yaml").write_text(json.dumps(config))
    run = folder.fit(pod("new"))
    assert (run.status, run.out) == (2, "")
    assert "Node n1" in run.err
    assert words in run.err


@pytest.mark.parametrize("missing", [("node.json",), HARDWARE])
@pytest.mark.parametrize(
    ("config", "policies"), [({}, ("none", "static")), (SINGLE | STATIC_MEMORY, ("Static", "None"))]
)
def test_a_checkpoint_that_the_kubelet_would_refuse_is_refused(folder, config, policies, missing):
    folder.node().forget(*missing)
    (folder.path / "nodes/n1/config.yaml").write_text(json.dumps(config))
    run = folder.fit(pod("new"))
    assert run.status == 2
    assert 'configured policy "{}" differs from state checkpoint policy "{}"'.format(*policies) in run.err


@pytest.fixture
def one_bad_node(folder):
    folder.node("bad").node("good").forget("node.json")
    (folder.path / "nodes/bad/config.yaml").write_text(json.dumps({"cpuManagerPolicy": "static"}))
    return folder


@pytest.mark.parametrize(("cpu", "status"), [(2, 0), (10, 1)])
def test_one_nodes_bad_files_cost_only_its_own_answer(one_bad_node, cpu, status):
    run = one_bad_node.fit(pod("new", cpu))
    bad, good = run.json["results"]
    assert (run.status, bad["verdict"], bad["flagged"]) == (status, "Rejected", False)
    assert (bad["unusable"], good["unusable"]) == (True, False)
    assert "unable to determine reserved CPU" in bad["explanation"]
    assert "The files of 1 node cannot be used" in one_bad_node.text(pod("new", cpu)).out


def test_bad_files_of_the_one_node_asked_are_bad_input(one_bad_node):
    assert one_bad_node.fit(pod("new"), "--node", "bad").status == 2


def test_bad_files_beside_podresources_cost_only_that_node(one_bad_node):
    (one_bad_node.forget(*CHECKPOINTS).path / "nodes/bad/podresources.json").write_text(
        '{"pod_resources": []}'
    )
    assert [each["unusable"] for each in one_bad_node.fit(pod("new")).json["results"]] == [True, False]


def test_no_remedy_is_offered_on_a_node_with_bad_files(one_bad_node):
    bad, good = one_bad_node.fit(pod("new", 20)).json["results"]
    assert (bad["reason"], bad["remedies"]) == ("Unschedulable", [])
    assert "8 CPU instead of 20" in remedy(good, "size")


def test_pod_level_resources_are_mentioned_without_the_configuration(folder):
    asked = pod("new", resources={"limits": {"cpu": "2", "memory": "1Gi"}})
    result = folder.node().forget("node.json", "config.yaml", *CHECKPOINTS).fit(asked).result
    assert "cost the pod its pinning" in said(result, "assumptions")


@pytest.mark.parametrize(
    "damage",
    [
        {"zones": [{"name": "first"}]},
        {"zones": 7},
        {"zones": []},
    ],
)
def test_a_damaged_topology_report_is_left_out_with_a_warning(folder, tmp_path_factory, damage):
    folder.node().forget(*HARDWARE).add(topology_report([2]) | damage)
    result = folder.fit(pod("new")).result
    assert (result["verdict"], result["precision"]) == ("Admitted", "unchecked")
    assert "NodeResourceTopology n1" in said(result, "warnings")
    manifest = tmp_path_factory.mktemp("release") / "pod.json"
    manifest.write_text(json.dumps(pod("new")))
    for command in ("status", "n1"), ("rollout", manifest):
        run = kubeallot(*command, "-f", folder.path, "-o", "json")
        assert run.status == 0 and "NodeResourceTopology n1" in run.out
