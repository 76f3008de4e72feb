"""Every question sees the same cluster."""

from pathlib import Path

import pytest

from tests.command_line import kubeallot

INPUTS = Path(__file__).parent.parent / "faults/one-answer"


@pytest.mark.parametrize(("pod", "dump"), [("train", "gpu.json"), ("web", "port.json")])
def test_a_resize_is_offered_no_node_that_the_scheduler_would_refuse(pod, dump):
    (result,) = kubeallot("resize", pod, "--cpu", 3, "-f", INPUTS / dump, "-o", "json").json["results"]
    assert result["verdict"] == "Deferred"
    assert "recreate" not in [each["kind"] for each in result["remedies"]]


def test_a_new_pod_comes_after_a_resize_that_the_kubelet_has_yet_to_see():
    run = kubeallot(
        "fit", INPUTS / "unseen-new.json", "--node", "a", "-f", INPUTS / "unseen.json", "-o", "json"
    )
    (result,) = run.json["results"]
    assert (result["verdict"], result["reason"], result["free"]["cpu"]) == ("Rejected", "OutOfcpu", "500m")
