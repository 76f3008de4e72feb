"""A dump of a fleet needs no node files."""

import json

import pytest

from kubeallot.checkpoint.states import CpuState
from kubeallot.inputs.snapshots.files import read_snapshot
from tests.fleet.running import PINNING, container

ASSIGNMENTS = {"app": {"cpus": "1-2", "memoryNodes": {"memory": [0]}, "memoryBytes": {"memory": 1024}}}
RUNNING = {"phase": "Running", "containerStatuses": [{"name": "app", "state": {"running": {}}}]}


def pod(name, status=RUNNING, **annotations):
    annotations = {f"kubeallot.dev/{key.replace('_', '-')}": value for key, value in annotations.items()}
    metadata = {"name": name, "uid": name, "annotations": annotations}
    return {
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"nodeName": "n", "containers": [container()]},
        "status": status,
    }


def read(folder, *pods, block=None):
    node = {
        "kind": "Node",
        "metadata": {"name": "n", "annotations": {"kubeallot.dev/node": block or json.dumps(PINNING)}},
    }
    (folder / "dump.json").write_text(json.dumps({"kind": "List", "items": [node, *pods]}))
    return read_snapshot([str(folder / "dump.json")])


def test_hardware_pins_and_usage_are_read(tmp_path):
    held = json.dumps(ASSIGNMENTS)
    copied, ended = (
        pod("copied", {"phase": "Pending"}, pins=held),
        pod("ended", RUNNING | {"phase": "Failed"}, pins=held),
    )
    files = read(tmp_path, pod("a", pins=held, memory_usage="1Ki"), copied, ended).node_files["n"]
    assert (len(files.machine.cpus), files.config.cpu_manager_policy, len(files.devices)) == (8, "static", 1)
    cpus, memory, _ = files.states
    assert cpus == CpuState("static", frozenset({0, 3, 4, 5, 6, 7}), {"a": {"app": frozenset({1, 2})}})
    assert memory.numa_nodes[0].tables["memory"].reserved == 1024
    assert files.memory_usage == {"a": {"app": 1024}, "copied": {"app": 1 << 20}}


@pytest.mark.parametrize(
    ("block", "held", "warning"),
    [
        ('{"machine": 3}', ASSIGNMENTS, "kubeallot.dev/node: machine"),
        (None, [], "Pod default/a: kubeallot.dev/pins"),
        (None, {"app": {"cpus": "8"}}, "cannot give out CPUs 8"),
        (None, {"app": {"memoryNodes": {"memory": [-1, 2]}}}, "the node has no memory on NUMA nodes"),
        (None, {"app": {"devices": {"example.com/gpu": ["gpu9"]}}}, "no example.com/gpu called gpu9"),
    ],
)
def test_a_damaged_annotation_is_a_warning(tmp_path, block, held, warning):
    snapshot = read(tmp_path, pod("a", pins=json.dumps(held)), block=block)
    assert warning in snapshot.warnings[0]
    assert "n" not in snapshot.node_files
