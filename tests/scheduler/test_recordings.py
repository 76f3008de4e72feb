"""The scheduler against what the real kube-scheduler of each release answered."""

import gzip
import json
from pathlib import Path

import pytest

from kubeallot.api.errors import Refusal
from kubeallot.api.release import Release
from kubeallot.apiserver.rules import PodRules
from kubeallot.scheduler.config import scheduler_config
from tests.command_line import kubeallot
from tests.scheduler.clusters import Cluster

RECORDINGS = Path(__file__).parents[1] / "recordings"


def recorded_cases():
    for path in sorted(RECORDINGS.glob("**/scheduling*.jsonl.gz")):
        with gzip.open(path, "rt") as lines:
            for case in map(json.loads, lines):
                yield pytest.param(case, id=f"{path.parent.name}-{case['name']}")


pytestmark = pytest.mark.parametrize("case", list(recorded_cases()))


def stated(answer):
    return {key: value for key, value in answer.items() if value}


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


def test_the_answer_is_the_real_schedulers(case):
    config = scheduler_config(case["config"]) if "config" in case else None
    cluster = Cluster(case["snapshot"]["items"], Release.of(case["release"]), config)
    rules = PodRules(cluster.release, cluster.nodes, cluster.objects)
    for number, question in enumerate(case["questions"]):
        pod = rules.create(question["pod"])
        assert not isinstance(pod, Refusal), pod
        assert stated(answer(cluster, pod)) == stated(question["expected"]), f"question {number}"


def test_fit_gives_the_real_schedulers_answer(case, tmp_path):
    """`fit` adds the reading of files, the API server's admission, owners and kubelets."""
    (tmp_path / "cluster.json").write_text(json.dumps(case["snapshot"]))
    arguments = ["fit", tmp_path / "pod.json", "-f", tmp_path / "cluster.json", "-o", "json"]
    if "config" in case:
        (tmp_path / "config.json").write_text(json.dumps(case["config"]))
        arguments += ["--scheduler-config", tmp_path / "config.json"]
    for number, question in enumerate(case["questions"]):
        (tmp_path / "pod.json").write_text(json.dumps(question["pod"]))
        output = kubeallot(*arguments).json
        if question["pod"]["spec"].get("schedulingGates"):
            # `fit` answers for the moment when the gates are gone, and says so.
            assert "scheduling gate" in " ".join(output["results"][0]["warnings"])
            continue
        choice = output["summaries"][0]["scheduling"]
        got = {
            "feasible": sorted(
                each["node"] for each in output["results"] if each["stoppedBy"] in (None, "kubelet")
            ),
            "best": choice["tied"] or list(filter(None, [choice["node"]])),
            "message": choice["message"],
            "nominatedNode": choice["nominatedNode"],
            "victims": sorted(choice["victims"]),
        }
        assert stated(got) == stated(question["expected"] | {"scores": None}), f"question {number}"
