"""The map of NUMA nodes and cores."""

import re

from tests.questions.fit.snapshots import SINGLE, STATIC_MEMORY, container, pod

GPUS = {"example.com/gpu": [{"id": "gpu0", "numa": 0}, {"id": "gpu1", "numa": 1}]}


def test_status_of_a_node_shows_who_holds_what(folder):
    trainer = pod("trainer", containers=[container(8, "4Gi", **{"example.com/gpu": "1"})])
    folder.node(
        kubelet=SINGLE | STATIC_MEMORY,
        devices=GPUS,
        pods=[pod("db", 3), trainer, pod("old", 1)],
        gone=["old"],
    )
    assert folder.run("status", "n1").out.split("topologyManagerScope=container\n")[1].splitlines() == [
        "  NUMA node 0, socket 0: free 3/6 CPU, 14Gi/15Gi memory, 1/1 example.com/gpu",
        "     0#   1A   2A   3.",
        "     8#   9A  10.  11.",
        "  NUMA node 1, socket 1: free 0/8 CPU, 12Gi/16Gi memory, 0/1 example.com/gpu",
        "     4B   5B   6B   7B",
        "    12B  13B  14B  15B",
        "  A column is a core. . shared pool   # reserved",
        "  MARK   POD               CONTAINER   CPUS        MEMORY ON   DEVICES",
        "  A      default/db        app         1-2,9       0           -",
        "  B      default/trainer   app         4-7,12-15   1           gpu1",
    ]
    assert "NUMA" not in folder.run("status").out


def test_fit_marks_the_new_pod(folder):
    assert "0#   1A   2*   3." in folder.node(pods=[pod("db")]).text(pod("new")).out


def test_a_large_machine_stays_within_the_width(folder):
    folder.node(machine={"coresPerSocket": 96, "threadsPerCore": 2, "memory": "64Gi"})
    lines = folder.run("status", "n1").out.splitlines()
    assert max(map(len, lines)) <= 100
    assert sum(len(re.findall(r"[0-9][.#](?= |$)", line)) for line in lines) == 192


def test_without_pins_status_draws_no_map_and_says_why(folder):
    (node,) = folder.node(pods=[pod("db")]).forget("*_state").run("status", "n1", "-o", "json").json["nodes"]
    assert node["numaMap"] is None
    assert "does not show the CPUs assigned to default/db" in node["assumptions"][0]


def test_files_that_the_kubelet_would_refuse_cost_status_only_the_map(folder):
    folder.node().forget("node.json")
    (folder.path / "nodes/n1/config.yaml").write_text("cpuManagerPolicy: static")
    run = folder.run("status", "n1")
    assert (run.status, "There is no NUMA map" in run.out) == (0, True)


def test_names_stay_text(folder):
    folder.node(pods=[pod("db\x1b[2J")])
    for out in (folder.run("status", "n1").out, folder.text(pod("new", 14), "--node", "n1").out):
        assert "db\\x1b[2J" in out
        assert "\x1b" not in out


def test_status_asks_for_the_hardware_of_a_node_that_pins(folder):
    out = folder.node().forget("node.json", "lscpu.txt").run("status", "n1").out
    assert "The NUMA map of n1 cannot be drawn. The node's hardware is not known" in out
