"""Small clusters whose answer depends on the release or on a gate, asked from the command line."""

from pathlib import Path

import pytest

from tests.command_line import kubeallot

INPUTS = Path(__file__).parents[1] / "faults"


@pytest.fixture
def ask(monkeypatch):
    def results(folder, command):
        monkeypatch.chdir(INPUTS / folder)
        return kubeallot(*command.split(), "-o", "json").json["results"]

    return results


@pytest.mark.parametrize(("flag", "verdict"), [("", "Deferred"), ("--kube-version 1.37", "Accepted")])
def test_a_plan_gains_nothing_from_a_lowered_pod_level_memory_request_on_1_36(ask, flag, verdict):
    results = ask("podlevel-memory-136", f"plan changes.yaml -f cluster.yaml {flag}")
    assert {each["pod"]: each["verdict"] for each in results} == {"big": "Accepted", "small": verdict}


def test_a_node_must_declare_the_features_that_a_pod_needs(ask):
    results = ask("declared-features", "fit pod.yaml -f cluster.yaml --kube-version 1.36")
    new, old = sorted(results, key=lambda each: each["node"])
    assert (new["verdict"], old["message"]) == ("Admitted", "node(s) didn't match Pod's required features")


def test_a_windows_node_rejects_pod_level_resources(ask):
    (result,) = ask("windows-podlevel", "fit pod.yaml -f cluster.yaml")
    assert (result["reason"], result["assumptions"]) == ("PodLevelResourcesNotSupported", [])


def test_a_comparing_toleration_matches_unless_its_gate_is_off(ask):
    command = "resize p --cpu 2 -f cluster.yaml"
    (default,) = ask("toleration-gt", command)
    (off,) = ask("toleration-gt", f"{command} --feature-gates TaintTolerationComparisonOperators=false")
    assert (default["verdict"], off["verdict"]) == ("Accepted", "Deferred")


def test_all_unknown_gates_share_one_assumption(ask):
    (result,) = ask("many-gates", "resize p --cpu 2 -f snap")
    (line,) = (each for each in result["assumptions"] if "gate" in each)
    assert line.startswith("100 gates")
