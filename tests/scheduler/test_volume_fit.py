"""Volumes as `fit` meets them: in a manifest, against a dump."""

import json

from tests.command_line import kubeallot
from tests.scheduler.volume_builders import (
    NO_PROVISIONER,
    NODES,
    ZONE,
    as_manifest,
    bound,
    claim,
    claim_spec,
    storage_class,
    volume,
)

CONTAINERS = [{"name": "app", "image": "app"}]


def admitting_nodes(tmp_path, manifest, objects):
    status = {"allocatable": {"cpu": "4", "memory": "4Gi", "pods": "110"}}
    nodes = [
        {"kind": "Node", "metadata": {"name": n, "labels": own}, "status": status} for n, own in NODES.items()
    ]
    for name, items in ("manifest", manifest), ("cluster", [*nodes, *objects]):
        (tmp_path / f"{name}.json").write_text(json.dumps({"kind": "List", "items": items}))
    run = kubeallot("fit", tmp_path / "manifest.json", "-f", tmp_path / "cluster.json", "-o", "json")
    return sorted(each["node"] for each in run.json["results"] if each["verdict"] == "Admitted")


def test_applying_a_claim_again_leaves_it_bound(tmp_path):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    pod = {"kind": "Pod", "metadata": {"name": "db"}, "spec": {"containers": CONTAINERS, "volumes": volumes}}
    objects = [storage_class(), *bound(on={ZONE: "b"})]
    assert admitting_nodes(tmp_path, [as_manifest(claim()), pod], objects) == ["b1"]


def test_a_claim_template_may_name_its_class_in_the_older_way(tmp_path):
    metadata = {"name": "data", "annotations": {"volume.beta.kubernetes.io/storage-class": "late"}}
    templates = [{"metadata": metadata, "spec": claim_spec(storageClassName=None)}]
    spec = {"template": {"spec": {"containers": CONTAINERS}}, "volumeClaimTemplates": templates}
    workload = {"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}
    assert admitting_nodes(tmp_path, [workload], [storage_class(zones=["a"])]) == ["a1", "a2"]


def test_a_manifest_brings_its_own_volume_and_may_use_claims_that_the_dump_leaves_out(tmp_path):
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in ("data", "unlisted")]
    pod = {"kind": "Pod", "metadata": {"name": "db"}, "spec": {"containers": CONTAINERS, "volumes": volumes}}
    storage = claim(), storage_class(provisioner=NO_PROVISIONER), volume("pv", on={ZONE: "b"})
    assert admitting_nodes(tmp_path, [*map(as_manifest, storage), pod], []) == ["b1"]
