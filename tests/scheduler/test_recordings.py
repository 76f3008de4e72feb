"""The scheduler against what the real kube-scheduler of each release answered."""

import gzip
import json
from pathlib import Path

import pytest

from kubeallot.api.errors import Refusal
from kubeallot.api.release import Release
from kubeallot.apiserver.rules import PodRules
from kubeallot.scheduler.config import scheduler_config
from tests.scheduler.clusters import Cluster

RECORDINGS = Path(__file__).parents[1] / "recordings"


def recorded_cases():
    for path in sorted(RECORDINGS.glob("**/scheduling*.jsonl.gz")):
        with gzip.open(path, "rt") as lines:
            for case in map(json.loads, lines):
                yield pytest.param(case, id=f"{path.parent.name}-{case['name']}")


def answer(cluster, pod):
    scheduler = cluster.scheduler
    fits = scheduler.filter(pod, cluster.nodes)
    feasible = sorted(name for name, fit in fits.items() if not fit.refusal)
    scores = scheduler.scores(pod)
    assert list(scores) == feasible
    decision = scheduler.schedule(pod)
    return {
        "feasible": feasible,
        "scores": scores if len(scores) > 1 else {},
        "best": list(decision.tied or filter(None, [decision.node])),
        "message": decision.message,
        "nominatedNode": decision.nominated_node,
        "victims": sorted(victim.full_name for victim in decision.victims),
    }


@pytest.mark.parametrize("case", list(recorded_cases()))
def test_the_answer_is_the_real_schedulers(case):
    config = scheduler_config(case["config"]) if "config" in case else None
    cluster = Cluster(case["snapshot"]["items"], Release.of(case["release"]), config)
    rules = PodRules(cluster.release, cluster.nodes, cluster.objects)
    for number, question in enumerate(case["questions"]):
        pod = rules.create(question["pod"])
        assert not isinstance(pod, Refusal), pod
        got = {key: value for key, value in answer(cluster, pod).items() if value}
        assert got == {key: value for key, value in question["expected"].items() if value}, (
            f"question {number}"
        )
