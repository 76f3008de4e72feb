"""`kubeallot collect --this-node`, on a node's file system laid out in a folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kubeallot.api.codec import to_plain
from kubeallot.api.quantity import Quantity
from kubeallot.checkpoint.formats import encode_as
from kubeallot.checkpoint.states import CpuState, DeviceAssignment, DeviceState
from kubeallot.checkpoint.wire import Format
from kubeallot.cli.main import main
from kubeallot.inputs.nodes.node_folder import read_node_folder
from kubeallot.inputs.nodes.sysfs import read_machine_info
from kubeallot.topology.allocatable import node_allocatable
from kubeallot.topology.cadvisor import parse_machine_info
from kubeallot.topology.lscpu import parse_lscpu
from kubeallot.topology.machine import Cpu, NumaNode
from tests.inputs.objects import write

CPUS = CpuState("static", frozenset({0, 1, 2, 4, 5, 6}), {"uid": {"app": frozenset({3})}})
CONFIG = """\
kind: KubeletConfiguration
cpuManagerPolicy: static
maxPods: 50
kubeReserved: {cpu: 1, memory: 1Gi}
systemReserved: {cpu: 1, memory: 1Gi}
featureGates: {A: true, B: true}
staticPodURLHeader: {Authorization: [hunter2]}
"""


def devices(response):
    return DeviceState((DeviceAssignment("uid", "app", "example.com/gpu", {0: ("gpu0",)}, response),))


@pytest.fixture
def host(tmp_path):
    """Two sockets of two cores with two threads. CPU 7 is offline, and socket 0 has a cache for each core."""
    system = tmp_path / "host/sys/devices/system"
    files = {"cpu/online": "0-6"}
    for cpu in range(7):
        core, socket = cpu % 4, cpu % 4 // 2
        cache, sharing = (5, "2-3,6") if socket else (core + 10, f"{core},{core + 4}")
        told = {"topology/core_id": core % 2, "topology/physical_package_id": socket, "cache/index2/level": 2}
        told |= {"cache/index3/level": 3, "cache/index3/id": cache, "cache/index3/shared_cpu_list": sharing}
        files |= {f"cpu/cpu{cpu}/{name}": value for name, value in told.items()}
    for node, (cpus, distances) in enumerate((("0-1,4-5", "10 21"), ("2-3,6-7", "21 10"))):
        told = {"cpulist": cpus, "distance": distances, "meminfo": f"Node {node} MemTotal:    8388608 kB"}
        told["hugepages/hugepages-2048kB/nr_hugepages"] = 512 * node
        files |= {f"node/node{node}/{name}": value for name, value in told.items()}
    for name, value in files.items():
        write(system / name, f"{value}\n")
    write(tmp_path / "host/proc/meminfo", "SwapTotal:       1024 kB\n")
    write(tmp_path / "host/proc/1/cmdline", "/sbin/init\0")
    return tmp_path / "host"


def collect(host, *flags):
    folder = host.parent / "saved"
    assert main(["collect", str(folder), "--this-node", f"--host-root={host}", *flags]) == 0
    assert not any(b"hunter2" in path.read_bytes() for path in folder.iterdir())
    return read_node_folder(str(folder)).files


def test_hardware(host):
    machine = collect(host).machine
    # cAdvisor takes all cores of a node to be alike, so it does not see that cache 5 spans its node.
    places = [(0, 0, 0, 10), (1, 0, 0, 11), (2, 1, 1, 5), (3, 1, 1, 5)]
    assert machine.cpus == tuple(Cpu(cpu, *places[cpu % 4]) for cpu in range(7))
    assert machine.numa_nodes == (
        NumaNode(0, 8 << 30, {"hugepages-2Mi": 0}, (10, 21)),
        NumaNode(1, 8 << 30, {"hugepages-2Mi": 1 << 30}, (21, 10)),
    )
    assert machine.swap == 1 << 20


def test_a_kernel_without_numa_has_a_node_for_each_socket(host):
    shutil.rmtree(host / "sys/devices/system/node")
    assert collect(host).machine.numa_nodes == (NumaNode(0), NumaNode(1))


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("lscpu"), reason="needs Linux and lscpu")
def test_this_machine_is_as_lscpu_tells():
    ours = parse_machine_info(read_machine_info(Path("/")))
    theirs = parse_lscpu(subprocess.check_output(["lscpu", "-p"], text=True))
    assert [(c.id, c.core, c.numa_node) for c in ours.cpus] == [
        (c.id, c.core, c.numa_node) for c in theirs.cpus
    ]


def test_flags_lie_over_drop_ins_and_those_over_the_file(host, capsys):
    flags = (
        "/usr/bin/kubelet --config /etc/kubelet.yaml --config-dir=/etc/kubelet.d --root-dir=/data --v 2 "
        "--system-reserved=memory=2Gi --feature-gates=B=false --cpu-cfs-quota=false --fail-swap-on "
        "--eviction-hard=memory.available<750Mi,nodefs.available<10% "
        "--reserved-memory 0:memory=1Gi;1:memory=2Gi"
    )
    write(host / "proc/812/cmdline", flags.replace(" ", "\0") + "\0")
    write(host / "proc/9000/cmdline", "kubelet\0--config=/in/a/container\0")
    write(host / "etc/kubelet.yaml", CONFIG)
    write(host / "etc/kubelet.d/10-a.conf", "maxPods: 60\nkubeReserved: {cpu: 2}\n")
    write(host / "etc/kubelet.d/20-b.conf", "maxPods: 70\n")
    write(host / "etc/kubelet.d/30-c.conf.orig", "maxPods: 80\n")
    write(host / "data/cpu_manager_state", encode_as(CPUS, Format.BASIC))
    write(host / "var/lib/kubelet" / DeviceState.file_name, encode_as(devices(b"KEY=secret"), Format.BASIC))

    files = collect(host)
    assert to_plain(files.config) == {
        "cpuManagerPolicy": "static",
        "memoryManagerPolicy": "None",
        "topologyManagerPolicy": "none",
        "maxPods": 70,
        "kubeReserved": {"cpu": "2", "memory": "1Gi"},
        "systemReserved": {"memory": "2Gi"},
        "featureGates": {"A": True, "B": False},
        "cpuCFSQuota": False,
        "evictionHard": {"memory.available": "750Mi", "nodefs.available": "10%"},
        "reservedMemory": [{"limits": {"memory": "1Gi"}}, {"numaNode": 1, "limits": {"memory": "2Gi"}}],
    }
    assert files.states == (CPUS, devices(b""))
    assert capsys.readouterr().err == ""


def test_a_stopped_kubelet_with_a_damaged_checkpoint(host, capsys):
    write(host / "var/lib/kubelet/config.yaml", CONFIG)
    write(host / "var/lib/kubelet/cpu_manager_state", "{")
    files = collect(host)
    assert (files.config.max_pods, files.states) == (50, ())
    warnings = capsys.readouterr().err
    assert "No running kubelet" in warnings
    assert "cpu_manager_state is damaged" in warnings


def test_joins_a_collected_node_but_replaces_nothing(host, capsys):
    write(host.parent / "saved/configz.json", {"kubeletconfig": {"maxPods": 9}})
    assert collect(host).config.max_pods == 9
    assert main(["collect", str(host.parent / "saved"), "--this-node", f"--host-root={host}"]) == 2
    assert "is not empty" in capsys.readouterr().err
    assert sorted(os.listdir(host.parent / "saved")) == ["configz.json", "machine.json"]


def test_a_machine_that_is_no_linux_node(tmp_path, capsys):
    assert main(["collect", str(tmp_path / "saved"), "--this-node", f"--host-root={tmp_path}"]) == 2
    assert "run this on a Linux node" in capsys.readouterr().err
    assert not (tmp_path / "saved").exists()


def test_a_drop_in_keeps_the_default_thresholds_that_it_does_not_set(host):
    write(host / "proc/10/cmdline", "kubelet\0--config=/etc/kubelet.yaml\0--config-dir=/etc/kubelet.d\0")
    write(host / "etc/kubelet.yaml", "kind: KubeletConfiguration\n")
    write(host / "etc/kubelet.d/10-disk.conf", "evictionHard: {nodefs.available: 5%}\n")
    allocatable = node_allocatable({"memory": Quantity.parse("1Gi")}, collect(host).config)
    assert allocatable == {"memory": Quantity.parse("924Mi")}
