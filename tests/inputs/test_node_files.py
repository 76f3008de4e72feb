"""A snapshot's `nodes/NAME` folders, and `--node-files`."""

import json

import pytest

from kubeallot.api.errors import InputError
from kubeallot.api.pod import Resources
from kubeallot.checkpoint.formats import encode_as
from kubeallot.checkpoint.states import AllocatedState, CpuState, PodRecord
from kubeallot.checkpoint.wire import Format
from kubeallot.inputs.snapshots.files import read_snapshot
from tests.inputs.objects import listed, node, read, running, write

LSCPU = "# CPU,Core,Socket,Node\n" + "".join(f"{cpu},{cpu},0,0\n" for cpu in range(4))
ASSIGNMENTS = CpuState("static", frozenset({0, 1, 2}), {"uid-a": {"app": frozenset({3})}})
CLUSTER = listed(
    *(node(name, labels={"pool": "gpu"}) for name in ("n1", "n2")),
    node("n3"),
    node("big", cpus=8),
    running("a", uid="uid-a"),
)


def folder(path, max_pods=None, hardware=True, state=None):
    if max_pods:
        write(path / "config.yaml", f"kind: KubeletConfiguration\nmaxPods: {max_pods}\n")
    if hardware:
        write(path / "lscpu.txt", LSCPU)
    if state:
        write(path / state.file_name, encode_as(state, Format.BASIC))
    return str(path)


def max_pods(snapshot):
    return {name: files.config.max_pods for name, files in snapshot.node_files.items()}


def test_a_pool_shares_hardware_and_configuration_but_not_pins(tmp_path):
    snapshot = read(
        tmp_path, CLUSTER, node_files=[f"pool=gpu:{folder(tmp_path / 'x', 7, state=ASSIGNMENTS)}"]
    )
    source, other = snapshot.node_files.values()
    assert max_pods(snapshot) == {"n1": 7, "n2": 7}
    assert (source.states, source.assumptions) == ((ASSIGNMENTS,), ())
    assert (other.states, other.machine) == ((), source.machine)
    assert "n2 is taken to be like" in other.assumptions[0]


def test_the_narrower_scope_wins_in_any_order(tmp_path):
    scopes = ["", "pool=gpu:", "n2:"]
    arguments = [scope + folder(tmp_path / str(count), count) for count, scope in enumerate(scopes, start=1)]
    for order in (arguments, arguments[::-1]):
        snapshot = read(tmp_path, CLUSTER, node_files=order)
        assert max_pods(snapshot) == {"n1": 2, "n2": 3, "n3": 1}
        assert "not used for big: the CPU count differs" in snapshot.warnings[0]


def test_a_named_folder_lies_over_the_snapshots_own(tmp_path):
    write(tmp_path / "snapshot/cluster.json", CLUSTER)
    folder(tmp_path / "snapshot/nodes/n1", 1, state=ASSIGNMENTS)
    folder(tmp_path / "snapshot/nodes/gone", 1)
    snapshot = read_snapshot(
        [str(tmp_path / "snapshot")], [f"n1:{folder(tmp_path / 'x', 2, hardware=False)}"]
    )
    files = snapshot.node_files["n1"]
    assert (max_pods(snapshot), len(files.machine.cpus), files.states) == ({"n1": 2}, 4, (ASSIGNMENTS,))
    assert "has no node gone" in snapshot.warnings[0]


def test_another_nodes_pins_are_not_taken(tmp_path):
    snapshot = read(tmp_path, CLUSTER, node_files=[f"big:{folder(tmp_path / 'x', state=ASSIGNMENTS)}"])
    assert snapshot.node_files["big"].states == ()
    assert "run on n1" in snapshot.warnings[0]
    assert "CPU count" in snapshot.warnings[1]


def test_the_only_node_owns_a_folder_that_names_no_pod(tmp_path):
    idle = CpuState("static", frozenset(range(4)))
    snapshot = read(tmp_path, node("n1"), node_files=[folder(tmp_path / "a:b", state=idle)])
    assert snapshot.node_files["n1"].states == (idle,)


@pytest.mark.parametrize(("uids", "assumed"), [(["uid-a"], 0), (["uid-a", "hidden"], 1)])
def test_a_checkpoint_settles_whether_pods_are_hidden(tmp_path, uids, assumed):
    state = AllocatedState({uid: PodRecord({"app": Resources()}) for uid in uids})
    cluster = listed(node("n1"), running("a", uid="uid-a"))
    snapshot = read(tmp_path, cluster, node_files=[folder(tmp_path / "x", state=state)])
    assert snapshot.assumptions == []
    assert ["records 1 pod that" in each for each in snapshot.node_files["n1"].assumptions] == [
        True
    ] * assumed


def test_node_files_saved_by_powershell(tmp_path):
    configz = json.dumps({"kubeletconfig": {"cpuManagerPolicyOptions": {"full-pcpus-only": True}}})
    write(tmp_path / "x/configz.json", configz.encode("utf-16"))
    write(tmp_path / "x/lscpu.txt", LSCPU.replace("\n", "\r\n").encode("utf-16"))
    files = read(tmp_path, node("n1"), node_files=[str(tmp_path / "x")]).node_files["n1"]
    assert (files.config.cpu_manager_policy_options, len(files.machine.cpus)) == (
        {"full-pcpus-only": "true"},
        4,
    )


@pytest.mark.parametrize(
    ("scope", "name", "content", "message"),
    [
        ("n11:", "lscpu.txt", LSCPU, r'node "n11" not found \(did you mean n1'),
        ("pool=cpu:", "lscpu.txt", LSCPU, "no node has the label pool=cpu"),
        ("", "notes.txt", "", "x: holds no node files"),
        ("", "lscpu.txt", "Architecture: x86_64\n", r"lscpu.txt: .*lscpu -p"),
        ("", "config.yaml", "maxPods: many", "config.yaml: maxPods: expected int"),
        ("", "config.yaml", "kind: Config", "expected a KubeletConfiguration, found a Config"),
        (
            "",
            "configz.json",
            "Error from server (Forbidden): no",
            "configz.json: holds an error from kubectl",
        ),
        (
            "",
            "cpu_manager_state",
            '{"policyName":"none","defaultCpuSet":"","checksum":1}',
            "cpu_manager_state: checksum",
        ),
    ],
)
def test_faults(tmp_path, scope, name, content, message):
    write(tmp_path / "x" / name, content)
    with pytest.raises(InputError, match=message):
        read(tmp_path, CLUSTER, node_files=[f"{scope}{tmp_path / 'x'}"])


@pytest.mark.parametrize(
    ("content", "expected"),
    [({"auths": {"r.example": {"auth": "eDp5"}}}, None), ({"kind": "KubeletConfiguration", "maxPods": 7}, 7)],
    ids=["credentials", "configuration"],
)
def test_config_json_counts_only_if_it_is_a_kubelets_configuration(tmp_path, content, expected):
    write(tmp_path / "x/config.json", json.dumps(content))
    config = read(tmp_path, CLUSTER, node_files=[f"n1:{folder(tmp_path / 'x')}"]).node_files["n1"].config
    assert (config and config.max_pods) == expected


def test_kubeadms_flags_stand_above_the_file_but_not_above_configz(tmp_path):
    write(tmp_path / "x/kubeadm-flags.env", 'KUBELET_KUBEADM_ARGS="--v=2 --max-pods=9"\n')
    arguments = [f"n1:{folder(tmp_path / 'x', 7)}"]
    assert max_pods(read(tmp_path, CLUSTER, node_files=arguments)) == {"n1": 9}
    write(tmp_path / "x/configz.json", '{"kubeletconfig": {"maxPods": 8}}')
    assert max_pods(read(tmp_path, CLUSTER, node_files=arguments)) == {"n1": 8}
