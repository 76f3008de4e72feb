"""The managers on the checkpoints that real kubelets wrote."""

from kubeallot.api.release import Release
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.inputs.snapshots.files import read_snapshot
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.startup import empty_cpu_state, empty_memory_state
from tests.recorded import load, write_files


def test_real_checkpoints_are_restored_and_empty_to_the_states_of_a_new_node(tmp_path):
    seen = set()
    for case in load("snapshots-fit")[::3]:
        write_files(case["files"], tmp_path / case["name"])
        [files] = read_snapshot([str(tmp_path / case["name"] / "snapshot")]).node_files.values()
        machine, config, release = files.machine, files.config, Release.of("1.34", files.config.feature_gates)
        node = ResourceManagers(machine, config, release, files.devices, store=MemoryStore(files.states))
        cpus, memory, _ = node.states()
        assert cpus in files.states and memory in files.states, case["name"]
        for uid in {*cpus.assignments, *memory.assignments}:
            node.release_pod(uid)
        empty = empty_cpu_state(machine, config, release), empty_memory_state(machine, config, memory)
        assert node.states()[:2] == empty, case["name"]
        seen |= {cpus.policy, memory.policy, *files.config.cpu_manager_policy_options}
    assert seen >= {"static", "Static", "strict-cpu-reservation"}
