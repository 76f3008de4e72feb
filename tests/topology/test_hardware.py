"""lscpu, cAdvisor's machine info and node blocks."""

import json

import pytest

from kubeallot.api.errors import InputError
from kubeallot.topology.cadvisor import parse_machine_info
from kubeallot.topology.lscpu import parse_lscpu
from kubeallot.topology.machine import Cpu, NumaNode
from kubeallot.topology.node_block import parse_node_block
from tests.topology.nodes import GI, GPU, HEADER, STATIC_CPU, block, format_lscpu

# CPU, core, socket, NUMA node, L3; CPU 3 is offline.
ROWS = [(0, 0, 0, 0, 0), (1, 1, 1, 1, 1), (2, 0, 0, 0, 0)]
CPUS = (Cpu(0, 0, 0, 0, 0), Cpu(1, 1, 1, 1, 1), Cpu(2, 0, 0, 0, 0))

PARSABLE = (
    "# The following is the parsable format, which can be fed to other\n"
    "# programs. Each different item in every column has an unique ID\n"
    "# starting usually from zero.\n"
    + HEADER
    + "".join(
        f"{cpu},{core},{socket},{node},,{core},{core},{core},{l3}\n" for cpu, core, socket, node, l3 in ROWS
    )
)
EXTENDED = """\
CPU NODE SOCKET CORE L1d:L1i:L2:L3 ONLINE    MAXMHZ   MINMHZ
  0    0      0    0 0:0:0:0          yes 4700,0000 400,0000
  1    1      1    1 1:1:1:1          yes 4700,0000 400,0000
  2    0      0    0 0:0:0:0          yes
  3    -      -    - -                 no         -        -
"""
AS_JSON = json.dumps(
    {
        "cpus": [
            *(
                {
                    "cpu": cpu,
                    "node": node,
                    "socket": socket,
                    "core": core,
                    "l1d:l1i:l2:l3": f"0:0:0:{l3}",
                    "online": True,
                }
                for cpu, core, socket, node, l3 in ROWS
            ),
            {"cpu": 3, "node": None, "socket": None, "core": None, "l1d:l1i:l2:l3": None, "online": False},
        ]
    }
)


@pytest.mark.parametrize(
    "text",
    [
        PARSABLE,
        PARSABLE + "3,,,,,,,,\n",
        "\ufeff$ lscpu -p\r\n" + PARSABLE.replace("\n", "\r\n"),
        "$ lscpu -p=socket,cpu,core\n# Socket,CPU,Core,Node\n0,0,0,0\n1,1,0,1\n0,2,0,0\n",
        "# CPU,Core,Socket,Node\n0,0,0,\n1,1,1,\n2,0,0,\n",
        EXTENDED,
        "[root@n1 ~]# lscpu -e\n" + EXTENDED + "[root@n1 ~]# \n",
        AS_JSON,
    ],
)
def test_every_form_of_lscpu_gives_the_same_machine(text):
    machine = parse_lscpu(text)
    assert (machine.cpus, machine.numa_nodes, machine.knows_memory) == (
        CPUS,
        (NumaNode(0), NumaNode(1)),
        False,
    )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (
            "Architecture: x86_64\nCPU(s): 2\nNUMA node0 CPU(s): 0,1\n",
            "its summary has no core map.*lscpu -p",
        ),
        ("Model name: Intel Core 2 Duo CPU\nCPU(s): 2\n", "its summary has no core map.*lscpu -p"),
        ('{"lscpu": [{"field": "CPU(s):", "data": "2"}]}', "its summary has no core map.*lscpu -p"),
        ("", "lscpu -p"),
        (AS_JSON[:50], "truncated"),
        (HEADER, "no online CPU"),
        (HEADER + "0,0,0,0,,0,0,0,0\n1,1,0", "line 3: the row is cut short"),
        (HEADER + "0,0,0,0,,0,0,0,0\n" * 2, "line 3: CPU 0 is listed twice"),
        (HEADER + "0,x,0,0,,0,0,0,0\n", 'line 2: CORE is "x"'),
        ("# CPU,Core,Socket\n0,0,0\n", "the column NODE is missing"),
    ],
)
def test_what_is_no_cpu_table_is_refused(text, problem):
    with pytest.raises(InputError, match=problem):
        parse_lscpu(text)


@pytest.mark.parametrize(
    ("cache_size", "caches"), [(1, [0, 1, 2, 3]), (2, [0, 0, 0, 0])], ids=["within a node", "a whole node"]
)
def test_the_kubelet_sees_no_cache_that_covers_its_numa_node(cache_size, caches):
    rows = "".join(f"{cpu},{cpu},0,{cpu // 2},,0,0,0,{cpu // cache_size}\n" for cpu in range(4))
    assert [cpu.cache for cpu in parse_lscpu(HEADER + rows).cpus] == caches


def test_machine_info_tells_memory_distances_and_caches():
    pages = [{"page_size": 1048576, "num_pages": 2}, {"page_size": 2048, "num_pages": 0}]
    cores = [
        {"core_id": 0, "socket_id": 1, "thread_ids": [3, 1], "uncore_caches": [{"id": 7, "level": 3}]},
        {"core_id": 1, "socket_id": 1, "thread_ids": [2], "uncore_caches": None},
    ]
    topology = [
        {"node_id": 2, "memory": GI, "distances": [20, 10], "cores": None, "hugepages": None},
        {"node_id": 0, "memory": 8 * GI, "distances": [10, 20], "cores": cores, "hugepages": pages},
    ]
    machine = parse_machine_info({"num_cores": 3, "topology": topology})
    assert machine.cpus == (Cpu(1, 1, 1, 0, 7), Cpu(2, 2, 1, 0, 1), Cpu(3, 1, 1, 0, 7))
    assert machine.numa_nodes == (
        NumaNode(0, 8 * GI, {"hugepages-1Gi": 2 * GI, "hugepages-2Mi": 0}, (10, 20)),
        NumaNode(2, GI, {}, (20, 10)),
    )


def test_machine_info_without_numa_does_not_tell_memory():
    assert not parse_machine_info({"topology": [{"cores": [{"thread_ids": [0]}]}]}).knows_memory


@pytest.mark.parametrize(
    ("plain", "problem"),
    [
        ({}, "topology: no CPU is listed"),
        ({"topology": [{"cores": [{"thread_ids": [0, 0]}]}]}, "listed twice"),
        ({"topology": [{"cores": [{"thread_ids": [-1]}]}]}, "thread_ids"),
    ],
)
def test_bad_machine_info_is_refused(plain, problem):
    with pytest.raises(InputError, match=problem):
        parse_machine_info(plain)


def test_the_short_form_is_numbered_like_an_x86_server():
    written = {
        "sockets": 1,
        "numaNodes": 2,
        "cpus": 4,
        "threadsPerCore": 2,
        "memory": "8Gi",
        "hugepages": {"1Gi": 3},
    }
    machine = block({}, written).machine
    assert (
        format_lscpu(machine)
        == HEADER + "0,0,0,0,,0,0,0,0\n1,1,0,1,,1,1,1,0\n2,0,0,0,,0,0,0,0\n3,1,0,1,,1,1,1,0\n"
    )
    assert [
        (node.memory, node.huge_pages["hugepages-1Gi"], node.distances) for node in machine.numa_nodes
    ] == [
        (4 * GI, 2 * GI, (10, 20)),
        (4 * GI, GI, (20, 10)),
    ]


SMALL = {"cpus": 4, "memory": "4Gi"}


@pytest.mark.parametrize(
    ("plain", "problem"),
    [
        ({"machine": {"cpu": 4}}, 'machine: key "cpu" not found .did you mean cpus'),
        ({"machine": {"cpus": 4}}, "machine: the memory is not given"),
        ({"machine": {"memory": "1Gi"}}, "machine: the CPUs are not given"),
        ({"machine": SMALL | {"sockets": 3}}, "4 CPUs are not 3 sockets"),
        ({"machine": SMALL | {"numaNodes": 3}}, "3 NUMA nodes do not divide"),
        ({"machine": SMALL | {"lscpu": PARSABLE}}, "exclude each other"),
        ({"machine": SMALL | {"hugepages": {"1Gi": 5}}}, "machine.memory: .* less than the huge pages"),
        ({"machine": {"lscpu": PARSABLE, "numa": [{"memory": "1Gi"}]}}, "NUMA node 1 has CPUs but no entry"),
        (
            {"machine": {"cpus": 2, "numa": [{"memory": 1, "distances": [1, 2]}]}},
            r"machine.numa\[0\].distances",
        ),
        ({"machine": SMALL, "kubelet": {"cpuManagerPolcy": "static"}}, "did you mean cpuManagerPolicy"),
        ({"machine": SMALL, "kubelet": {"reservedSystemCpus": "0"}}, "did you mean reservedSystemCPUs"),
        ({"machine": SMALL, "devices": {GPU: [{"id": "a", "numa": 1}]}}, r"\[0\].numa: .* no NUMA node 1"),
        ({"machine": SMALL, "devices": {GPU: [{"id": "a"}] * 2}}, 'device "a" is listed twice'),
    ],
)
def test_a_bad_node_block_is_refused_with_its_place(plain, problem):
    with pytest.raises(InputError, match=problem):
        parse_node_block(plain)


def test_kubelet_fields_that_do_not_bear_on_allocation_are_skipped():
    others = {
        "cpuManagerReconcilePeriod": "5s",
        "evictionSoft": {},
        "kubeReservedCgroup": "/k",
        "failSwapOn": False,
    }
    assert block(STATIC_CPU | others).config == block(STATIC_CPU).config


def test_lscpu_without_threads_or_caches_says_that_core_ids_may_repeat():
    rows = "".join(f"{cpu},{cpu},0,{cpu // 4}\n" for cpu in range(8))
    [assumption] = parse_lscpu(f"# CPU, Core, Socket, Node\n{rows}").assumptions
    assert "RISC-V" in assumption


@pytest.mark.parametrize(("cache_size", "is_assumed"), [(2, True), (4, False)])
def test_lscpu_says_that_several_caches_in_a_socket_are_taken_to_have_ids(cache_size, is_assumed):
    rows = "".join(f"{cpu},{cpu},0,0,{cpu // cache_size}\n" for cpu in range(4))
    assert bool(parse_lscpu(f"# CPU,Core,Socket,Node,L3\n{rows}").cache_assumptions) == is_assumed
