"""Every snapshot that was saved from a real kubelet and API server reads in full."""

import json

from kubeallot.api.codec import from_plain
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.checkpoint.states import KINDS
from kubeallot.inputs.snapshots.files import read_snapshot
from tests.recorded import cases, write_files


@cases("snapshots-")
def test_reads_objects_and_node_files(case, tmp_path):
    write_files(case["files"], tmp_path)
    snapshot = read_snapshot([str(tmp_path / "snapshot")])

    items = json.loads(case["files"]["snapshot/cluster.json"])["items"]
    assert list(snapshot.pods.values()) == [from_plain(each, Pod) for each in items if each["kind"] == "Pod"]
    assert list(snapshot.nodes.values()) == [from_plain(i, Node) for i in items if i["kind"] == "Node"]
    assert not snapshot.warnings
    for name in snapshot.nodes:
        files = snapshot.node_files[name]
        saved = {path.name for path in (tmp_path / "snapshot/nodes" / name).iterdir()}
        assert files.config and files.machine
        assert [type(state) for state in files.states] == [
            kind for kind in KINDS if kind.file_name.rpartition("/")[2] in saved
        ]
    if "pod.json" in case["files"]:
        [pod] = read_snapshot([str(tmp_path / "pod.json")]).pods.values()
        assert pod.spec == from_plain(json.loads(case["files"]["pod.json"]), Pod).spec
