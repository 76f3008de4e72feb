"""Pending pods of a high priority preempt running pods once a plan has freed the rest of what they need."""

import random

from kubeallot import ClusterState, plan
from kubeallot.questions.plan.nodes_freed import count_nodes_freed
from kubeallot.questions.plan.planner import Planner
from kubeallot.questions.plan.templates import Templates
from kubeallot.remedies.choose import RemedyBudget
from kubeallot.report.plan import plan_text
from kubeallot.report.plan_script import plan_script, script_warnings
from tests.builders import container, dumped, node, pod, simulated
from tests.plan.asking import owned_by, sent, to, verdicts
from tests.plan.test_pending import UNSCHEDULABLE, with_pending

NOMINATED = {**UNSCHEDULABLE, "nominatedNodeName": "n1"}


def urgent(cluster, requests="2", status=UNSCHEDULABLE, **more):
    return with_pending(cluster, "urgent", requests, priority=5, status=status, **more)


def high_and_low(on="n1", prefix="", **more):
    """Without `low`, the node has 1 CPU free."""
    pods = pod(f"{prefix}high", "3", priority=9, nodeName=on), pod(f"{prefix}low", "1", nodeName=on, **more)
    return simulated(*pods, on=node(name=on))


def outcomes(answer):
    return {each.pod: (each.node, each.preempts) for each in answer.pending_pods}


def test_a_shrink_lets_a_pending_pod_preempt_and_every_form_says_so():
    answer = plan(urgent(dumped(high_and_low())), [to("high", "2")])
    assert outcomes(answer) == {"urgent": ("n1", ["default/low"])}
    assert answer.nodes[0].after.free["cpu"] == "0"
    assert "1 of 1 would start, and 1 running pod would be preempted" in plan_text(answer)
    assert "it preempts default/low" in plan_script(answer, seconds=1)
    assert "Pending pods preempt default/low" in " ".join(script_warnings(answer))


def test_a_pod_that_may_not_preempt_or_lacks_too_much_stays_pending():
    for more in ({"preemptionPolicy": "Never"}, {"requests": "3"}, {"nodeSelector": {"pool": "other"}}):
        answer = plan(urgent(dumped(high_and_low()), **more), [to("high", "2")])
        assert outcomes(answer) == {"urgent": ("", [])}


def test_growth_goes_first_so_that_no_pod_is_preempted_in_vain():
    pods = pod("a", "2", priority=9), pod("b", "1", priority=9), pod("low", "1")
    answer = plan(urgent(dumped(simulated(*pods))), [to("a", "1"), to("b", "2")])
    assert (sent(answer), outcomes(answer)) == (["b", "a"], {"urgent": ("", [])})


def test_a_victim_that_the_plan_resizes_is_warned_of():
    answer = plan(urgent(dumped(high_and_low())), [to("high", "2"), to("low", "500m")])
    assert verdicts(answer) == {"high": "Accepted", "low": "Accepted"}
    assert "default/urgent preempts this pod" in " ".join(answer.results[1].warnings)


def test_a_victim_may_be_in_the_way_by_its_port():
    def with_port(requests):
        return [container(requests) | {"ports": [{"containerPort": 80, "hostPort": 80}]}]

    cluster = urgent(dumped(high_and_low(containers=with_port("1"))), containers=with_port("2"))
    assert outcomes(plan(cluster, [to("high", "1")])) == {"urgent": ("n1", ["default/low"])}


def test_another_pending_pod_gets_only_what_the_preemption_leaves_over():
    cluster = urgent(dumped(simulated(pod("high", "2", priority=9), pod("low", "2"))), "2500m")
    with_pending(with_pending(cluster, "medium", "1"), "small", "500m")
    assert outcomes(plan(cluster, [to("high", "1")])) == {
        "urgent": ("n1", ["default/low"]),
        "medium": ("", []),
        "small": ("n1", []),
    }


def with_terminating_victim():
    pods = pod("high", "1", priority=9), pod("low", "1"), pod("victim", "1")
    cluster = dumped(simulated(*pods), high_and_low("n2", "other-", priority=9))
    preempted = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    cluster.snapshot.pods["default/victim"] = pod(
        "victim",
        "1",
        metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"},
        status={"phase": "Running", "conditions": [preempted]},
    )
    return urgent(cluster, status=NOMINATED)


def test_a_nominated_pod_starts_once_its_victims_have_gone():
    for change in (to("high", "900m"), to("other-high", "2900m")):
        assert outcomes(plan(with_terminating_victim(), [change])) == {"urgent": ("n1", [])}


def test_growth_into_a_nominated_pods_capacity_costs_another_victim():
    answer = plan(with_terminating_victim(), [to("high", "2")])
    assert (verdicts(answer), outcomes(answer)) == ({"high": "Accepted"}, {"urgent": ("n1", ["default/low"])})
    assert "Growth takes some of that capacity" in answer.pending_pods[0].explanation


def test_a_nominated_pod_whose_victims_have_gone_starts_before_the_plan():
    answer = plan(urgent(dumped(simulated(pod("a", "2"))), status=NOMINATED), [to("a", "3")])
    assert (verdicts(answer), outcomes(answer)) == ({"a": "Deferred"}, {"urgent": ("n1", [])})


def test_a_pod_that_could_preempt_already_does_so_unless_the_scheduler_refused_it():
    def planned(status):
        return plan(urgent(dumped(high_and_low()), "1", status), [to("high", "2900m")]).pending_pods[0]

    assert planned({}).preempts == ["default/low"] and "With or without" in planned({}).explanation
    assert not planned(UNSCHEDULABLE).preempts
    assert "has nominated no node" in planned(UNSCHEDULABLE).explanation


def test_where_timing_decides_on_a_preemption_the_answer_says_so():
    cluster = urgent(dumped(high_and_low(), high_and_low("n2", "other-")))
    answer = plan(cluster, [to("high", "1"), to("other-high", "2")])
    assert outcomes(answer) == {"urgent": ("n1", [])}
    assert "on n2 first, it may preempt pods there" in answer.pending_pods[0].explanation


def test_a_victims_replacement_needs_a_node_when_removable_nodes_are_counted():
    first = high_and_low(metadata=owned_by("low", "ReplicaSet"))
    planner = Planner(urgent(dumped(first, simulated(on=node("1 8Gi", name="n2")))), [to("high", "2")])
    templates = Templates(planner)
    freed = count_nodes_freed(planner.cluster, planner.plan(), templates, planner.started)
    assert (freed.before, freed.after) == (1, 0)


def test_the_victims_are_those_of_a_scheduler_that_acts_after_each_step(monkeypatch):
    monkeypatch.setattr(RemedyBudget, "add_to", lambda *_: None)
    with_victims = 0
    for seed in range(30):
        chance = random.Random(seed)
        high = (pod(name, "3", priority=9) for name in "ab")
        low = (pod(name, "1", priority=index) for index, name in enumerate("wxyz"))
        cluster = urgent(dumped(simulated(*high, *low, on=node("10 10Gi"))), str(chance.randint(5, 7)))
        answer = plan(cluster, [to(name, str(chance.randint(1, 4))) for name in "ab"])
        state = ClusterState(cluster)
        for step in (each for each in answer.steps if each.send):
            state.resize(step.pod, step.patch)
            state.settle()
        gone = [f"default/{name}" for name in "wxyz" if state.get(name) is None]
        assert outcomes(answer) == {"urgent": (state.get("urgent").spec.node_name, gone)}, seed
        with_victims += bool(gone)
    assert with_victims > 3
