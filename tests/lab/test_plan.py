"""A plan that is applied to a real kubelet ends as predicted."""

import json

import pytest

from tests.lab.running import KUBEALLOT, in_lab

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def runs():
    return json.loads(in_lab("apply_plan.py", "--kubeallot", KUBEALLOT))


def held(pods):
    return {name: pod["containers"]["app"]["allocatedResources"] for name, pod in pods.items()}


def waiting(pods):
    return {
        name: (each["reason"], each["message"]) for name, pod in pods.items() for each in pod["conditions"]
    }


@pytest.mark.parametrize("case", ["swap", "swap-already-sent", "swap-by-script"])
def test_a_swap_of_room_completes(runs, case):
    run = runs[case]
    assert waiting(run["before"]).keys() == ({"a", "b"} if case == "swap-already-sent" else set())
    assert [each["verdict"] for each in run["plan"]["results"]] == ["Accepted", "Accepted"]
    assert case == "swap-by-script" or [each["ending"] for each in run["plan"]["applied"]] == ["Done"] * 3
    assert held(run["applied"]) == {"a": {"cpu": "1", "memory": "3Gi"}, "b": {"cpu": "3", "memory": "1Gi"}}
    assert not waiting(run["applied"])


def test_only_what_completes_is_sent_and_the_rest_would_end_as_predicted(runs):
    run = runs["mixed"]
    results = {each["pod"]: each for each in run["plan"]["results"]}
    assert [each["ending"] for each in run["plan"]["applied"]] == ["Done", "Done"]
    assert {name: pod["generation"] - 1 for name, pod in run["applied"].items()} == {
        "grows": 1,
        "restarts": 1,
        "waits": 0,
        "too-large": 0,
    }
    assert waiting(run["allSent"]) == {
        name: (results[name]["reason"], results[name]["message"]) for name in ("waits", "too-large")
    }
    restarts = {name: pod["containers"]["app"]["restartCount"] for name, pod in run["allSent"].items()}
    assert restarts == {name: len(each["restarts"]) for name, each in results.items()}
    assert restarts["restarts"] == 1
