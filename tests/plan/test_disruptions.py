"""Restarts keep to disruption budgets."""

import random
import subprocess
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from kubeallot import plan
from kubeallot.api.meta import Condition
from kubeallot.apply.applier import Applier
from kubeallot.apply.step_runner import StepRunner
from kubeallot.questions.plan.results import Applied, Ending
from kubeallot.report.plan import plan_text
from kubeallot.report.plan_script import plan_script, script_warnings
from tests.builders import dumped, node, pod, simulated, write_dump
from tests.command_line import kubeallot
from tests.plan.asking import member, sent, to, verdicts, with_budget

MORE_MEMORY = [to("db", "- 2Gi", kind="StatefulSet")]


def quorum(size=3):
    return dumped(*(simulated(member(f"db-{i}", on=f"n{i}"), on=node(name=f"n{i}")) for i in range(size)))


def waits(answer):
    return [step.after for step in answer.steps]


def make_unready(cluster, name):
    old = cluster.snapshot.pods[f"default/{name}"]
    status = replace(old.status, conditions=(Condition("Ready", "False"),))
    cluster.snapshot.pods[old.full_name] = replace(old, status=status)
    return cluster


def test_a_workload_without_a_budget_restarts_one_pod_at_a_time():
    answer = plan(quorum(), MORE_MEMORY)
    assert waits(answer) == [[], [1], [2]] and answer.goes_through
    assert [(step.restarts, step.ready_seconds) for step in answer.steps] == [({"app": 1}, 0)] * 3
    assert any("no PodDisruptionBudgets" in each for each in answer.results[0].assumptions)


def test_a_resize_that_restarts_nothing_waits_for_no_budget():
    answer = plan(with_budget(quorum(), maxUnavailable=0), [to("db", "2", kind="StatefulSet")])
    assert waits(answer) == [[], [], []] and answer.goes_through


@pytest.mark.parametrize("spec", [{"maxUnavailable": 2}, {"minAvailable": 3}, {"minAvailable": "50%"}])
def test_a_budget_sets_how_many_restart_at_once(spec):
    answer = plan(with_budget(quorum(5), **spec), MORE_MEMORY)
    assert waits(answer) == [[], [], [1], [2], [3]]
    assert answer.steps[0].budgets == ["db"]


def test_every_budget_of_a_pod_counts():
    cluster = with_budget(with_budget(quorum(), maxUnavailable=2), "all", app=None, maxUnavailable=1)
    assert waits(plan(cluster, MORE_MEMORY)) == [[], [1], [1, 2]]


def test_what_a_budget_never_allows_is_held_back_unless_it_is_overridden():
    cluster = with_budget(quorum(), minAvailable=3)
    answer = plan(cluster, MORE_MEMORY)
    assert (sent(answer), answer.goes_through) == ([], False)
    assert (answer.summary.held_back, answer.summary.restarted_pods) == (3, 0)
    objection = "The PodDisruptionBudget default/db allows no disruption: it needs 3 healthy pods and has 3."
    assert {each.held_back for each in answer.results} == {objection}
    assert "3 held back" in plan_text(answer) and "--ignore-budgets" in plan_text(answer)
    ran = subprocess.run(["sh"], input=plan_script(answer, seconds=1), capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (1, "Disruption budgets held back 3 resizes.\n")
    forced = plan(cluster, MORE_MEMORY, ignore_budgets=True)
    assert waits(forced) == [[], [1], [2]] and forced.goes_through
    assert f"{objection} The pod is restarted all the same." in forced.results[0].warnings


def test_a_member_that_is_down_uses_up_the_budget_but_may_itself_restart():
    answer = plan(with_budget(make_unready(quorum(), "db-1"), maxUnavailable=1), MORE_MEMORY)
    assert sent(answer) == ["db-1"] and answer.steps[0].ready_seconds is None


def test_nothing_counts_on_capacity_that_a_held_back_resize_would_free():
    cluster = with_budget(dumped(simulated(member("db-0", "1 3Gi"), pod("web", "1 1Gi"))), maxUnavailable=0)
    answer = plan(cluster, [to("db-0", "- 1Gi"), to("web", "- 3Gi")])
    assert (sent(answer), verdicts(answer)["web"]) == ([], "Deferred")
    assert answer.nodes[0].after == answer.nodes[0].before


def run_at_random(answer, chance):
    """Yield the pods that may be restarting, as steps start and end in any order that their waits allow."""
    steps = {step.number: step for step in answer.steps if step.send}
    started, done = set(), set()

    def may_start(step):
        early = (each for each in steps.values() if each.node == step.node and each.deferred_until)
        is_in_turn = all(
            each.number in started for each in early if each.number < step.number <= each.deferred_until
        )
        return step.number not in started and done.issuperset(step.after) and is_in_turn

    while len(done) < len(steps):
        events = [(started, number) for number, step in steps.items() if may_start(step)] * 5
        events += [(done, n) for n in started - done if steps[n].deferred_until in (None, *started)]
        assert events, "the steps wait for each other"
        among, number = chance.choice(events)
        among.add(number)
        yield {steps[number].pod for number in started - done if steps[number].restarts}


def test_no_order_that_the_waits_allow_exceeds_a_budget_or_deadlocks():
    deferred = 0
    for seed in range(60):
        chance = random.Random(seed)
        allowed = {"a": 1, "b": 2, "c": 1}
        simulations, changes = [], []
        for home in ("n1", "n2", "n3"):
            apps = chance.choices("abc", k=4)
            pods = [member(f"{app}-{home}-{i}", "1 2Gi", app=app, on=home) for i, app in enumerate(apps)]
            simulations.append(simulated(*pods, on=node("4 8Gi", name=home)))
            changes += [to(each.name, f"- {chance.randint(1, 3)}Gi") for each in pods]
        cluster = dumped(*simulations)
        cluster.snapshot.pods["default/waiting"] = pod("waiting", "0 1Gi", nodeName="")
        for app in "ab":
            with_budget(cluster, app, app=app, maxUnavailable=allowed[app])
        answer = plan(cluster, changes)
        deferred += any(step.deferred_until for step in answer.steps)
        for restarting in run_at_random(answer, chance):
            assert all(sum(name[0] == app for name in restarting) <= most for app, most in allowed.items()), (
                seed
            )
    assert deferred > 10


def test_whoever_asks_for_a_script_is_told_what_it_holds_back():
    (warning,) = script_warnings(plan(with_budget(quorum(), minAvailable=3), MORE_MEMORY))
    assert "hold back default/db-0, default/db-1 and default/db-2" in warning
    assert not list(script_warnings(plan(with_budget(quorum(), minAvailable=2), MORE_MEMORY)))


@pytest.mark.parametrize("is_ready_now", [False, True])
def test_a_pod_that_was_down_is_not_restarted_once_it_has_recovered(is_ready_now):
    cluster = with_budget(make_unready(quorum(), "db-1"), maxUnavailable=1)
    answer, patched = plan(cluster, [to("db-1", "- 2Gi")]), []
    live = (quorum() if is_ready_now else cluster).snapshot.pods["default/db-1"]
    kubectl = SimpleNamespace(get_pod=lambda *_: live, resize_pod=lambda *call: patched.append(call))
    applied = Applied(step=1, namespace="default", pod="db-1", ending=Ending.NOT_SENT)
    StepRunner(kubectl, cluster, {}, seconds=1, on_news=print).send(answer.steps[0], applied)
    assert (applied.ending, len(patched)) == (("Skipped", 0) if is_ready_now else ("Sent", 1))
    fake = f'kubectl() {{ case "$*" in patch*) echo patched ;; *Ready*) echo {is_ready_now} ;; esac; }}\n'
    ran = subprocess.run(["sh"], input=fake + plan_script(answer, seconds=1), capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == ((1, "") if is_ready_now else (0, "patched\n"))


def test_the_undo_command_keeps_the_flags_that_the_plan_needed(tmp_path, monkeypatch):
    monkeypatch.setattr(Applier, "run", lambda _: None)
    monkeypatch.setattr("kubeallot.cli.plan_apply.Kubectl", lambda *_: nullcontext())
    dump = write_dump(tmp_path / "dump.json", simulated(member("db-0")))
    (tmp_path / "sizes.csv").write_text("name,memory\nsts/db,2Gi\n")
    kept = ["--kube-version=1.34", "--context=prod", "--ignore-budgets"]
    undo = tmp_path / "undo.json"
    run = kubeallot("plan", tmp_path / "sizes.csv", "-f", dump, "--apply", "-y", "--undo-file", undo, *kept)
    assert f"To undo: kubeallot plan {undo} --apply {' '.join(kept)}\n" in run.err


def test_a_restart_beside_a_member_that_is_down_is_told_where_no_budget_decides():
    def told(cluster):
        return [
            "db-1 is not Ready" in " ".join(each.assumptions) for each in plan(cluster, MORE_MEMORY).results
        ]

    assert told(make_unready(quorum(), "db-1")) == [True, False, True]
    assert not any(told(with_budget(make_unready(quorum(), "db-1"), maxUnavailable=2)))
