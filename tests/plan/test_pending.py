"""Pending pods take what a plan frees, unless its growth has claimed that first."""

import random

import pytest

from kubeallot import ClusterState, plan
from kubeallot.questions.plan import search
from kubeallot.remedies.choose import RemedyBudget
from tests.builders import dumped, node, pod, simulated
from tests.plan.asking import member, sent, to, verdicts

UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def with_pending(cluster, name="waiting", requests="1", **more):
    cluster.snapshot.pods[f"default/{name}"] = pod(name, requests, nodeName="", **more)
    return cluster


def full_node():
    return dumped(simulated(pod("a", "3 1Gi"), pod("b", "1 1Gi")))


def starts(answer):
    return {each.pod: each.node for each in answer.pending_pods}


def test_growth_goes_first_and_the_pending_pod_gets_what_is_left():
    cluster = with_pending(full_node(), "large", "2", priority=9, preemptionPolicy="Never")
    with_pending(cluster, "small", "1")
    answer = plan(cluster, [to("a", "1"), to("b", "2")])
    assert (sent(answer), answer.steps[0].deferred_until) == (["b", "a"], 2)
    assert starts(answer) == {"large": "", "small": "n1"}
    assert answer.nodes[0].after.free["cpu"] == "0" and answer.goes_through


def test_a_pod_that_could_not_run_on_the_node_changes_no_order():
    answer = plan(with_pending(full_node(), nodeSelector={"pool": "other"}), [to("b", "3"), to("a", "1")])
    assert (sent(answer), starts(answer)) == (["a", "b"], {"waiting": ""})


def test_a_pod_starts_on_one_node_only():
    nodes = (simulated(pod(name, "4", nodeName=name), on=node(name=name)) for name in ("n1", "n2"))
    answer = plan(with_pending(dumped(*nodes)), [to("n1", "2"), to("n2", "2")])
    assert starts(answer) == {"waiting": "n1"}
    assert [each.after.free["cpu"] for each in answer.nodes] == ["1", "2"]


def test_growth_that_cannot_go_first_is_robbed_and_not_sent():
    # Sent first, db-1 would restart the moment that db-0 has shrunk, while db-0 is still down.
    cluster = with_pending(dumped(simulated(member("db-0", "1 3Gi"), member("db-1"))), requests="1 2Gi")
    answer = plan(cluster, [to("db-0", "- 1Gi"), to("db-1", "- 3Gi")])
    assert (sent(answer), verdicts(answer)["db-1"], starts(answer)) == (
        ["db-0"],
        "Deferred",
        {"waiting": "n1"},
    )
    assert "The Pending pod default/waiting takes capacity" in " ".join(answer.results[1].warnings)


def test_a_pod_that_fits_already_is_counted_unless_the_scheduler_refused_it():
    def planned(**more):
        return plan(with_pending(dumped(simulated(pod("a", "2"))), requests="2", **more), [to("a", "3")])

    assert (verdicts(planned()), starts(planned())) == ({"a": "Deferred"}, {"waiting": "n1"})
    refused = planned(status=UNSCHEDULABLE)
    assert (
        verdicts(refused) == {"a": "Accepted"}
        and "found it unschedulable" in refused.pending_pods[0].explanation
    )


def test_a_pending_pod_is_scheduled_at_its_planned_size():
    answer = plan(with_pending(full_node(), requests="9"), [to("a", "2"), to("waiting", "1")])
    assert starts(answer) == {"waiting": "n1"}


@pytest.mark.parametrize("most_for_retries", [0, search.MOST_FOR_RETRIES])
def test_every_step_completes_with_a_scheduler_that_acts_after_each(monkeypatch, most_for_retries):
    monkeypatch.setattr(RemedyBudget, "add_to", lambda *_: None)
    monkeypatch.setattr(search, "MOST_FOR_RETRIES", most_for_retries)
    started = 0
    for seed in range(60):
        chance = random.Random(seed)

        def size(chance=chance):
            return f"{chance.randint(1, 3)} {chance.randint(1, 3)}Gi"

        cluster = dumped(simulated(*(pod(name, "2 2Gi") for name in "abcde"), on=node("10 10Gi")))
        with_pending(with_pending(cluster, "x", size()), "y", size(), priority=1, preemptionPolicy="Never")
        answer, state = plan(cluster, [to(name, size()) for name in "abcde"]), ClusterState(cluster)
        steps = [step for step in answer.steps if step.send]
        for step in steps:
            state.resize(step.pod, step.patch)
            state.settle()
        assert not any(state.get(step.pod).status.is_resizing for step in steps), seed
        assert starts(answer) == {name: state.get(name).spec.node_name for name in "xy"}, seed
        started += any(starts(answer).values())
    assert started > 5
