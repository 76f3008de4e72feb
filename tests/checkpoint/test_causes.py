"""The doctor names the right cause, and changes no file for a cause that its input does not establish."""

import json

import pytest
import yaml

from kubeallot.checkpoint.checksum import checksum_of_text
from kubeallot.checkpoint.states import KINDS, AllocatedState, CpuState, MemoryState
from kubeallot.topology.memory_policy import empty_accounts
from kubeallot.topology.node_block import parse_node_block
from tests.checkpoint.node import lscpu, sound
from tests.command_line import kubeallot


def repair_without_hardware(node):
    """Repair with only the configuration beside the files. No file may change."""
    (node.folder / "config.yaml").write_text(yaml.safe_dump(node.config))
    before = node.contents()
    run = node.run("repair", "--write", pods=False, facts=False)
    assert (run.status, run.json["verdict"], node.contents()) == (1, "WontStart", before)
    return run.json


def without_memory_assignments(node):
    block = parse_node_block({"machine": node.machine, "kubelet": node.config})
    node.forge(MemoryState, numa_nodes=empty_accounts(block.machine, block.config), assignments={})


@pytest.mark.parametrize("has_assignments", [True, False])
@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ({"systemReserved": {"memory": "2Gi"}}, 'is not equal to the value "2148Mi"'),
        ({"evictionHard": {"memory.available": "500Mi"}}, 'is not equal to the value "1424Mi"'),
        ({"reservedMemory": []}, 'the total amount "0" of type "memory"'),
        ({"reservedMemory": [], "evictionHard": {"memory.available": "5%"}}, "needs reserved memory"),
        ({"topologyManagerPolicy": "single-numa"}, "must be one of"),
        ({"topologyManagerPolicyOptions": {"prefer-closest": "true"}}, "unknown Topology Manager Policy"),
        ({"kubeReserved": {"gpu": "1"}}, 'cannot reserve "gpu"'),
        ({"cpuManagerPolicy": "none", "memoryManagerPolicy": "static"}, "unknown policy"),
    ],
)
def test_a_refused_configuration_is_found_without_the_hardware(node, mistake, complaint, has_assignments):
    if not has_assignments:
        without_memory_assignments(node)
    node.config |= mistake
    (finding,) = repair_without_hardware(node)["findings"]
    assert finding["code"] == "ConfigurationRefused" and complaint in finding["message"]


@pytest.mark.parametrize(
    "doubtful",
    [
        {"reservedMemory": [{"numaNode": 2, "limits": {"memory": "1Gi"}}]},
        {"evictionHard": {"memory.available": "5%"}},
        {"reservedSystemCPUs": "0,99"},
    ],
)
def test_a_file_is_left_alone_if_either_configuration_or_hardware_may_be_at_fault(node, doubtful):
    without_memory_assignments(node)
    node.config |= doubtful
    (obstacle,) = (file["obstacle"] for file in repair_without_hardware(node)["files"] if file["obstacle"])
    assert "--this-node" in obstacle


def test_under_a_refused_configuration_only_damage_to_a_file_is_repaired(node):
    node.config["cpuManagerPolicy"] = "Static"
    node.machine["numa"][0]["memory"] = "15Gi"
    node.edit(AllocatedState, '{"data"', '\ufeff{"data"')
    run = node.run("repair", "--write")
    assert [file["outcome"] for file in run.json["files"]] == [
        "Written",
        "Sound",
        "Sound",
        "Blocked",
        "Sound",
    ]
    assert run.status == 1 and node.is_as_it_was()


@pytest.mark.parametrize(("shared", "is_listed"), [("0-3,5-7", True), ("0-8", False)])
def test_a_cpu_that_nobody_has_may_come_from_a_killed_kubelet(tmp_path, shared, is_listed):
    state = {"policyName": "static", "defaultCpuSet": shared, "checksum": 0}
    (tmp_path / CpuState.file_name).write_text(json.dumps(state))
    (tmp_path / "lscpu.txt").write_text(lscpu(range(8)))
    (tmp_path / "config.yaml").write_text('cpuManagerPolicy: static\nreservedSystemCPUs: "0"\n')
    (finding,) = kubeallot("checkpoint", "verify", tmp_path, "-o", "json").json["files"][0]["findings"]
    assert ("killed between two writes" in finding["usualCause"]) == is_listed


def test_a_later_kubelets_file_is_neither_called_sound_nor_rewritten(node):
    data = json.dumps({"version": "v2", "podList": "CgIKAA=="})
    node.path(AllocatedState).write_text(json.dumps({"data": data, "checksum": checksum_of_text(data)}))
    assert node.faults() == ["UnknownFormat"]
    assert node.obstacle() == "its format is unknown"


PASTES = [
    "me@n1:~$ sudo cat /var/lib/kubelet/state\n{}me@n1:~$",
    "[root@n1 kubelet]# cat state\r\n{}[root@n1 kubelet]# \r\n",
    "The file holds:\n```json\n{}\n```\n",
]


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_json_in_a_paste_is_judged(node, kind, paste):
    (node.root / "pasted.txt").write_text(paste.format(node.path(kind).read_text()))
    run = kubeallot("checkpoint", "verify", node.root / "pasted.txt", "-o", "json")
    (finding,) = run.json["files"][0]["findings"]
    assert (run.status, finding["severity"]) == (0, "Note") and "shell prompts" in finding["message"]


def test_a_fault_in_a_paste_is_found_and_repaired(node):
    node.edit(CpuState, '"checksum":', '"checksum":1')
    pasted = PASTES[0].format(node.path(CpuState).read_text())
    node.path(CpuState).write_text(pasted)
    assert node.faults() == ["WrongChecksum"]
    assert node.repair() == [] and node.state(CpuState) == sound(CpuState)
    assert (node.folder / "cpu_manager_state.backup-1").read_text() == pasted


def test_a_paste_into_the_kubelets_own_folder_is_a_fault(node):
    node.path(MemoryState).write_text(PASTES[0].format(node.path(MemoryState).read_text()))
    assert node.faults() == []
    (node.folder / "pods").mkdir()
    assert node.faults() == ["Pasted"]
    assert node.repair() == [] and node.is_as_it_was()
