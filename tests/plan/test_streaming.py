"""Answers that are written piece by piece equal those that are written whole."""

import json
import random
from pathlib import Path

import pytest
import yaml

from kubeallot import replay
from kubeallot.cli import streaming
from kubeallot.questions.replay.observation import NodeRecorder
from tests import recorded
from tests.command_line import kubeallot

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("steps", [slice(None), slice(0)], ids=["all", "none"])
def test_a_replay_is_the_same_in_every_form(tmp_path, steps):
    scenario = yaml.safe_load((EXAMPLES / "scenarios/deferred.yaml").read_text())
    scenario["steps"] = scenario["steps"][steps]
    (path := tmp_path / "scenario.json").write_text(json.dumps(scenario))
    whole = replay(scenario)
    assert kubeallot("replay", path, "-o", "json").out == json.dumps(whole, indent=2) + "\n"
    assert yaml.safe_load(kubeallot("replay", path, "-o", "yaml").out) == whole


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_batches_leave_no_trace_in_a_plan(monkeypatch, form):
    arguments = "plan", EXAMPLES / "recommendations/sizes.csv", "-f", EXAMPLES / "shop", "-o", form
    whole = kubeallot(*arguments).out
    monkeypatch.setattr(streaming, "_BATCH", 2)
    assert kubeallot(*arguments).out == whole and len(yaml.safe_load(whole)["steps"]) == 7


@pytest.mark.parametrize("kind", ["resize", "topology"])
def test_looking_only_at_changed_pods_misses_nothing(monkeypatch, kind):
    scenarios = [each["scenario"] for each in random.Random(0).sample(recorded.load(kind), 25)]
    quick = list(map(replay, scenarios))
    touched = NodeRecorder._touched
    monkeypatch.setattr(NodeRecorder, "_touched", lambda self: sorted({*touched(self), *self._node.pods}))
    assert quick == list(map(replay, scenarios))
