"""What `checkpoint` shows, where it finds its inputs, and when it will not write."""

import json
import shutil
import socket
import subprocess
import sys
from contextlib import chdir, contextmanager

import pytest
import yaml

from kubeallot.checkpoint.formats import encode_as
from kubeallot.checkpoint.recognition import base_name
from kubeallot.checkpoint.states import ActuatedState, AllocatedState, CpuState, DeviceState, MemoryState
from kubeallot.checkpoint.wire import Format
from tests.checkpoint.node import CACHE, DB, EXAMPLE, lscpu, sound
from tests.checkpoint.real_files import each_kind
from tests.command_line import kubeallot


def checkpoint(*arguments):
    return kubeallot("checkpoint", *arguments)


def test_show_names_pods_when_given_them(node):
    assert f"{DB}   app         2-3,10-11" in checkpoint("show", node.folder).out
    named = checkpoint("show", node.folder, *node.inputs()).out
    assert "shop/db      app         2-3,10-11" in named and DB not in named


def test_show_as_json(node):
    files = {file["kind"]: file for file in node.run("show").json["files"]}
    holder = {"uid": CACHE, "namespace": "shop", "pod": "cache", "container": "app"}
    sizes = {"cpu": "2", "memory": "2Gi"}
    assert files["allocated_pods_state"]["entries"][0] == holder | {"limits": sizes, "requests": sizes}
    assert files["cpu_manager_state"]["entries"][0] == holder | {"cpus": "4,12"}
    memory = files["memory_manager_state"]
    assert memory["entries"][0] == holder | {"type": "memory", "size": 2 << 30, "numaNodes": [1]}
    assert memory["numaNodes"][0]["memory"]["memory"]["systemReserved"] == 1 << 30
    assert files["kubelet_internal_checkpoint"]["entries"][0]["devices"] == ["gpu0"]


@each_kind
@pytest.mark.parametrize("file_format", [Format.BASIC, Format.EXTENDED])
def test_a_copy_under_another_name(tmp_path, kind, file_format):
    (tmp_path / "copy.txt").write_bytes(encode_as(sound(kind), file_format))
    (file,) = checkpoint("show", tmp_path / "copy.txt", "-o", "json").json["files"]
    assert file["kind"] == base_name(AllocatedState if kind is ActuatedState else kind)
    assert DB in [entry["uid"] for entry in file["entries"]]
    assert checkpoint("verify", tmp_path / "copy.txt").status == 0


def test_show_has_pod_level_pins_and_baselines(node):
    cpus = frozenset({2, 3})
    node.forge(CpuState, Format.EXTENDED, pod_assignments={DB: cpus}, baselines={DB: {"app": cpus}})
    rows = [line.split() for line in checkpoint("show", node.path(CpuState), *node.inputs()).out.splitlines()]
    assert rows[-2:] == [["shop/db", "(pod)", "2-3", "-"], ["shop/db", "app", "2-3,10-11", "2-3"]]


def test_another_file_under_a_known_name_is_shown_but_not_overwritten(node):
    shutil.copy(node.path(CpuState), node.path(MemoryState))
    assert "2-3,10-11" in checkpoint("show", node.path(MemoryState)).out
    assert (node.faults(), node.obstacle()[:18]) == (["WrongFile"], "it is another file")


@pytest.mark.parametrize("verb", ["show", "verify", "repair"])
def test_a_files_text_cannot_drive_the_terminal(node, verb):
    node.edit(CpuState, '"app":"4,12"', '"\\u001b[2J":"2-3"')
    out = checkpoint(verb, node.folder, *node.inputs()).out
    assert "\\x1b[2J" in out and "\x1b" not in out


def test_a_snapshot_may_hold_the_damaged_files_themselves(node):
    node.inputs()
    folder = node.root / "nodes/node-1"
    node.path(AllocatedState).write_text("")
    shutil.copytree(node.folder, folder)
    shutil.copy(node.root / "facts/node.json", folder)
    for path in (folder, folder / AllocatedState.file_name, node.folder):
        run = checkpoint("repair", path, "-f", node.root, "--node-files", folder, "-o", "json")
        assert (run.json["verdictBefore"], run.json["verdict"]) == ("WontStart", "Starts")


def test_a_snapshot_folder_may_hold_files_that_are_no_objects():
    assert checkpoint("verify", EXAMPLE, "-f", EXAMPLE) == checkpoint(
        "verify", EXAMPLE, "-f", EXAMPLE / "pods.yaml"
    )


def test_the_node_is_told_by_its_pods_or_must_be_named(node):
    node.objects["node-2"] = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-2"}}
    assert node.run("verify").json["node"] == "node-1"
    assert "run on node-1" in node.run("verify", "--node", "node-2").err
    node.path(AllocatedState).write_text("")
    arguments = "repair", node.path(AllocatedState), *node.inputs(), "--write"
    assert checkpoint(*arguments).status == 1
    assert (checkpoint(*arguments, "--node", "node-1").status, node.is_as_it_was()) == (0, True)


def test_the_folders_own_configuration_is_used_with_kubeadms_flags(node):
    (node.folder / "config.json").write_text('{"auths": {}}')
    assert node.faults(facts=False) == []
    (node.folder / "config.yaml").write_text(yaml.safe_dump(node.config | {"cpuManagerPolicy": "none"}))
    assert node.faults(facts=False) == ["PolicyChanged"]
    (node.folder / "kubeadm-flags.env").write_text('KUBELET_KUBEADM_ARGS="--v=2 --cpu-manager-policy=static"')
    assert node.faults(facts=False) == []


@pytest.mark.parametrize(
    ("name", "change", "code"),
    [
        ("config.yaml", {"reservedSystemCPUs": "4"}, "ReservedCpusChanged"),
        ("config.yaml", {"reservedMemory": [{"numaNode": 1, "limits": {"memory": "1Gi"}}]}, "MemoryChanged"),
        ("lscpu.txt", None, "CpusChanged"),
    ],
)
def test_the_configuration_or_the_hardware_alone(node, name, change, code):
    (node.folder / name).write_text(json.dumps(node.config | change) if change else lscpu(range(18)))
    assert node.faults(facts=False) == [code]
    node.repair(facts=False)


@pytest.mark.parametrize(
    ("was_strict", "is_strict"), [(False, True), (True, False), (True, True), (False, False)]
)
def test_cpus_reserved_by_count_are_not_known_without_the_hardware(node, was_strict, is_strict):
    if was_strict:
        node.forge(CpuState, shared_cpus=sound(CpuState).shared_cpus - {0, 8})
    node.config |= {
        "reservedSystemCPUs": "",
        "kubeReserved": node.config.get("kubeReserved", {}) | {"cpu": "2"},
        "cpuManagerPolicyOptions": {"strict-cpu-reservation": str(is_strict).lower()},
    }
    (node.folder / "config.yaml").write_text(yaml.safe_dump(node.config))
    assert "which of them are reserved" in str(node.run("verify", facts=False).json["assumptions"])
    assert bool(node.faults()) == (was_strict != is_strict)
    assert node.faults(facts=False) == ["ReservationInDoubt"] * (was_strict != is_strict)
    if was_strict != is_strict:
        assert "the hardware" in node.obstacle(facts=False)


def test_hardware_from_a_mounted_machine(node):
    system = node.root / "host/sys/devices/system"
    files = {"cpu/online": "0-15", **{f"cpu/cpu{cpu}/topology/core_id": str(cpu) for cpu in range(16)}}
    for number, (cpus, size) in enumerate([("0-3,8-11", 16344), ("4-7,12-15", 16424)]):
        files[f"node/node{number}/cpulist"] = cpus
        files[f"node/node{number}/meminfo"] = f"Node {number} MemTotal: {size << 10} kB"
    for name, text in files.items():
        (system / name).parent.mkdir(parents=True, exist_ok=True)
        (system / name).write_text(text)
    assert node.faults("--host-root", node.root / "host", facts=False) == ["MemoryChanged"]


def test_what_was_not_given_is_listed_as_assumed(node):
    assert node.run("verify").json["assumptions"] == []
    assert len(node.run("verify", pods=False, facts=False).json["assumptions"]) == 4


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([EXAMPLE / "nothing"], "no such file"),
        ([EXAMPLE / "pods.yaml"], "not a kubelet's state file"),
        ([EXAMPLE.parent], "holds no state files"),
        ([EXAMPLE, "-f", EXAMPLE / "pods.yaml", "--node", "node-7"], "did you mean node-1"),
        ([EXAMPLE, "--node-files", EXAMPLE / "device-plugins"], "no configuration and no hardware"),
        (
            [EXAMPLE, "-f", EXAMPLE / "pods.yaml", "--node-files", f"pool=a:{EXAMPLE}"],
            "none is for node node-1",
        ),
    ],
)
def test_bad_input(arguments, complaint):
    run = checkpoint("verify", *arguments)
    assert (run.status, run.out) == (2, "") and complaint in run.err


@contextmanager
def process_named_kubelet(folder, *flags):
    waiting = "import sys; print(flush=True); sys.stdin.read()"
    command = ["/usr/bin/kubelet", "-c", waiting, *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, executable=sys.executable, cwd=folder, **pipes) as process:
        process.stdout.readline()
        yield process


@pytest.mark.parametrize("flags", [["--root-dir={}"], ["--root-dir", "{}/"], ["--root-dir=kubelet"]])
@pytest.mark.parametrize("kind", [CpuState, DeviceState])
def test_nothing_is_written_under_a_running_kubelet(node, kind, flags):
    node.cut(kind, "}")
    before = node.contents()
    with process_named_kubelet(node.root, *(flag.format(node.folder) for flag in flags)) as process:
        run = node.run("repair", "--write")
    assert (run.status, node.contents()) == (1, before)
    assert f"process {process.pid}" in run.err
    node.repair()


def test_a_kubelet_with_another_folder_is_no_obstacle(node):
    node.cut(CpuState, "}")
    with process_named_kubelet(node.root, f"--root-dir={node.root / 'facts'}"):
        assert node.repair() == []


@pytest.mark.parametrize("depth", [0, 120], ids=["short path", "long path"])
def test_a_kubelet_is_also_known_by_its_socket_but_not_by_a_dead_one(node, depth):
    node.folder = node.folder.rename(node.root / ("k" + "-" * depth))
    node.cut(CpuState, "}")
    with socket.socket(socket.AF_UNIX) as listener:
        with chdir(node.folder):
            listener.bind("device-plugins/kubelet.sock")
        listener.listen()
        assert "it listens on" in node.run("repair", "--write").err
    assert node.repair() == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_output_of_kubectl_describe_is_named(tmp_path, encoding):
    described = tmp_path / "node.txt"
    described.write_text("$ kubectl describe node n1\nName:    n1\nRoles:   <none>\nLabels:  a=b\n", encoding)
    as_state, as_snapshot = checkpoint("verify", described), checkpoint("verify", EXAMPLE, "-f", described)
    for run in as_state, as_snapshot:
        assert run.status == 2 and "node.txt: this is the output of kubectl describe" in run.err
    assert "cpu_manager_state" in as_state.err and "kubectl get nodes,pods" in as_snapshot.err
