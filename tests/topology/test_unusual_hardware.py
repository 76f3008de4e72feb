"""Machines whose /sys, lscpu or numactl differ from those of an ordinary x86 server."""

import pytest

from kubeallot.api.errors import InputError
from kubeallot.inputs.nodes.sysfs import read_machine_info
from kubeallot.topology.cadvisor import parse_machine_info
from kubeallot.topology.lscpu import parse_lscpu
from kubeallot.topology.machine import Cpu, NumaNode
from kubeallot.topology.numactl import with_numactl
from tests.questions.fit.snapshots import SINGLE, STATIC_MEMORY, Folder, container, pod, said
from tests.topology.nodes import HEADER, block, format_lscpu

NUMACTL = """\
$ numactl -H
available: 3 nodes (0-1,3)
node 0 cpus: 0 1 2 3 8 9 10 11
node 0 size: 16384 MB
node 0 free: 120 MB
node 1 cpus: 4 5 6 7 12 13 14 15
node 1 size: 16380 MB
node 1 free: 9000 MB
node 3 cpus:
node 3 size: 0 MB
node 3 free: 0 MB
node distances:
node   0   1   3
  0:  10  21  80
  1:  21  10 120
  3:  80 120  10
"""
TWO_SOCKETS = parse_lscpu(format_lscpu(block({}).machine))


def table(*rows):
    """Each row is a CPU's core, socket, NUMA node, L1d, L1i and L2."""
    return HEADER + "".join("{},{},{},{},,{},{},{},0\n".format(cpu, *row) for cpu, row in enumerate(rows))


@pytest.mark.parametrize(
    ("text", "cores", "assumed"),
    [
        (table(*[(cpu % 2, 0, 0, cpu, cpu, cpu) for cpu in range(4)]), [0, 1, 2, 3], "each type of core"),
        (table(*[(cpu % 2, 0, 0, cpu, cpu, cpu % 2) for cpu in range(4)]), [0, 1, 0, 1], ""),
        (table(*[(1 - cpu % 2, 0, 0, cpu, cpu, cpu) for cpu in range(4)]), [0, 1, 0, 1], ""),
        (
            table(*[(cpu // 2, 0, 0, cpu, cpu // 2, cpu // 2) for cpu in range(4)]),
            [0, 0, 2, 2],
            "no data cache",
        ),
        (
            table(*[(cpu // 4, cpu // 4, 0, *[cpu // 4] * 3) for cpu in range(8)]),
            [0] * 4 + [4] * 4,
            "package id",
        ),
        (table(*[(cpu, cpu, 0, cpu, cpu, cpu) for cpu in range(4)]), [0, 1, 2, 3], ""),
        ("CPU BOOK SOCKET CORE ONLINE\n0 3 - 1 yes\n1 3 - 1 yes\n2 4 - 1 yes\n", [0, 0, 2], ""),
        ('{"cpus": [{"cpu": 0, "socket": -, "core": 0, "online": true}]}', [0], ""),
    ],
    ids=[
        "several types of Arm core",
        "a virtual machine whose threads share only L2",
        "the kernel's own ids",
        "AMD's modules",
        "POWER without package ids",
        "a virtual machine with a socket for each CPU",
        "IBM Z without NUMA",
        "JSON with a bare dash",
    ],
)
def test_lscpu_gives_the_kubelets_cores_or_says_what_it_assumes(text, cores, assumed):
    machine = parse_lscpu(text)
    assert [cpu.core for cpu in machine.cpus] == cores
    assert [assumed in each for each in machine.assumptions] == [True] * bool(assumed)


def sysfs(root, files):
    for name, value in files.items():
        path = root / "sys/devices/system" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")
    return parse_machine_info(read_machine_info(root))


def test_without_numa_or_a_package_id_there_is_one_node_and_books_tell_cores_apart(tmp_path):
    files = {"cpu/online": "0-2"}
    for cpu, book in enumerate([3, 3, 4]):
        told = {"physical_package_id": -1, "core_id": 1, "book_id": book}
        files |= {f"cpu/cpu{cpu}/topology/{name}": value for name, value in told.items()}
    machine = sysfs(tmp_path, files)
    assert machine.cpus == (Cpu(0, 0, 0, 0, 0), Cpu(1, 0, 0, 0, 0), Cpu(2, 2, 0, 0, 0))
    assert machine.numa_nodes == (NumaNode(0),)


@pytest.mark.parametrize(("sharing", "has_id", "cache"), [("1", True, 7), ("3", True, 0), ("1", False, 0)])
def test_a_cache_counts_if_it_has_an_id_and_is_less_than_its_node(tmp_path, sharing, has_id, cache):
    files = {"cpu/online": "0-1", "node/node0/cpumap": "00000000,00000003", "cpu/cpu1/topology/core_id": 1}
    told = {"level": 3, "shared_cpu_map": sharing, **({"id": 7} if has_id else {})}
    files |= {f"cpu/cpu0/cache/index3/{name}": value for name, value in told.items()}
    assert sysfs(tmp_path, files).cpus == (Cpu(0, 0, 0, 0, cache), Cpu(1, 1, 0, 0, 0))


def test_numactl_adds_nodes_and_distances_but_no_memory_that_a_checkpoint_could_be_built_on():
    machine = with_numactl(TWO_SOCKETS, NUMACTL.replace("\n", "\r\n"))
    assert [(node.id, node.rounded_memory >> 20, node.distances) for node in machine.numa_nodes] == [
        (0, 16384, (10, 21, 80)),
        (1, 16380, (21, 10, 120)),
        (3, 0, (80, 120, 10)),
    ]
    assert not machine.knows_memory
    assert with_numactl(TWO_SOCKETS, "No NUMA available on this system\n") == TWO_SOCKETS


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("policy: default\n", "not numactl's list"),
        (NUMACTL[:150], "each of its 3 NUMA nodes"),
        (NUMACTL[:-5], "each of its 3 NUMA nodes"),
        (NUMACTL.replace(" 8 9", " 9"), "lscpu has CPU 8 on NUMA node 0"),
    ],
)
def test_bad_numactl_is_refused(text, problem):
    with pytest.raises(InputError, match=problem):
        with_numactl(TWO_SOCKETS, text)


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_fit_falls_back_on_the_memory_that_numactl_shows(tmp_path, has_checkpoint):
    machine = {
        "sockets": 2,
        "coresPerSocket": 4,
        "threadsPerCore": 2,
        "memory": "32Gi",
        "hugepages": {"1Gi": 4},
    }
    folder = Folder(tmp_path).node(kubelet=SINGLE | STATIC_MEMORY, machine=machine)
    folder.forget("node.json", *["memory_manager_state"] * (not has_checkpoint))
    (folder.path / "nodes/n1/numactl.txt").write_text(NUMACTL)

    def fit(memory, pages):
        return folder.fit(pod("a", containers=[container(2, memory, **{"hugepages-1Gi": pages})])).result

    result = fit("13500Mi", "2Gi")
    assert result["containers"]["app"]["memoryNodes"] == {"memory": [1], "hugepages-1Gi": [1]}
    assert ("spread evenly" in said(result, "assumptions")) != has_checkpoint
    assert fit("1Gi", "3Gi")["reason"] == "TopologyAffinityError"
