"""`collect --this-node` and `repair --write` beside a real kubelet that runs, and then crash-loops."""

import json

import pytest
import yaml

from kubeallot.topology.cadvisor import parse_machine_info
from tests.lab.running import KUBEALLOT, in_lab

pytestmark = pytest.mark.lab

CHECKPOINTS = {
    "allocated_pods_state",
    "actuated_pods_state",
    "cpu_manager_state",
    "memory_manager_state",
    "kubelet_internal_checkpoint",
}


@pytest.fixture(scope="module")
def results():
    return json.loads(in_lab("on_the_node.py", "--kubeallot", KUBEALLOT))


def test_a_running_kubelets_files_are_collected(results):
    collected = results["collectWhileRunning"]
    files = collected["files"]
    assert (collected["status"], collected["err"]) == (0, "")
    assert files.keys() == CHECKPOINTS | {"machine.json", "config.yaml"}
    assert yaml.safe_load(files["config.yaml"])["reservedSystemCPUs"] == "0,8"
    machine = parse_machine_info(json.loads(files["machine.json"]))
    assert [cpu.numa_node for cpu in machine.cpus] == [cpu % 8 // 4 for cpu in range(16)]
    assert [node.memory for node in machine.numa_nodes] == [16 << 30] * 2


def test_between_two_crashes_all_but_the_damaged_file_is_collected(results):
    collected, earlier = results["collectBetweenTries"], results["collectWhileRunning"]["files"]
    assert collected["files"].keys() == earlier.keys() - {"cpu_manager_state"}
    assert collected["files"]["config.yaml"] == earlier["config.yaml"]
    assert "No running kubelet" in collected["err"] and "cpu_manager_state is damaged" in collected["err"]


@pytest.mark.parametrize("moment", ["repairWhileRunning", "repairDuringTry"])
def test_nothing_is_written_while_the_kubelet_has_a_process(results, moment):
    repair = results[moment]
    assert (repair["status"], repair["changed"]) == (1, False)
    assert "a running kubelet uses its folder" in repair["err"]


def test_a_repair_between_two_crashes_ends_the_loop_and_changes_no_pod(results):
    repair = results["repairBetweenTries"]
    assert (repair["status"], repair["changed"]) == (0, True)
    assert results["before"]["db"]["containers"]["app"]["cpus"] and results["after"] == results["before"]
