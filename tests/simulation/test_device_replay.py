import copy
import json
import random

import pytest

from kubeallot.api.errors import InputError
from kubeallot.api.release import Release
from kubeallot.questions.replay.devices import replay_devices
from kubeallot.report.devices import device_replay_text
from tests import recorded
from tests.dra import builders as b

CLASS = b.api_object("DeviceClass", "gpu", {})


def node(name):
    return {"kind": "Node", "metadata": {"name": name}, "status": {"capacity": {"cpu": 4, "pods": 9}}}


def schedule(name, cpu=0, **source):
    container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu}}}
    spec = {"containers": [container], "resourceClaims": [{"name": "gpu", **source}] if source else []}
    return {"schedule": {"metadata": {"name": name}, "spec": spec}}


def play(objects, steps, version="1.35"):
    return replay_devices({"objects": objects, "steps": steps}, Release.of(version))


@pytest.mark.parametrize(
    ("scenario", "place"),
    [
        ({"step": []}, "unknown field step"),
        ({"steps": [None]}, r"steps\[0\]: the step is empty"),
        ({"steps": {}}, "steps: expected array"),
        ({"steps": [{"resize": {}}]}, r"steps\[0\]: a step has exactly one of"),
        ({"steps": [{"delete": {}}]}, r"steps\[0\].delete: expected a name"),
        ({"steps": [{"apply": {"kind": "Secret"}}]}, r"steps\[0\].apply.kind"),
        ({"objects": [CLASS, b.claim("c", b.ask(-1))]}, r"objects\[1\]: .*count"),
    ],
)
def test_a_malformed_scenario_names_the_place(scenario, place):
    with pytest.raises(InputError, match=place):
        replay_devices(scenario, Release.of())


def test_bad_content_is_its_steps_error_and_the_replay_goes_on():
    steps = [schedule("a", "lots"), {"apply": b.claim("c", b.ask("2"))}, {"delete": "a"}, schedule("a")]
    played = play([node("n")], steps)["steps"]
    assert [(bool(step["error"]), step["node"]) for step in played] == [(True, None)] * 3 + [(False, "n")]


def test_a_templates_claim_lives_as_long_as_its_pod():
    template = b.api_object("ResourceClaimTemplate", "t", {"spec": b.claim("", b.ask())["spec"]})
    steps = [schedule("a", resourceClaimTemplateName="t"), {"delete": "a"}]
    played = play([node("n"), CLASS, b.resource_slice(b.gpus(1)), template], steps)["steps"]
    assert [list(step["claims"]) for step in played] == [["a-gpu"], []]


def test_of_several_nodes_the_emptiest_is_taken_and_that_is_an_assumption():
    result = play([node("n"), node("m")], [schedule("a", 1), schedule("b", 1)])
    assert [step["node"] for step in result["steps"]] == ["m", "n"]
    assert "the scheduler may take another" in result["assumptions"][0]


@pytest.mark.parametrize(("version", "expected"), [("1.34", "m"), ("1.35", "n")])
def test_a_node_that_meets_an_earlier_choice_wins_from_1_35(version, expected):
    slices = b.resource_slice(b.gpus(2)), b.resource_slice(b.gpus(1), "t", node="m", pool="q")
    objects = [node("n"), node("m"), CLASS, *slices, b.claim("c", [b.ask(2), b.ask(1)])]
    assert play(objects, [schedule("a", resourceClaimName="c")], version)["steps"][0]["node"] == expected


@pytest.mark.parametrize(("version", "warnings"), [("1.34", 0), ("1.35", 1)])
def test_counters_beside_devices_get_a_warning_from_1_35(version, warnings):
    counters = [{"name": "chip", "counters": {"units": {"value": 1}}}]
    mixed = b.resource_slice([b.device("g0", consumesCounters=b.draws(1))], sharedCounters=counters)
    assert len(replay_devices({"objects": [mixed]}, Release.of(version, b.GATES))["warnings"]) == warnings


def test_the_text_shows_what_each_step_changed():
    steps = [schedule("a", resourceClaimName="c"), schedule("b", 9), {"delete": "a"}, {"delete": "\x1b"}]
    scenario = {
        "objects": [node("n"), CLASS, b.resource_slice(b.gpus(1)), b.claim("c", b.ask())],
        "steps": steps,
    }
    assert device_replay_text(scenario, replay_devices(scenario, Release.of())).splitlines() == [
        "1. schedule a: bound to n",
        "   + c r0: gpu.example.com/p/g0",
        "2. schedule b: unschedulable",
        "   0/1 nodes are available: 1 Insufficient cpu. no new claims to deallocate, preemption: 0/1 nodes",
        "   are available: 1 Preemption is not helpful for scheduling.",
        "3. delete a",
        "   - c",
        "4. delete \\x1b: refused",
        '   pods "\\x1b" not found',
    ]


def test_a_damaged_scenario_gives_a_result_or_an_input_error():
    rng, refused = random.Random(1), 0
    junk = [None, "", "x", 0, -1, 2**70, 1.5, True, [], {}, [[]], [{}], {"x": []}, "\x00", "0"]
    cases = [case for case in recorded.load("devices") if len(json.dumps(case["scenario"])) < 9000]
    for _ in range(400):
        scenario = copy.deepcopy(rng.choice(cases)["scenario"])
        release = Release.of("1.34", scenario.get("featureGates", {}))
        parent, key = rng.choice(list(places(scenario)))
        parent[key] = rng.choice(junk)
        try:
            device_replay_text(scenario, replay_devices(scenario, release))
        except InputError:
            refused += 1
    assert 50 < refused < 350


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])
