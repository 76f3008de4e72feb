"""Diagnostic bundles, as folders and as archives."""

import io
import json
import shutil
import sys
import tarfile

import pytest
import yaml

from kubeallot.api.errors import InputError
from kubeallot.inputs.formats import archives
from kubeallot.inputs.snapshots.files import read_snapshot
from tests.inputs.objects import listed, node, running, write
from tests.inputs.shop import event

NODE, POD = node("n1"), running("web", "default", uid="u")
EVENT = event("a", "Warning", "Evicted", "low on memory")
LONGHORN = {"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "other"}}
MACHINE = {"topology": [{"node_id": 0, "cores": [{"core_id": n, "thread_ids": [n]} for n in range(4)]}]}
SUMMARY = {"pods": [{"podRef": {"uid": "u"}, "containers": [{"name": "app", "memory": {"usageBytes": 5}}]}]}


def bare(item):
    return {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}


def linked(name, target):
    link, packed = tarfile.TarInfo(name), io.BytesIO()
    link.type, link.linkname = tarfile.SYMTYPE, target
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(link)
    return packed.getvalue()


def tarred(files, mode="w:gz"):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


GATHERED = "must-gather.local.1/quay-io-image"
LAYOUTS = {
    "support bundle": {
        "version.yaml": {"apiVersion": "troubleshoot.sh/v1beta2", "kind": "SupportBundle"},
        "cluster-info/cluster_version.json": {"info": {"gitVersion": "v1.34.3"}},
        "cluster-resources/nodes.json": {"metadata": {}, "items": [bare(NODE)]},
        "cluster-resources/pods/default.json": [bare(POD)],
        "cluster-resources/pods/logs/default/web/app.log": "{{",
        "cluster-resources/events/shop.json": listed(bare(EVENT)),
        "cluster-resources/custom-resource-definitions.json": {"items": [{"metadata": {}, "spec": {}}]},
        "cluster-resources/custom-resources/nodes.longhorn.io/storage.yaml": [bare(LONGHORN)],
        "node-metrics/n1.json": SUMMARY,
    },
    "must-gather": {
        "must-gather.local.1/timestamp": "2026",
        f"{GATHERED}/cluster-scoped-resources/core/nodes/n1.yaml": yaml.safe_dump(NODE),
        f"{GATHERED}/namespaces/default/core/pods.yaml": yaml.safe_dump(listed(POD) | {"kind": "PodList"}),
        f"{GATHERED}/namespaces/default/core/secrets.yaml": "{{",
        f"{GATHERED}/namespaces/default/pods/web/web.yaml": yaml.safe_dump(POD),
        f"{GATHERED}/namespaces/shop/core/events.yaml": yaml.safe_dump(listed(EVENT)),
        f"{GATHERED}/nodes/n1/sysinfo.tgz": tarred({"machineinfo.json": json.dumps(MACHINE).encode()}),
        f"{GATHERED}/nodes/n1/dmesg": "booted",
    },
    "Insights": {
        "config/node/n1.json": bare(NODE),
        "config/node/logs/n1.log": "{{",
        "config/pod/default/web.json": bare(POD),
        "config/clusteroperator/dns.json": {"metadata": {"name": "dns"}, "spec": {}},
        "events/shop.json": {"items": [{"namespace": "shop", "reason": "Evicted", "type": "Warning"}]},
    },
    "a snapshot": {"cluster.json": listed(NODE, POD, EVENT), "nodes/n1/machine.json": MACHINE},
}


def laid_out(tmp_path, layout, packing="folder"):
    for name, content in LAYOUTS[layout].items():
        write(tmp_path / "bundle" / name, content)
    if packing == "folder":
        return str(tmp_path / "bundle")
    return shutil.make_archive(tmp_path / "packed", packing, tmp_path, "bundle")


@pytest.mark.parametrize("packing", ["folder", "tar", "gztar", "xztar", "zip"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_in_every_packing(tmp_path, layout, packing):
    snapshot = read_snapshot([laid_out(tmp_path, layout, packing)])
    assert (list(snapshot.nodes), list(snapshot.pods), snapshot.warnings) == (["n1"], ["default/web"], [])
    assert [each.plain["reason"] for each in snapshot.documents["Event"]] == ["Evicted"]
    assert "pods of" in snapshot.assumptions[0]
    if layout == "support bundle":
        assert (snapshot.server_version, snapshot.node_files["n1"].memory_usage) == (
            "v1.34.3",
            {"u": {"app": 5}},
        )
    elif layout != "Insights":
        assert len(snapshot.node_files["n1"].machine.cpus) == 4


def test_an_archive_may_be_piped_in(tmp_path, monkeypatch):
    with open(laid_out(tmp_path, "Insights", "gztar"), "rb") as archive:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(archive))
        assert list(read_snapshot(["-"]).pods) == ["default/web"]


def test_only_a_bundles_nodes_and_pods_must_be_readable(tmp_path):
    path = laid_out(tmp_path, "support bundle")
    write(tmp_path / "bundle/cluster-resources/events/shop.json", '{"items": [')
    write(tmp_path / "bundle/cluster-resources/pods-errors.json", {"batch": "pods is forbidden"})
    snapshot = read_snapshot([path])
    assert "shop.json" in snapshot.warnings[0]
    assert "some pods were not collected" in snapshot.assumptions[0]
    write(tmp_path / "bundle/cluster-resources/pods/default.json", '{"items": [')
    with pytest.raises(InputError, match=r"default\.json: .*cut short"):
        read_snapshot([path])


def test_two_bundles_are_not_merged(tmp_path):
    for name in "ab":
        laid_out(tmp_path / name, "Insights")
    with pytest.raises(InputError, match="holds several bundles"):
        read_snapshot([str(tmp_path)])


TWO_FILES = {"a.json": json.dumps(NODE).encode(), "b.json": json.dumps(POD).encode()}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (tarred(TWO_FILES)[:-8], "damaged or cut short"),
        (tarred(TWO_FILES, "w")[:1100], "damaged or cut short"),
        (tarred(TWO_FILES, "w")[:1024], "damaged or cut short"),
        (b"PK\x03\x04\0\0\1", "damaged or cut short"),
        (tarred({"big.log": bytes(17 << 20)}), "more than the limit of 16 MiB"),
        (tarred({f"{number}.txt": b"" for number in range(11)}), "more than 10 files"),
        (tarred({"../a.json": TWO_FILES["a.json"]}), "leads out of the archive"),
        (linked("pods.json", "/elsewhere/pods.json"), "pods.json is a link"),
    ],
    ids=range(8),
)
def test_a_faulty_archive_is_refused(tmp_path, monkeypatch, content, words):
    monkeypatch.setattr(archives, "MOST_MEMBERS", 10)
    with pytest.raises(InputError, match=f"packed: .*{words}"):
        read_snapshot([write(tmp_path / "packed", content)])


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_what_the_real_kubectl_dumps(shop, tmp_path, output):
    dump = "cluster-info", "dump", "--all-namespaces", f"--output={output}"
    shop.cluster.kubectl(*dump, f"--output-directory={tmp_path}/dump")
    printed = write(tmp_path / "printed", shop.cluster.kubectl(*dump))
    from_folder, from_text = (read_snapshot([each]) for each in (f"{tmp_path}/dump", printed))
    assert (len(from_folder.nodes), len(from_folder.pods), from_folder.warnings) == (3, 7, [])
    assert (from_text.nodes, from_text.pods) == (from_folder.nodes, from_folder.pods)
    assert "Preempted" in {each.plain["reason"] for each in from_text.documents["Event"]}


def test_a_log_may_hold_anything(tmp_path):
    log = (
        b"==== START logs for container a of pod b/c ====\n%s==== END logs for container a of pod b/c ====\n"
    )
    text = json.dumps(NODE).encode() + b"\n" + log % (b"\0\xff" + json.dumps(node("n2")).encode())
    snapshot = read_snapshot([write(tmp_path / "dump", text + json.dumps(POD).encode())])
    assert (list(snapshot.nodes), list(snapshot.pods)) == (["n1"], ["default/web"])
    with pytest.raises(InputError, match="cut short inside a container's log"):
        read_snapshot([write(tmp_path / "dump", text[:-20])])
