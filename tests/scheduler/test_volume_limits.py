import random

import pytest

from kubeallot.api.documents import Document
from tests.scheduler.volume_builders import (
    ALL,
    DRIVER,
    HOST,
    KINDS,
    ZONE,
    StorageCluster,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    pod,
    storage_class,
    volume,
)

EBS = "ebs.csi.aws.com"


def ebs(volume_id):
    return {"awsElasticBlockStore": {"volumeID": volume_id}}


def test_a_shared_volume_counts_once():
    running = pod("old", on="a1"), pod("old", on="a1")
    cluster = StorageCluster(*bound("old"), *bound("x"), *bound("y"), *running, csi_node("a1", 2))
    assert cluster.feasible(pod("x", "x", "old")) == ALL
    assert cluster.feasible(pod("x", "y")) == ["a2", "b1"]
    refusal = cluster.refusals(pod("x", "y"))["a1"]
    assert refusal.message == "node(s) exceed max volume count"
    assert refusal.figures == {
        "filter": "NodeVolumeLimits",
        "driver": DRIVER,
        "limit": 2,
        "attached": 1,
        "new": 2,
    }


def test_a_node_above_its_limit_takes_a_pod_that_adds_no_volume():
    cluster = StorageCluster(*bound("old"), pod("old", on="a1"), csi_node("a1", 0))
    assert cluster.feasible(pod("old")) == ALL


def test_an_unbound_claim_counts_for_its_provisioner():
    running = claim("old"), pod("old", "absent", on="a1")
    cluster = StorageCluster(
        claim(), storage_class(), *running, csi_node("a1", 1), csi_node("a2", 0, driver=EBS)
    )
    assert cluster.feasible(pod("data")) == ["a2", "b1"]


def test_a_volume_attachment_counts_even_against_its_own_volume():
    cluster = StorageCluster(*bound(), csi_node("a1", 1))
    assert cluster.feasible(pod("data")) == ALL
    cluster.objects.put(Document("VolumeAttachment", attachment("pv-data", "a1")))
    assert cluster.feasible(pod("data")) == ["a2", "b1"]


def test_the_attachment_of_a_running_pods_volume_adds_nothing():
    running = *bound("old"), pod("old", on="a1"), attachment("pv-old", "a1"), attachment("gone", "a1")
    assert StorageCluster(*bound(), *running, csi_node("a1", 2)).feasible(pod("data")) == ALL


def test_in_tree_disks_count_for_their_csi_driver():
    old = bound("old", csi={"driver": EBS, "volumeHandle": "vol-1"})
    in_tree = *bound(csi=None, **ebs("vol-2")), storage_class(provisioner="kubernetes.io/aws-ebs")
    cluster = StorageCluster(*old, *in_tree, pod("old", on="a1"), csi_node("a1", 1, driver=EBS))
    for source in ("data", ebs("vol-3"), ephemeral()):
        assert cluster.feasible(pod(source)) == ["a2", "b1"]
    assert cluster.feasible(pod(ebs("aws://zone-a/vol-1"))) == ALL


@pytest.mark.parametrize(("version", "feasible"), [("1.35", ["a2", "b1"]), ("1.36", ["b1"])])
def test_portworx_volumes_count_on_more_nodes_in_later_releases(version, feasible):
    migrated = csi_node("a1", 0, driver="pxd.portworx.com", migrated="kubernetes.io/portworx-volume")
    cluster = StorageCluster(migrated, csi_node("a2", 0, driver="pxd.portworx.com"), version=version)
    assert cluster.feasible(pod({"portworxVolume": {"volumeID": "1"}})) == feasible


@pytest.mark.parametrize(
    ("version", "gate", "opts_in", "is_checked"),
    [
        ("1.35", None, True, False),
        ("1.35", True, False, True),
        ("1.36", True, False, False),
        ("1.36", True, True, True),
        ("1.37", None, True, True),
    ],
)
def test_the_driver_may_have_to_be_installed(version, gate, opts_in, is_checked):
    objects = *bound(), csi_driver(preventPodSchedulingIfMissing=opts_in), csi_node("a1")
    cluster = StorageCluster(*objects, version=version, gates={"VolumeLimitScaling": gate} if gate else None)
    assert cluster.feasible(pod("data")) == (["a1"] if is_checked else ALL)
    message = f"{DRIVER} CSI driver is not installed on the node"
    assert cluster.messages(pod("data")) == ({message} if is_checked else set())


def test_replicas_fill_the_limits():
    cluster = StorageCluster(storage_class(), *(csi_node(name, 2) for name in ALL))
    assert sum(cluster.place(pod(ephemeral())) is not None for _ in range(8)) == 6


@pytest.mark.parametrize("seed", range(15))
def test_remembered_answers_equal_those_of_a_cluster_that_is_loaded_afresh(seed):
    chance = random.Random(seed)
    nodes = {f"n{number}": {ZONE: "abc"[number % 3]} for number in range(9)}
    names = [f"c{number}" for number in range(8)]

    # In the first case all storage is local to a node, and in the second it is shared by a zone.
    places = [[{HOST: name} for name in nodes], [{ZONE: zone} for zone in "ab"]]
    places = [*places, [None, *places[0], *places[1]]][seed % 3]

    def any_capacity(number):
        topology = {"matchLabels": chance.choice(places)}
        return capacity(f"c{number}", f"{chance.randint(10, 30)}Gi", nodeTopology=topology)

    def any_volume(name):
        on = chance.choice(places)
        return volume(name, f"{chance.randint(5, 15)}Gi", on=on, **chance.choice([{}, {"csi": None}]))

    cluster = StorageCluster(
        storage_class(zones=["a", "b"]),
        csi_driver(storageCapacity=True),
        *map(any_capacity, range(4)),
        *(csi_node(name, chance.randint(0, 3)) for name in nodes),
        *(claim(name, f"{chance.randint(5, 15)}Gi") for name in names),
        *(any_volume(f"pv{number}") for number in range(5)),
        nodes=nodes,
    )
    running = []
    for step in range(20):
        asked = pod(*chance.sample([*names, ephemeral(), ephemeral("6Gi")], chance.randint(1, 2)))
        stored = [
            {**each.plain, "kind": kind}
            for kind in (*KINDS, "VolumeAttachment")
            for each in cluster.objects.documents(kind)
        ]
        afresh = StorageCluster(*stored, *running, nodes=nodes)
        for each in asked, pod(ephemeral()):
            assert cluster.feasible(each) == afresh.feasible(each)
        running += filter(None, [cluster.place(asked)])
        if step % 6 == 5:
            node = chance.choice(list(nodes))
            changed = chance.choice([csi_node(node, 1), attachment("pv0", node), any_volume(f"later{step}")])
            cluster.objects.put(Document(changed["kind"], changed))
        if running and step % 4 == 3:
            cluster.scheduler.remove_pod(running.pop(0))
