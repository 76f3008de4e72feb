"""What a release stored opens whole in every later one. The files under stored/ are never changed."""

from pathlib import Path

import pytest

import kubeallot as library
from kubeallot.checkpoint.states import ActuatedState, AllocatedState, CpuState, DeviceState, MemoryState
from kubeallot.fleet.fleet_file import read_fleet_file
from tests.command_line import kubeallot

FIRST = Path(__file__).parent / "stored" / "0.1"
SECOND = FIRST.with_name("0.2")


@pytest.mark.parametrize("version", ["1.34", "1.35", "1.37"])
def test_a_state_folder(version):
    store = library.DirectoryStore(FIRST / f"state-{version}", library.Release.of())
    ((uid, record),) = store.load(AllocatedState).pods.items()
    assert str(record.containers["app"].requests["cpu"]) == "2"
    assert store.load(ActuatedState).pods == {uid: record}
    assert store.load(CpuState).assignments == {uid: {"app": {2, 3}}}
    assert [block.numa_nodes for block in store.load(MemoryState).assignments[uid]["app"]] == [(1,)]
    assert [each.devices for each in store.load(DeviceState).assignments] == [{1: ("gpu0",)}]


@pytest.mark.parametrize("stored", [FIRST, SECOND], ids=["0.1", "0.2"])
def test_a_scenario(stored):
    last = kubeallot("replay", stored / "scenario.yaml", "-o", "json").json["steps"][-1]
    assert last["pods"]["db"]["containers"]["app"]["cpus"] == "2-3"


def test_a_snapshot_collected_from_a_fleet():
    (result,) = library.resize(library.load(FIRST / "snapshot"), "db", memory="2Gi")
    assert (result.verdict, result.containers) == ("Accepted", {"app": {"cpus": "1-2"}})


def test_a_fleet_file():
    groups = read_fleet_file(str(FIRST / "fleet.yaml")).groups
    assert [(each.name, len(each.node_names), len(each.slices), each.topology_delay) for each in groups] == [
        ("general", 20, 0, 0),
        ("gpu", 4, 0, 2),
        ("fpga", 2, 1, 0),
    ]


def test_a_fleets_state_folder():
    store = library.DirectoryStore(SECOND / "state-1.34", library.Release.of())
    ((uid, record),) = store.load(AllocatedState).pods.items()
    assert str(record.containers["app"].requests["memory"]) == "2Gi"
    assert store.load(CpuState).assignments == {uid: {"app": {1}}}


def test_a_snapshot_keeps_its_affinity_budgets_and_templates():
    cluster = library.load(SECOND / "snapshot")
    assert all("anti-affinity" in each.message for each in library.fit(cluster, "deploy/web", replicas=3))
    assert (
        kubeallot("drain", "general-0", "-f", SECOND / "snapshot", "-o", "json").json["verdict"] == "Blocked"
    )
    assert "unchanged" in kubeallot("rollout", SECOND / "web.json", "-f", SECOND / "snapshot").out


def test_an_undo_file():
    undone = library.plan(library.load(SECOND / "snapshot"), library.read_changes(SECOND / "undo.json"))
    changes = [(each.verdict, {(one.before, one.after) for one in each.changes}) for each in undone.results]
    assert changes == [("Accepted", {("2Gi", "1Gi")})] * 2


def test_a_fleet_file_with_capacity():
    (group,) = read_fleet_file(str(SECOND / "fleet.yaml")).groups
    assert [str(group.capacity[name]) for name in ("ephemeral-storage", "example.com/dongle")] == [
        "50Gi",
        "4",
    ]
