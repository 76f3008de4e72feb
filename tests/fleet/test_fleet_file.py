import importlib.util
import json
import sys

import pytest
import uvloop

from benchmarks.fleet_churn import churn
from kubeallot.api.errors import InputError
from kubeallot.fleet.durations import parse_duration
from kubeallot.fleet.fleet_file import Shard, parse_fleet_file
from kubeallot.fleet.node_object import node_status
from tests.command_line import kubeallot
from tests.fleet.running import SMALL


def fleet_of(*groups, **fields):
    return parse_fleet_file({"nodes": [{"name": "a", "machine": SMALL} | each for each in groups]}, **fields)


def test_nodes_are_numbered_only_with_a_count():
    file = fleet_of({"count": 2}, {"name": "b"}, {"name": "c", "count": 0})
    assert [name for name, _ in file.nodes_of(Shard())] == ["a-0", "a-1", "b"]
    assert file.name == "a"


@pytest.mark.parametrize(
    ("written", "flag", "reported"),
    [
        (1.34, "", "v1.34.0"),
        ("v1.36.2-eks-1", "", "v1.36.2-eks-1"),
        ("", "", "v1.35.0"),
        ("1.34", "1.37", "v1.37.0"),
    ],
)
def test_the_version_comes_from_the_flag_or_the_file(written, flag, reported):
    (group,) = fleet_of({"version": written}, version=flag).groups
    assert (group.kubelet_version, str(group.release)) == (reported, reported[1:5])


def test_a_node_declares_the_resizes_that_its_release_has():
    old, new = fleet_of({"version": "1.34"}, {"name": "b", "version": "1.37"}).groups
    assert node_status(old)["declaredFeatures"] is None
    assert node_status(new)["declaredFeatures"] == [
        "InPlacePodLevelResourcesVerticalScaling",
        "InPlacePodVerticalScalingInitContainers",
    ]


def test_a_group_states_its_ephemeral_storage_and_extended_resources():
    stated = {"ephemeral-storage": "1Ti", "example.com/dongle": 4}
    kubelet = {"evictionHard": {"nodefs.available": "24Gi"}}
    usual, own = map(node_status, fleet_of({}, {"name": "b", "capacity": stated, "kubelet": kubelet}).groups)
    assert str(usual["capacity"]["ephemeral-storage"]) == "100Gi"
    assert [str(own["allocatable"][name]) for name in stated] == ["1000Gi", "4"]


def test_gates_from_the_flag_reach_those_who_read_the_node():
    (group,) = fleet_of({}, gates={"PodLevelResources": False}).groups
    assert group.written_block["kubelet"] == {"featureGates": {"PodLevelResources": False}}


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_shards_share_out_every_node_once_and_keep_theirs_when_the_file_grows(count):
    def shares(file):
        return [{name for name, _ in file.nodes_of(Shard(index, count))} for index in range(count)]

    before = shares(fleet_of({"count": 20}))
    after = shares(fleet_of({"name": "new", "count": 5}, {"count": 23}))
    assert sum(map(len, before)) == len(set().union(*before)) == 20
    assert max(map(len, before)) - min(map(len, before)) <= 1
    assert all(old <= new for old, new in zip(before, after, strict=True))


@pytest.mark.parametrize(
    ("group", "error"),
    [
        ({"capacity": {"cpu": 8}}, "capacity[cpu]: only ephemeral-storage and extended resources"),
        ({"capacity": {"a.com/b": "-1"}}, "capacity[a.com/b]: must not be negative"),
        ({"capacity": {"a.com/b": 1.5}}, "capacity[a.com/b]: must be a whole number"),
        ({"cuont": 2}, 'nodes[0]: key "cuont" not found (did you mean count?)'),
        ({"count": -1}, "nodes[0]: count: expected int >= 0"),
        ({"name": "Big_One"}, 'nodes[0]: name: "Big_One" is not a name'),
        ({"name": "a" * 62, "count": 1}, "is not a name"),
        ({"version": "latest"}, 'nodes[0]: version: "latest" is not a Kubernetes version'),
        ({"machine": {"cpus": 4}}, "nodes[0]: machine: the memory is not given"),
        ({"kubelet": {"cpuManagerPolicy": "static"}}, "nodes[0]: "),
        ({"taints": [{"key": "a", "effect": "NoSchedul"}]}, "taints: effect"),
        ({"topologyDelay": "soon"}, 'topologyDelay: "soon" is not a length of time'),
        ({"resourceSlices": True}, "resourceSlices: there are no devices to publish"),
        ({"resourceSlices": [{"driver": "d", "allNodes": True}]}, "resourceSlices[0].allNodes: is filled in"),
    ],
)
def test_a_bad_file_is_refused_by_its_place_before_any_cluster_is_asked(tmp_path, group, error):
    file = tmp_path / "fleet.json"
    file.write_text(json.dumps({"nodes": [{"name": "a", "machine": SMALL} | group]}))
    run = kubeallot("fleet", file, "--kubeconfig", tmp_path / "none")
    assert (run.status, run.err.startswith(f"error: {file}: "), error in run.err) == (2, True, True), run.err


@pytest.mark.parametrize("plain", [[], {}, {"nodes": []}, {"nodes": [3]}, {"node": []}])
def test_a_file_needs_nodes(plain):
    with pytest.raises(InputError):
        parse_fleet_file(plain)


def test_two_nodes_cannot_share_a_name():
    with pytest.raises(InputError, match='two nodes are called "a-1"'):
        fleet_of({"count": 2}, {"name": "a-1"})


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--shard", "2/2"], '--shard: "2/2" is not a shard'),
        (["--listen", "http://here"], "is not an address"),
        (["--cleanup", "--shard", "0/2"], "excludes --shard"),
        (["--start-cluster"], "excludes --kubeconfig"),
        ([], "no such kubeconfig"),
    ],
)
def test_bad_flags_are_refused(tmp_path, flags, error):
    run = kubeallot("fleet", "examples/fleet.yaml", "--kubeconfig", tmp_path / "none", *flags)
    assert (run.status, error in run.err) == (2, True), run.err


def test_without_the_extra_it_gives_the_install_command(monkeypatch, tmp_path):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == "aiohttp" else find_spec(name)
    )
    run = kubeallot("fleet", "examples/fleet.yaml", "--kubeconfig", tmp_path / "none")
    assert (run.status, "-m pip install aiohttp httptools uvloop" in run.err) == (2, True)


def test_durations():
    assert [parse_duration(text) for text in ("1m30s", "250ms", "1.5h", "2")] == [90, 0.25, 5400, 2]
    for text in ("", "-1s", "1 s", "s", "1e3s", "inf"):
        with pytest.raises(InputError):
            parse_duration(text)


@pytest.mark.usefixtures("frozen_heap")
def test_nothing_is_kept_of_a_pod_that_is_gone():
    # The topology manager's bounded caches fill up in the first run.
    uvloop.run(churn(750, int))
    early, late = uvloop.run(churn(750, sys.getallocatedblocks))
    assert late - early < 300
