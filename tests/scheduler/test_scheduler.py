"""What the recordings cannot show: figures, assumptions, large clusters, gates and bad configurations."""

import pytest

from kubeallot.api.codec import from_plain
from kubeallot.api.errors import InputError
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.scheduler.config import scheduler_config
from tests.scheduler.clusters import HOST, ZONE, Cluster, new_pod, node, pod, required, spread, term

WEB = {"app": "web"}
TWO_NODES = [node("a", "east"), node("b", "west")]


def configuration(**profile):
    return {"kind": "KubeSchedulerConfiguration", "profiles": [profile]}


def arguments(plugin, **args):
    return configuration(pluginConfig=[{"name": plugin, "args": args}])


def test_every_refusing_plugin_names_what_is_in_the_way():
    scheduler = Cluster([*TWO_NODES, pod("old", "a", {"cpu": "3"}, WEB)]).scheduler
    asking = new_pod(
        requests={"cpu": "2"},
        labels=WEB,
        affinity=required("podAntiAffinity", term(HOST, **WEB)),
        topologySpreadConstraints=[spread(ZONE, **WEB)],
    )
    fits = scheduler.filter(asking, ["a", "b"])
    assert [each.figures for each in fits["a"].filters] == [
        {"filter": "NodeResourcesFit", "resource": "cpu", "requested": 2000, "used": 3000, "capacity": 4000},
        {"filter": "PodTopologySpread", "topologyKey": ZONE, "domain": "east", "skew": 2, "maxSkew": 1},
        {"filter": "InterPodAffinity", "topologyKey": HOST, "domain": "a", "holder": "default/old"},
    ]
    assert fits["b"].refusal is None


def test_a_pod_is_not_its_own_neighbour():
    fields = {
        "requests": {"cpu": "3"},
        "labels": WEB,
        "affinity": required("podAntiAffinity", term(HOST, **WEB)),
    }
    scheduler = Cluster([node("a"), pod("old", "a", **fields)]).scheduler
    assert scheduler.schedule(new_pod("old", **fields)).node == "a"
    assert scheduler.schedule(new_pod("other", **fields)).node is None
    assert scheduler.requested("a") == {"cpu": 3000, "pods": 1}


def test_a_gated_pod_gets_no_node():
    decision = Cluster(TWO_NODES).scheduler.schedule(new_pod(schedulingGates=[{"name": "x"}]))
    assert (decision.node, decision.message) == (
        None,
        "Scheduling is blocked due to non-empty scheduling gates",
    )


@pytest.mark.parametrize(("version", "feasible"), [("1.35", ["new", "old"]), ("1.36", ["new"])])
def test_restarting_all_containers_needs_a_declared_feature(version, feasible):
    nodes = [node("old"), node("new", status={"declaredFeatures": ["RestartAllContainersOnContainerExits"]})]
    asking = new_pod(containers=[{"name": "app", "restartPolicyRules": [{"action": "RestartAllContainers"}]}])
    assert list(Cluster(nodes, Release.of(version)).scheduler.scores(asking)) == feasible


@pytest.mark.parametrize(
    ("version", "gates", "taint", "fits"),
    [
        ("1.36", {}, "950", True),
        ("1.36", {}, "900", False),
        ("1.36", {}, "0950", False),
        ("1.36", {"TaintTolerationComparisonOperators": False}, "950", False),
        ("1.34", {}, "950", False),
    ],
)
def test_a_toleration_compares_numbers_where_its_gate_may_be_on(version, gates, taint, fits):
    tainted = node("a", taints=[{"key": "sla", "value": taint, "effect": "NoSchedule"}])
    asking = new_pod(tolerations=[{"key": "sla", "operator": "Gt", "value": "900"}])
    assert bool(Cluster([tainted], Release.of(version, gates)).scheduler.schedule(asking).node) == fits


OWNER = {"ownerReferences": [{"kind": "ReplicaSet", "name": "web-1", "uid": "u", "controller": True}]}
BY_TEAM = term(HOST, **WEB) | {"namespaceSelector": {"matchLabels": {"team": "x"}}}


@pytest.mark.parametrize(
    ("others", "fields", "expected"),
    [
        ([], {"schedulerName": "volcano"}, "The scheduler volcano"),
        ([], {"affinity": {"podAntiAffinity": {}}}, "The pod's affinity or anti-affinity terms are unknown"),
        ([], {"topologySpreadConstraints": [{}]}, "topology spread constraints are unknown"),
        ([pod("old", "a", affinity={"podAntiAffinity": {}})], {}, "Some running pods' affinity"),
        ([], {"affinity": required("podAffinity", BY_TEAM)}, "no Namespace objects"),
        ([], {"metadata": OWNER, "labels": WEB}, "The ReplicaSet default/web-1 is not in the input"),
        ([node(f"n{number}") for number in range(99)], {}, "All 101 nodes are scored"),
    ],
)
def test_what_the_input_cannot_settle_is_said(others, fields, expected):
    assert Cluster(TWO_NODES).scheduler.assumptions(new_pod()) == []
    (assumption,) = Cluster([*TWO_NODES, *others]).scheduler.assumptions(new_pod(**fields))
    assert expected in assumption


def test_the_pods_of_an_unlisted_owner_are_still_spread():
    others = [pod("sibling", "a", labels=WEB), pod("stranger", "b", {"cpu": "1"})]
    scheduler = Cluster([*TWO_NODES, *others]).scheduler
    assert scheduler.schedule(new_pod(labels=WEB)).node == "a"
    assert scheduler.schedule(new_pod(labels=WEB, metadata=OWNER)).node == "b"


@pytest.mark.parametrize(
    ("nodes", "expected"), [(2, "costs the same on 2 nodes"), (120, "stops at 100 candidates")]
)
def test_preemption_says_when_chance_decides(nodes, expected):
    names = [f"n{number:03}" for number in range(nodes)]
    scheduler = Cluster([*map(node, names), *(pod(name, name, {"cpu": "4"}) for name in names)]).scheduler
    asking = new_pod(requests={"cpu": "1"}, priority=5)
    decision = scheduler.schedule(asking)
    assert (decision.nominated_node, [each.name for each in decision.victims]) == ("n000", ["n000"])
    assert expected in decision.assumptions[0]
    assert "no PodDisruptionBudgets" in decision.assumptions[-1]
    assert scheduler.schedule(asking, preempt=False).victims == ()


def device_object(kind, name, **spec):
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize("nodes", [5, 150])
def test_replicas_with_claims_find_the_few_nodes_that_have_devices(nodes):
    names = [f"n{number:03}" for number in range(nodes)]
    slices = [
        device_object(
            "ResourceSlice",
            name,
            driver="gpu.example.com",
            nodeName=name,
            pool={"name": name, "generation": 1, "resourceSliceCount": 1},
            devices=[{"name": "gpu-0"}],
        )
        for name in names[-2:]
    ]
    claim = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    classes = [device_object("DeviceClass", "gpu"), device_object("ResourceClaimTemplate", "gpu", spec=claim)]
    scheduler = Cluster([*map(node, names), *slices, *classes]).scheduler
    decisions = []
    for number in range(3):
        plain = pod(f"p{number}", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}])
        replica = from_plain(plain, Pod)
        decisions.append(scheduler.schedule(replica))
        if decisions[-1].node:
            scheduler.reserve(replica, decisions[-1])
    assert [each.node for each in decisions] == [*names[-2:], None]
    assert decisions[-1].message == (
        f"0/{nodes} nodes are available: {nodes} cannot allocate all claims. still not schedulable, "
        f"preemption: 0/{nodes} nodes are available: {nodes} Preemption is not helpful for scheduling."
    )


def test_a_pod_uses_the_profile_of_its_scheduler():
    plugins = {
        "filter": {"disabled": [{"name": "NodeUnschedulable"}]},
        "score": {"enabled": [{"name": "Mine"}]},
    }
    config = scheduler_config(configuration(schedulerName="lenient", plugins=plugins))
    scheduler = Cluster([node("a", unschedulable=True)], config=config).scheduler
    assert scheduler.schedule(new_pod()).node is None
    assert scheduler.schedule(new_pod(schedulerName="lenient")).node == "a"
    assert "plugin Mine is not modelled" in scheduler.assumptions(new_pod(schedulerName="lenient"))[0]


ARGS = "profiles[0].pluginConfig[0].args"


@pytest.mark.parametrize(
    ("plain", "field"),
    [
        ({"kind": "Pod"}, "kind"),
        (
            configuration(plugins={"score": {"enabled": [{"name": "X", "weight": -1}]}}),
            "profiles[0].plugins.enabled[0].weight",
        ),
        (configuration(plugins={"scores": {}}), "profiles[0].plugins.scores"),
        (arguments("NodeResourcesFit", scoringStrategy={"type": "Most"}), f"{ARGS}.scoringStrategy.type"),
        (arguments("NodeResourcesFit", scoringStrategies={}), f"{ARGS}.scoringStrategies"),
        (
            arguments("NodeResourcesFit", scoringStrategy={"type": "RequestedToCapacityRatio"}),
            f"{ARGS}.scoringStrategy.requestedToCapacityRatio.shape",
        ),
        (arguments("PodTopologySpread", defaultConstraints=[{"maxSkew": 1}]), f"{ARGS}.defaultingType"),
    ],
)
def test_a_bad_configuration_names_its_field(plain, field):
    with pytest.raises(InputError) as caught:
        scheduler_config(plain, "scheduler.yaml")
    assert (caught.value.file, caught.value.field) == ("scheduler.yaml", field)


def test_1_37_says_whom_it_preempts_and_leaves_out_idle_claims():
    """The messages are those that users of 1.37 have published."""
    objects = [node("a"), pod("old", "a", {"cpu": "3"})]
    scheduler = Cluster(objects, Release.of("1.37")).scheduler
    opening = "0/1 nodes are available: 1 Insufficient cpu. preemption:"
    urgent = {"requests": {"cpu": "2"}, "priority": 10}
    assert scheduler.schedule(new_pod(**urgent)).message == (
        f"{opening} found a potential placement for pod on node a, preempting 1 victims"
    )
    assert scheduler.schedule(new_pod(**urgent, preemptionPolicy="Never")).message == (
        f"{opening} not eligible due to preemptionPolicy=Never."
    )


@pytest.mark.parametrize(("version", "lead"), [("1.35", 0), ("1.36", 48), ("1.37", 24)])
def test_an_image_volume_counts_as_one_more_image_from_1_37(version, lead):
    # Half of the nodes have the image, so it counts for 500 MiB, on a scale from 23 to 1,000 for each image.
    images = {"images": [{"names": ["model:1"], "sizeBytes": 1000 * 2**20}]}
    scheduler = Cluster([node("a", status=images), node("b")], Release.of(version)).scheduler
    scores = scheduler.scores(new_pod(volumes=[{"name": "model", "image": {"reference": "model:1"}}]))
    assert scores["a"] - scores["b"] == lead


@pytest.mark.parametrize(("version", "feasible"), [("1.36", ["a", "b"]), ("1.37", ["b"])])
def test_a_gated_pod_keeps_its_nominated_node_from_1_37(version, feasible):
    nominated = {"nominatedNodeName": "a"}
    gated = pod("gated", requests={"cpu": "3"}, status=nominated, schedulingGates=[{"name": "wait"}])
    scheduler = Cluster([*TWO_NODES, gated], Release.of(version)).scheduler
    assert list(scheduler.scores(new_pod(requests={"cpu": "2"}))) == feasible


def test_the_profiles_of_one_scheduler_respect_each_others_nominations():
    nominee = pod("nominee", requests={"cpu": "3"}, status={"nominatedNodeName": "a"}, schedulerName="batch")
    profiles = [{"schedulerName": name} for name in ("default-scheduler", "batch")]
    config = scheduler_config({"kind": "KubeSchedulerConfiguration", "profiles": profiles})
    scheduler = Cluster([*TWO_NODES, nominee], config=config).scheduler
    assert list(scheduler.scores(new_pod(requests={"cpu": "2"}))) == ["b"]
