import pytest

from tests.scheduler.volume_builders import ALL, ZONE, StorageCluster, bound, pod

EXCLUSIVE = bound(modes=["ReadWriteOncePod"])
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"


def test_a_read_write_once_pod_claim_has_one_user():
    cluster = StorageCluster(*EXCLUSIVE, pod("data", on="a1", metadata={"namespace": "other"}))
    first = cluster.place(pod("data", name="first"))
    assert cluster.feasible(pod("data")) == []
    figures = cluster.refusals(pod("data"))["b1"].figures
    assert (figures["claim"], figures["holder"]) == ("default/data", "default/first")
    assert cluster.feasible(first) == [first.spec.node_name]
    cluster.scheduler.remove_pod(first)
    assert cluster.feasible(pod("data")) == ALL


def test_preemption_frees_a_read_write_once_pod_claim():
    running = pod("data", name="holder", on="a2"), pod(on="a1"), pod(on="a2")
    decision = StorageCluster(*EXCLUSIVE, *running).scheduler.schedule(pod("data", priority=10))
    assert (decision.nominated_node, [each.name for each in decision.victims]) == ("a2", ["holder"])


@pytest.mark.parametrize(
    ("kind", "disk", "different", "can_be_read_by_both"),
    [
        ("awsElasticBlockStore", {"volumeID": "vol-1"}, {"volumeID": "vol-2"}, False),
        ("gcePersistentDisk", {"pdName": "one"}, {"pdName": "two"}, True),
        ("iscsi", {"iqn": "one"}, {"iqn": "two"}, True),
        ("rbd", {"monitors": ["m1", "m2"], "image": "one"}, {"monitors": ["m3"]}, True),
        ("rbd", {"monitors": ["m1"], "image": "one"}, {"pool": "other"}, True),
    ],
)
def test_inline_disks_conflict_on_one_node(kind, disk, different, can_be_read_by_both):
    read_only = {kind: disk | {"readOnly": True}}
    cluster = StorageCluster(pod(read_only, on="a1"))
    assert cluster.feasible(pod({kind: disk})) == ["a2", "b1"]
    assert cluster.messages(pod({kind: disk})) == {"node(s) had no available disk"}
    assert cluster.feasible(pod({kind: disk | different})) == ALL
    assert ("a1" in cluster.feasible(pod(read_only))) == can_be_read_by_both


@pytest.mark.parametrize(
    ("labels", "feasible"),
    [
        ({ZONE: "a"}, ["a", "none"]),
        ({BETA_ZONE: "a"}, ["a", "beta", "none"]),
        ({ZONE: "a__ b"}, ["a", "b", "none"]),
        ({ZONE: "a", REGION: "west"}, ["none"]),
        ({ZONE: "a__"}, ["a", "b", "beta", "none"]),
    ],
)
def test_a_volumes_zone_labels(labels, feasible):
    nodes = {"a": {ZONE: "a"}, "b": {ZONE: "b"}, "beta": {BETA_ZONE: "a"}, "none": {}}
    cluster = StorageCluster(*bound(labels=labels), nodes=nodes)
    assert cluster.feasible(pod("data")) == feasible
    for refusal in cluster.refusals(pod("data")).values():
        assert (refusal.message, refusal.figures["volume"]) == (
            "node(s) had no available volume zone",
            "pv-data",
        )
