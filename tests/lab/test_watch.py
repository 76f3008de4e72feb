"""`kubeallot watch` beside real kubelets and a real scheduler, which share no code with it.

Two watches look on. Both have the role of deploy/, and only one is shown the kubelets' configuration.
"""

import json

import pytest

from tests import recorded
from tests.lab.running import KUBEALLOT, in_lab

pytestmark = pytest.mark.lab

SAMPLE = (
    "rule-admission",
    "rule-outcomes",
    "rule-deferred-until-room",
    "rule-new-pod-takes-deferred-room",
    "rule-resize-policy",
    "rule-sidecars-and-init",
    "rule-memory-limit-below-usage",
    "rule-swap-of-room",
)


def play(folder, scenarios):
    for name, scenario in scenarios.items():
        (folder / f"{name}.json").write_text(json.dumps(scenario))
    run = json.loads(in_lab("watch.py", *sorted(folder.glob("*.json")), "--kubeallot", KUBEALLOT))
    print(
        json.dumps(
            {name: run[name] | {"findings": len(run[name]["findings"])} for name in ("shown", "hidden")}
        )
    )
    return run


def scenario_of(name):
    return next(
        case for kind in ("resize", "topology") for case in recorded.load(kind) if case["name"] == name
    )["scenario"]


@pytest.fixture(scope="module")
def timelines(tmp_path_factory):
    return play(tmp_path_factory.mktemp("timelines"), {name: scenario_of(name) for name in SAMPLE})


@pytest.mark.parametrize("watch", ["shown", "hidden"])
@pytest.mark.parametrize("kind", ["resize", "admission", "scheduling"])
def test_the_predictions_agree_on_recorded_timelines(timelines, watch, kind):
    counts = timelines[watch]["outcome"][kind]
    assert counts["differed"] == 0, timelines[watch]["log"]
    assert counts["agreed"] >= 15 and counts["agreed"] > counts["unknown"]
    assert "Traceback" not in timelines[watch]["log"] and timelines[watch]["status"] == 0


def test_findings_appear_and_clear(timelines):
    seen = {(each["event"], each["cause"]) for each in timelines["hidden"]["findings"]}
    assert seen >= {("appeared", "ResizeDeferred"), ("cleared", "ResizeDeferred"), ("appeared", "OutOfcpu")}


def test_a_hidden_static_policy_is_never_counted_as_agreed(tmp_path):
    def sized(cpu):
        sizes = {"cpu": cpu, "memory": "1Gi"}
        return {"containers": [{"name": "app", "resources": {"requests": sizes, "limits": sizes}}]}

    steps = [{"create": {"metadata": {"name": name}, "spec": sized("1")}} for name in "ab"]
    # After the first answer, the node's other pod shows the policy. That must not pass for a prediction.
    steps += [{"resize": {"pod": name, "patch": {"spec": sized("2")}}} for name in "ab"]
    node = scenario_of("rule-memory-beside-pinned-cpus")["node"]
    run = play(tmp_path, {"static": {"node": node, "steps": steps}})
    last = run["steps"]["static"][-1]["pods"]
    assert [last[name]["conditions"][0]["reason"] for name in "ab"] == ["Infeasible", "Infeasible"]
    assert run["hidden"]["outcome"]["resize"] == {"agreed": 0, "differed": 0, "unknown": 2}
    assert run["hidden"]["reason"]["resize"]["assumption"] == 2
    assert run["shown"]["outcome"]["resize"] == {"agreed": 2, "differed": 0, "unknown": 0}
