"""The cases that a real control plane has confirmed, played from a simulated start."""

import pytest

from kubeallot import ClusterState, drain, rollout
from kubeallot.report.drain import drain_text
from kubeallot.report.rollout import rollout_text
from kubeallot.report.text import printable
from tests.controllers.cases import CASES, HIGH
from tests.controllers.manifests import cluster, node, rolled_out


def answer_of(case):
    state = ClusterState(cluster([node(name, labels={"slot": name}) for name in case.nodes], HIGH))
    for name in case.nodes:
        state.cordon(name, name not in case.start_on)
    rolled_out(state, HIGH, *case.setup)
    for name in case.nodes:
        state.cordon(name, False)
    state.settle()
    if not case.drain:
        return rollout(state, case.apply)
    return drain(state, list(case.drain), **{flag[2:].replace("-", "_"): True for flag in case.flags})


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.pinning])
def test_the_verdict_and_its_text(name):
    answer = answer_of(CASES[name])
    text = (drain_text if CASES[name].drain else rollout_text)(answer)
    assert answer.verdict == CASES[name].verdict, text
    assert text.startswith(answer.verdict)
    assert all(len(line) <= 160 for line in text.splitlines() if not line.startswith("  Message:"))
    assert all(printable(each.message) in text for each in answer.results)
    failed = [each for each in answer.results if each.verdict in ("Blocked", "Stranded", "Stalls")]
    assert all(each.explanation for each in failed)
    assert bool(failed) == (answer.verdict not in ("Drained", "Completes"))
