"""What podresources lists stands in for the checkpoints."""

import json

import pytest

from kubeallot.api.errors import InputError
from kubeallot.api.release import Release
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.topology.machine import Assignments, PluginDevice
from kubeallot.topology.managers import ResourceManagers
from tests.inputs.objects import listed, node, read, running, write

BLOCK = {
    "machine": {"sockets": 2, "coresPerSocket": 2, "memory": "16Gi"},
    "kubelet": {
        "cpuManagerPolicy": "static",
        "cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"},
        "reservedSystemCPUs": "0",
        "memoryManagerPolicy": "Static",
        "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}],
    },
}
# As protobuf's JSON has it: camel case, 64-bit numbers as text, and no ID for node 0.
PROTOBUF = """
{"podResources": [{"name": "a", "namespace": "shop", "containers": [{"name": "app", "cpuIds": ["2", "3"],
  "memory": [{"memoryType": "memory", "size": "1024", "topology": {"nodes": [{"ID": "1"}]}}],
  "devices": [{"resourceName": "example.com/gpu", "deviceIds": ["Gpu0"], "topology": {"nodes": [{}]}}]}]}]}
{"devices": [{"resourceName": "example.com/gpu", "deviceIds": ["Gpu0", "Gpu1"], "topology": {"nodes": [{}]}}]}
"""
GO = PROTOBUF.replace("Ids", "_ids").replace("Res", "_res").replace("Type", "_type").replace("Name", "_name")


def files_of(tmp_path, text, pod=None):
    """The hardware comes from a pool's folder, which is read after the node's."""
    write(tmp_path / "own/podresources.json", text)
    write(tmp_path / "pool/node.json", json.dumps(BLOCK))
    cluster = listed(node("n1"), pod or running("a", uid="uid-a"))
    return read(tmp_path, cluster, node_files=[f"n1:{tmp_path}/own", f"{tmp_path}/pool"]).node_files["n1"]


@pytest.mark.parametrize("text", [PROTOBUF, GO], ids=["protobuf", "go"])
def test_the_kubelets_managers_start_from_it(tmp_path, text):
    files = files_of(tmp_path, text)
    managers = ResourceManagers(
        files.machine, files.config, Release.of("1.34"), files.devices, store=MemoryStore(files.states)
    )
    gpus = {"example.com/gpu": (PluginDevice("Gpu0", 0),)}
    assert managers.pins("uid-a") == {"app": Assignments(frozenset({2, 3}), {"memory": (1,)}, gpus)}
    cpus, memory, devices = managers.states()
    assert (cpus.shared_cpus, memory.numa_nodes[1].tables["memory"].reserved) == ({1}, 1024)
    assert devices.registered == {"example.com/gpu": ("Gpu0", "Gpu1")}
    assert files.assumptions == ()


def test_a_pod_that_the_input_lacks(tmp_path):
    [assumption] = files_of(tmp_path, PROTOBUF, running("b")).assumptions
    assert "shop/a is taken to be free" in assumption


def test_init_containers_are_not_listed(tmp_path):
    pod = running("a")
    pod["spec"]["initContainers"] = [{"name": "setup"}]
    [assumption] = files_of(tmp_path, PROTOBUF, pod).assumptions
    assert "init containers on node n1 are taken to hold no CPUs" in assumption


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"3"', '"9"', "Node n1: podresources: the node cannot give out CPUs 9"),
        ('"ID": "1"', '"ID": "2"', "no memory on NUMA nodes 2"),
        ('"3"', '"x"', r"podresources.json: pod_resources\[0\].containers\[0\].cpu_ids\[1\]"),
        (PROTOBUF, '{"items": []}', "expected the reply of"),
    ],
)
def test_faults(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        files_of(tmp_path, PROTOBUF.replace(old, new))
