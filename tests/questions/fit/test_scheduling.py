"""What `fit` says of the scheduler's decision."""

import json

import pytest

import kubeallot
from kubeallot.questions.fit.answer import answer
from tests.command_line import kubeallot as run
from tests.simulation.clusters import ZONE

HOSTNAME = "kubernetes.io/hostname"


def node(name, cpu=4, zone="a", **more):
    size = {"cpu": cpu, "memory": "16Gi", "pods": 110, **more}
    metadata = {"name": name, "labels": {HOSTNAME: name, ZONE: zone}}
    return {"kind": "Node", "metadata": metadata, "status": {"allocatable": size, "capacity": size}}


def pod(name, cpu=1, app="web", limits=None, **spec):
    container = {"name": "app", "resources": {"requests": {"cpu": cpu}, "limits": limits}}
    metadata = {"name": name, "labels": {"app": app}}
    return {"kind": "Pod", "metadata": metadata, "spec": {"containers": [container], **spec}}


def apart(app):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOSTNAME}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def fit(objects, asked, **options):
    return answer(kubeallot.load(objects), kubeallot.load(asked).snapshot, **options)


@pytest.fixture
def files(tmp_path):
    def write(**contents):
        for name, content in contents.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(content))
        return [tmp_path / f"{name}.json" for name in contents]

    return write


def test_the_chosen_node_and_its_ties_are_named():
    found = fit([node("c"), node("b"), node("a"), pod("old", 2, nodeName="a")], pod("new"))
    scheduling = found.summaries[0].scheduling
    assert (scheduling.node, scheduling.tied, scheduling.message) == ("b", ["b", "c"], None)


def test_hard_anti_affinity_allows_one_replica_on_each_node():
    found = fit([node("a"), node("b"), node("c")], pod("new", "100m", affinity=apart("web")), replicas=50)
    replicas = found.summaries[0].replicas
    assert replicas.admitted == 3
    assert replicas.message.startswith("0/3 nodes are available: 3 node(s) didn't match pod anti-affinity")


def test_a_node_that_a_spread_rules_out_at_first_takes_later_replicas():
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    asked = pod(
        "new", topologySpreadConstraints=[spread | {"labelSelector": {"matchLabels": {"app": "web"}}}]
    )
    found = fit([node("a"), node("b", zone="b"), pod("old", nodeName="a")], asked, replicas=3)
    assert [(each.verdict, each.replicas) for each in found.results] == [("Rejected", 1), ("Admitted", 2)]
    assert f"One more pod in {ZONE}=a would make the skew 2" in found.results[0].explanation


def test_victims_are_named_for_one_pod_and_for_replicas():
    objects = [node("a"), pod("low", 2, nodeName="a", priority=1), pod("lower", 2, nodeName="a", priority=0)]
    (summary,) = fit(objects, pod("new", 2, priority=9), replicas=3).summaries
    assert (summary.scheduling.nominated_node, summary.scheduling.victims) == ("a", ["default/lower"])
    assert (summary.replicas.admitted, summary.replicas.victims) == (2, ["default/lower", "default/low"])


def test_the_pod_in_the_way_is_named():
    (result,) = fit([node("a"), pod("db", app="db", nodeName="a", affinity=apart("web"))], pod("new")).results
    assert (
        result.explanation == f"default/db runs in {HOSTNAME}=a, and its anti-affinity keeps this pod away."
    )


def test_the_table_leads_with_the_nodes_that_came_closest(files):
    gpu = {"example.com/gpu": 1}
    objects = [*(node(f"cpu-{index:02}") for index in range(20)), node("gpu-0", **gpu), node("gpu-1", **gpu)]
    objects += [pod(f"busy-{index}", limits=gpu, nodeName=f"gpu-{index}") for index in range(2)]
    manifest, dump = files(manifest=pod("new", limits=gpu), dump={"kind": "List", "items": objects})
    lines = run("fit", manifest, "-f", dump).out.splitlines()
    assert [line.split()[0] for line in lines if "Rejected " in line][:3] == ["gpu-0", "gpu-1", "cpu-00"]
    assert "gpu-0: Rejected" in lines


def test_a_scheduler_configuration_sets_the_scoring_strategy(files):
    packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    config = {"kind": "KubeSchedulerConfiguration", "profiles": [{"pluginConfig": [packing]}]}
    objects = {"kind": "List", "items": [node("a", 16), node("b", 16), pod("old", 2, nodeName="b")]}
    held = {"kind": "ConfigMap", "data": {"config.yaml": json.dumps(config)}}
    manifest, dump, *configs = files(manifest=pod("new"), dump=objects, config=config, held=held)

    def chosen(*flags):
        return run("fit", manifest, "-f", dump, "-o", "json", *flags).json["summaries"][0]["scheduling"][
            "node"
        ]

    assert [chosen(), *(chosen("--scheduler-config", each) for each in configs)] == ["a", "b", "b"]
    refused = run("fit", manifest, "-f", dump, "--scheduler-config", dump)
    assert (refused.status, "expected one KubeSchedulerConfiguration" in refused.err) == (2, True)


def test_a_replica_waits_for_a_victim_that_is_terminating_already():
    leaving = pod("leaving", 4, nodeName="a", priority=0)
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    replicas = fit([node("a"), leaving], pod("new", 2, priority=9), replicas=2).summaries[0].replicas
    assert (replicas.admitted, replicas.victims) == (2, [])
