import pytest

from kubeallot.api.documents import Document
from kubeallot.api.storage import PersistentVolume, PersistentVolumeClaim
from kubeallot.scheduler.config import scheduler_config
from tests.scheduler.volume_builders import (
    ALL,
    HOST,
    KINDS,
    NO_PROVISIONER,
    ZONE,
    StorageCluster,
    as_manifest,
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

UNBOUND = "pod has unbound immediate PersistentVolumeClaims"
NODE_CONFLICT = "node(s) didn't match PersistentVolume's node affinity"
BIND_CONFLICT = "node(s) didn't find available persistent volumes to bind"
LOCAL = storage_class(provisioner=NO_PROVISIONER)
DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
DEFAULT = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}


def volume_of(cluster, name):
    return cluster.objects.get(PersistentVolumeClaim, name, "default").spec.volume_name


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([], 'persistentvolumeclaim "data" not found'),
        (
            [claim(phase="Lost", volumeName="gone")],
            'persistentvolumeclaim "data" bound to non-existent persistentvolume "gone"',
        ),
        ([claim(metadata=DELETED)], 'persistentvolumeclaim "data" is being deleted'),
        ([claim(), storage_class(immediate=True)], UNBOUND),
        ([claim()], UNBOUND),
        ([claim(storageClassName=None), storage_class(metadata=DEFAULT)], UNBOUND),
        ([claim(volumeName="pv"), volume("pv"), storage_class()], UNBOUND),
        ([as_manifest(claim()), storage_class(provisioner=NO_PROVISIONER, immediate=True)], UNBOUND),
        ([as_manifest(claim(volumeName="pv")), volume("pv", "1Gi")], UNBOUND),
        ([bound()[0]], 'persistentvolume "pv-data" not found'),
    ],
)
def test_a_claim_that_stops_the_pod_before_any_node_is_tried(objects, message):
    cluster = StorageCluster(*objects)
    assert cluster.scheduler.schedule(pod("data")).message.startswith(f"0/3 nodes are available: {message}.")
    assert cluster.refusals(pod("data"))["a1"].figures["claim"] == "default/data"


def test_a_bound_volume_ties_the_pod_to_its_topology():
    cluster = StorageCluster(*bound(on={ZONE: "a"}))
    assert cluster.feasible(pod("data")) == ["a1", "a2"]
    refusal = cluster.refusals(pod("data"))["b1"]
    assert refusal.message == NODE_CONFLICT
    assert refusal.figures == {
        "filter": "VolumeBinding",
        "claim": "default/data",
        "volume": "pv-data",
        "topology": f"{ZONE}=a",
    }


def test_match_fields_in_a_volumes_affinity_refuse_nothing():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a1"]}]}
    cluster = StorageCluster(*bound(nodeAffinity={"required": {"nodeSelectorTerms": [term]}}))
    assert cluster.feasible(pod("data")) == ALL


def test_a_node_gets_every_reason_that_applies():
    cluster = StorageCluster(*bound(on={ZONE: "a"}), claim("more"), LOCAL)
    assert cluster.refusals(pod("more", "data"))["b1"].message == f"{NODE_CONFLICT}, {BIND_CONFLICT}"


@pytest.mark.parametrize("labels", [None, {ZONE: "a"}])
def test_a_migrated_node_is_matched_by_the_drivers_zone_label(labels):
    own = "topology.ebs.csi.aws.com/zone"
    nodes = {"in-tree": {ZONE: "a"}, "migrated": {own: "a"}, "unlabelled": {ZONE: "a"}}
    csi_nodes = [csi_node(name, migrated="kubernetes.io/aws-ebs") for name in ("migrated", "unlabelled")]
    disk = {"csi": None, "awsElasticBlockStore": {"volumeID": "vol-1"}}
    objects = bound(labels=labels, on=None if labels else {ZONE: "a"}, **disk)
    assert StorageCluster(*objects, *csi_nodes, nodes=nodes).feasible(pod("data")) == ["in-tree", "migrated"]


@pytest.mark.parametrize(
    "unsuitable",
    [
        {"size": "9Gi"},
        {"accessModes": ["ReadOnlyMany"]},
        {"volumeMode": "Block"},
        {"volumeAttributesClassName": "fast"},
        {"storageClassName": "other"},
        {"phase": "Released"},
        {"phase": "Pending"},
        {"metadata": {"labels": {"tier": "cold"}}},
        {"metadata": DELETED},
        {"metadata": {"annotations": {"volume.beta.kubernetes.io/storage-class": "other"}}},
        {"claimRef": {"namespace": "default", "name": "other"}},
        {"claimRef": {"namespace": "default", "name": "data", "uid": "of-an-earlier-claim"}},
    ],
)
def test_a_static_volume_has_to_suit_the_claim(unsuitable):
    selector = {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}
    volumes = volume("good", on={HOST: "a2"}), volume("bad", on={HOST: "b1"}, **unsuitable)
    assert StorageCluster(claim(selector=selector), LOCAL, *volumes).feasible(pod("data")) == ["a2"]


def test_a_volume_that_is_reserved_for_the_claim_rules_out_the_others():
    reserved = volume("mine", on={HOST: "b1"}, claimRef={"namespace": "default", "name": "data"})
    cluster = StorageCluster(claim(), LOCAL, reserved, volume("free"))
    assert cluster.feasible(pod("data")) == ["b1"]
    assert cluster.refusals(pod("data"))["a1"].figures["volume"] == "mine"


def test_the_smallest_claim_takes_the_smallest_volume_first():
    volumes = (
        volume("huge", "99Gi"),
        volume("large", "20Gi", on={ZONE: "a"}),
        volume("small", on={HOST: "a1"}),
    )
    cluster = StorageCluster(claim("big", "8Gi"), claim("little", "1Gi"), LOCAL, *volumes)
    assert cluster.feasible(pod("big", "little")) == ["a1", "a2"]
    cluster.place(pod("big", "little"), "a1")
    assert (volume_of(cluster, "little"), volume_of(cluster, "big")) == ("small", "large")


def test_a_claim_that_is_being_provisioned_allows_only_its_node():
    selected = {"annotations": {"volume.kubernetes.io/selected-node": "a2"}}
    cluster = StorageCluster(claim(metadata=selected), storage_class(), volume("free"))
    assert cluster.feasible(pod("data")) == ["a2"]
    assert cluster.refusals(pod("data"))["a1"].figures["selectedNode"] == "a2"


def test_allowed_topologies_limit_new_volumes_but_not_existing_ones():
    cluster = StorageCluster(claim(), storage_class(zones=["b"]), volume("old", on={HOST: "a1"}))
    assert cluster.feasible(pod("data")) == ["a1", "b1"]
    assert cluster.refusals(pod("data"))["a2"].figures["topology"] == f"{ZONE}=b"


@pytest.mark.parametrize(
    ("in_zone_b", "feasible"),
    [
        (capacity("b", "10Gi"), ["b1"]),
        (capacity("b", "1Ti", maximumVolumeSize="9Gi"), []),
        (capacity("b", "1Gi", maximumVolumeSize="10Gi"), ["b1"]),
        (capacity("b", None), []),
        (capacity("b", "1Ti", storageClassName="other"), []),
        (capacity("b", "1Ti", nodeTopology=None), []),
        (capacity("b", "1Ti", nodeTopology={}), ALL),
    ],
)
def test_storage_capacity(in_zone_b, feasible):
    objects = claim(), storage_class(), capacity("a", "5Gi"), in_zone_b
    assert StorageCluster(*objects, csi_driver(storageCapacity=True)).feasible(pod("data")) == feasible
    assert StorageCluster(*objects, csi_driver()).feasible(pod("data")) == ALL


def test_replicas_use_up_storage_capacity():
    cluster = StorageCluster(storage_class(), csi_driver(storageCapacity=True), capacity("b", "25Gi"))
    assert [bool(cluster.place(pod(ephemeral()))) for _ in range(3)] == [True, True, False]
    refusal = cluster.refusals(pod(ephemeral()))["b1"]
    assert refusal.message == "node(s) did not have enough free storage"
    assert (refusal.figures["requestedBytes"], refusal.figures["availableBytes"]) == (10 << 30, 5 << 30)


def test_replicas_use_up_static_volumes_in_their_own_fork_only():
    cluster = StorageCluster(LOCAL, volume("one", on={HOST: "a2"}), volume("two", on={HOST: "b1"}))
    assert cluster.feasible(pod(ephemeral())) == ["a2", "b1"]
    untouched = cluster.scheduler.fork(cluster.objects.fork(), cluster.devices)
    placed = [cluster.place(pod(ephemeral())) for _ in range(3)]
    assert [each and each.spec.node_name for each in placed] == ["a2", "b1", None]
    assert sorted(untouched.scores(pod(ephemeral()))) == ["a2", "b1"]
    cluster.objects.put(Document("PersistentVolume", volume("three", on={HOST: "a1"})))
    assert cluster.feasible(pod(ephemeral())) == ["a1"]


@pytest.mark.parametrize(
    ("evidence", "feasible"),
    [
        ([], ["a1", "a2"]),
        ([csi_node("a2", keys=[HOST])], ["a2"]),
        ([csi_node("a2", keys=[])], ALL),
        (bound("sibling", on={HOST: "b1"}), ["a2"]),
    ],
)
def test_a_replacement_is_tied_to_the_volume_that_was_provisioned(evidence, feasible):
    cluster = StorageCluster(claim(), storage_class(), *evidence)
    assert "A new volume of class late is taken to be tied" in cluster.assumed(pod("data"))
    cluster.scheduler.remove_pod(cluster.place(pod("data"), "a2"))
    assert cluster.feasible(pod("data")) == feasible


def test_a_successor_of_the_same_name_gets_a_new_ephemeral_volume():
    cluster = StorageCluster(storage_class())
    cluster.scheduler.remove_pod(cluster.place(pod(ephemeral(), name="db-0"), "a1"))
    cluster.objects.put(Document("PersistentVolume", volume("unrelated", "1Gi")))
    assert cluster.place(pod(ephemeral(), name="db-0"), "b1")
    assert len(cluster.objects.of(PersistentVolume)) == 3


def test_a_new_claim_gets_the_newest_default_class():
    older, newer = ({**DEFAULT, "creationTimestamp": f"2026-01-0{day}T00:00:00Z"} for day in (1, 2))
    classes = storage_class("a", zones=["a"], metadata=older), storage_class("b", zones=["b"], metadata=newer)
    cluster = StorageCluster(*classes)
    assert cluster.feasible(pod(ephemeral(storageClassName=None))) == ["b1"]
    assert cluster.messages(pod(ephemeral(storageClassName=""))) == {UNBOUND}


def test_an_existing_pod_needs_its_own_ephemeral_claim():
    existing = pod(ephemeral(), name="job", metadata={"resourceVersion": "7"})
    assert StorageCluster(storage_class()).messages(existing) == {
        'waiting for ephemeral volume controller to create the persistentvolumeclaim "job-v0"'
    }
    assert StorageCluster(storage_class(), claim("job-v0")).messages(existing) == {
        "PVC default/job-v0 was not created for pod default/job (pod is not owner)"
    }
    owned, _ = bound("job-v0")
    owned["metadata"]["ownerReferences"] = [{"kind": "Pod", "uid": existing.uid, "controller": True}]
    assert StorageCluster(owned).messages(existing) == {
        "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
    }


def test_an_immediate_claim_from_a_manifest_is_provisioned():
    cluster = StorageCluster(as_manifest(claim()), storage_class(immediate=True, zones=["a"]))
    assert cluster.feasible(pod("data")) == ["a1", "a2"]
    assert "Class late binds immediately" in cluster.assumed(pod("data"))


@pytest.mark.parametrize("named", [None, "pv"])
def test_an_immediate_claim_from_a_manifest_is_bound_to_a_volume_that_suits_it(named):
    objects = as_manifest(claim(volumeName=named)), as_manifest(volume("pv", on={HOST: "b1"}))
    cluster = StorageCluster(*objects, storage_class(immediate=True))
    assert cluster.feasible(pod("data")) == ["b1"]
    cluster.place(pod("data"))
    assert cluster.objects.get(PersistentVolume, "pv").spec.claim_ref.name == "data"


@pytest.mark.parametrize(
    ("objects", "unlisted", "named"),
    [
        ([], "PersistentVolumeClaim", "PersistentVolumeClaims"),
        ([bound()[0]], "PersistentVolume", "PersistentVolumes"),
        ([claim(), LOCAL], "PersistentVolume", "PersistentVolumes"),
        ([as_manifest(claim())], "PersistentVolume", "PersistentVolumes"),
        ([claim(), *bound("sibling")], "StorageClass", "StorageClasses"),
        ([as_manifest(claim())], "StorageClass", "StorageClasses"),
        (bound(), "CSINode", "CSINodes"),
        ([claim(), storage_class()], "CSIDriver", "CSIDrivers"),
        ([claim(), storage_class(), csi_driver(storageCapacity=True)], "CSIStorageCapacity", "CSIStorageCap"),
    ],
)
def test_a_kind_that_is_not_listed_is_an_assumption(objects, unlisted, named):
    cluster = StorageCluster(*objects, unlisted=[unlisted])
    assert cluster.feasible(pod("data")) == ALL
    assert f"The input lists no {named}" in cluster.assumed(pod("data"))


def test_a_pending_claim_of_an_unlisted_class_that_no_volume_has_stays_pending():
    cluster = StorageCluster(claim(), unlisted=["StorageClass"])
    assert cluster.messages(pod("data")) == {UNBOUND}
    assert "The class is taken not to exist" in cluster.assumed(pod("data"))


def test_a_simulated_claim_does_not_make_other_claims_missing():
    cluster = StorageCluster(unlisted=KINDS)
    assert cluster.place(pod(ephemeral()))
    assert cluster.feasible(pod("data")) == ALL


@pytest.mark.parametrize("source", [{"persistentVolumeClaim": {}}, {"ephemeral": {}}])
def test_a_volume_as_the_first_release_saved_it_is_an_assumption(source):
    cluster = StorageCluster()
    assert cluster.feasible(pod(source)) == ALL
    assert "kubeallot 0.1" in cluster.assumed(pod(source))


def test_nothing_is_assumed_where_it_could_not_matter():
    assert StorageCluster(unlisted=KINDS).assumed(pod({"emptyDir": {}})) == ""
    unlisted = ["StorageClass", "CSINode", "CSIDriver"]
    assert StorageCluster(*bound(csi=None), unlisted=unlisted).assumed(pod("data")) == ""


def test_the_score_favours_the_most_free_storage_where_the_gate_is_on():
    tracked = storage_class(), csi_driver(storageCapacity=True), capacity("a", "20Gi"), capacity("b", "100Gi")
    objects = claim(), *tracked, volume("old", "40Gi", on={HOST: "a2"})
    off, on = (
        StorageCluster(*objects, gates={"StorageCapacityScoring": gate}).scheduler.scores(pod("data"))
        for gate in (False, True)
    )
    assert {name: on[name] - off[name] for name in ALL} == {"a1": 50, "a2": 75, "b1": 90}


def test_a_configured_shape_can_favour_the_least_free_storage():
    shape = [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]
    profile = {"pluginConfig": [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 9, "shape": shape}}]}
    config = scheduler_config({"kind": "KubeSchedulerConfiguration", "profiles": [profile]})
    objects = claim(), LOCAL, volume("large", "1Ti", on={HOST: "a2"}), volume("tight", on={HOST: "b1"})
    clusters = (StorageCluster(*objects, version="1.37", config=each) for each in (None, config))
    assert [each.scheduler.schedule(pod("data")).node for each in clusters] == ["a2", "b1"]
