"""What `collect` saves of storage objects gives the answers that the whole objects give."""

import json

import pytest

from kubeallot.api.codec import from_plain
from kubeallot.api.documents import Document
from kubeallot.api.pod import Pod
from kubeallot.inputs.snapshots.redaction import saved_document, saved_pod
from tests.scheduler.volume_builders import (
    ALL,
    DRIVER,
    HOST,
    NO_PROVISIONER,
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

SECRET = "hunter2"
EBS = {"awsElasticBlockStore": {"volumeID": "vol-1"}}
RBD = {"rbd": {"monitors": ["m1"], "image": "one", "keyring": SECRET, "secretRef": {"name": SECRET}}}
CSI = {
    "driver": DRIVER,
    "volumeHandle": "one",
    "volumeAttributes": {"password": SECRET},
    "nodeStageSecretRef": {"name": SECRET},
}


def annotated(key, value):
    return {"annotations": {key: value, "kubectl.kubernetes.io/last-applied-configuration": SECRET}}


DEFAULT = annotated("storageclass.kubernetes.io/is-default-class", "true")
CASES = {
    "affinity": ("data", bound(on={ZONE: "a"}, csi=CSI, mountOptions=[f"password={SECRET}"])),
    "zone label": ("data", bound(labels={ZONE: "b"})),
    "selected node": (
        "data",
        [claim(metadata=annotated("volume.kubernetes.io/selected-node", "a1")), storage_class()],
    ),
    "class annotation": (
        "data",
        [
            claim(metadata=annotated("volume.beta.kubernetes.io/storage-class", "other")),
            storage_class("other", zones=["b"]),
        ],
    ),
    "default class": (
        ephemeral(storageClassName=None),
        [storage_class(zones=["a"], metadata=DEFAULT) | {"parameters": {"key": SECRET}}],
    ),
    "static volumes": (
        "data",
        [
            claim(volumeMode="Block", volumeAttributesClassName="fast"),
            storage_class(provisioner=NO_PROVISIONER),
            volume("one", on={HOST: "a1"}, volumeMode="Block", volumeAttributesClassName="fast"),
            volume("two", on={HOST: "a2"}, volumeMode="Block"),
        ],
    ),
    "capacity": (
        ephemeral(),
        [
            storage_class(),
            csi_driver(storageCapacity=True),
            capacity("a", "1Ti", maximumVolumeSize="1Gi"),
            capacity("b", "1Ti"),
        ],
    ),
    "attachment": ("data", [*bound(csi=CSI), csi_node("a1", 1), attachment("pv-data", "a1")]),
    "installed driver": ("data", [*bound(), csi_driver(preventPodSchedulingIfMissing=True), csi_node("a1")]),
    "migration": (
        "data",
        [*bound(on={ZONE: "a"}, csi=None, **EBS), csi_node("a1", migrated="kubernetes.io/aws-ebs")],
    ),
    "inline disk": (RBD, [pod(RBD, on="a1")]),
}


def saved(each):
    return saved_pod(each) if isinstance(each, Pod) else saved_document(Document(each["kind"], each))


@pytest.mark.parametrize("name", CASES)
def test_saved_objects_give_the_same_answer_and_hold_no_secret(name):
    source, objects = CASES[name]
    asked = pod(source)
    text = json.dumps([saved(each) for each in (asked, *objects)])
    assert SECRET not in text
    asked_again, *again = (
        from_plain(each, Pod) if each["kind"] == "Pod" else each for each in json.loads(text)
    )
    refusals = StorageCluster(*objects, version="1.37").refusals(asked)
    assert 0 < len(refusals) < len(ALL)
    assert StorageCluster(*again, version="1.37").refusals(asked_again) == refusals
