"""One odd object in a dump gets a warning, and is an error only for a question about it."""

import json

import pytest

from kubeallot.cli.main import main
from tests.inputs.objects import listed, node, pod, running, write

DUMPED = {"resourceVersion": "7"}
FAKE = node("odd", **DUMPED)
FAKE["status"] = FAKE["status"] | {"nodeInfo": {"kubeletVersion": "fake"}}
ODD = {
    "a joining node": node("odd", **DUMPED) | {"status": {}},
    "a KWOK node": FAKE,
    "a huge pending pod": pod("odd", node=None, cpu="1e999") | {"status": {"phase": "Pending"}},
    "an unreadable running pod": running("odd", cpu="lots", **DUMPED),
    "a pod without its node": running("odd", node="gone"),
    "another without a kind": {"metadata": {"name": "odd"}, "spec": {"template": {"text": "hello"}}},
    "unreadable metrics": {
        "kind": "PodMetrics",
        "metadata": {"name": "odd"},
        "containers": [{"name": "app", "usage": {"memory": "lots"}}],
    },
    "an unreadable class": {"kind": "PriorityClass", "metadata": {"name": "odd", **DUMPED}, "value": "high"},
    **{
        f"an unreadable {kind}": {"kind": kind, "metadata": {"name": "odd", **DUMPED}, "spec": "text"}
        for kind in ("VerticalPodAutoscaler", "HorizontalPodAutoscaler", "ResourceSlice")
    },
    "an object without a kind": {"metadata": {"name": "odd"}, "spec": {"group": "example.com"}},
}


@pytest.fixture
def ask(tmp_path, capfd):
    def run(odd, *words):
        dump = write(tmp_path / "dump.json", listed(node("n1"), running("a"), running("b", "batch"), *odd))
        files = {
            "POD": write(tmp_path / "new.json", pod("new", node=None)),
            "SIZES": write(tmp_path / "sizes.csv", "pod,cpu\na,1\n"),
        }
        status = main([*(files.get(word, word) for word in words), "-f", dump, "-n", "shop", "-ojson"])
        return status, *capfd.readouterr()

    return run


@pytest.mark.parametrize("odd", ODD)
@pytest.mark.parametrize(
    "question", ["status", "resize a --cpu 1", "resize a --cpu 9", "fit POD", "plan SIZES", "why", "drain n1"]
)
def test_the_rest_is_answered(ask, odd, question):
    status, out, err = ask([ODD[odd]], *question.split())
    assert status == ask([], *question.split())[0] < 2
    assert json.loads(out)
    assert "warning: " in err
    assert "odd" in err


@pytest.mark.parametrize(
    ("odd", "question", "words"),
    [
        ("a joining node", "status odd", "error: Node odd: status.allocatable.cpu: is missing"),
        ("a huge pending pod", "resize odd --cpu 1", '"1e999" is not a quantity'),
        ("a pod without its node", "resize odd --cpu 1", 'node "gone" not found'),
    ],
)
def test_a_question_about_it_is_an_error(ask, odd, question, words):
    status, _, err = ask([ODD[odd]], *question.split())
    assert status == 2
    assert words in err.splitlines()[-1]


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({}, "1 Too many pods"),
        ({"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}, "untolerated taint"),
    ],
)
def test_the_scheduler_counts_a_joining_node(ask, spec, reason):
    waiting = pod("big", node=None, cpu="9", **DUMPED) | {"status": {"phase": "Pending"}}
    for question in ("why big", "fit big"):
        status, out, _ = ask([ODD["a joining node"] | {"spec": spec}, waiting], *question.split())
        assert status == 1
        assert "0/2 nodes are available" in out
        assert reason in out


def test_an_answer_says_that_a_running_pod_was_not_counted(ask):
    _, out, _ = ask([ODD["an unreadable running pod"]], "resize", "a", "--cpu=1")
    assert "node n1 may have less free" in out


def test_a_pod_to_place_is_never_skipped(ask, tmp_path):
    manifest = write(tmp_path / "two.json", [pod("new", node=None), ODD["a huge pending pod"]])
    assert ask([], "fit", manifest)[0] == 2
