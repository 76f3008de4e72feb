"""What holds at every step of any timeline."""

import pytest

import kubeallot
from kubeallot.api.pod import RESIZABLE, RESIZE_IN_PROGRESS, RESIZE_PENDING
from kubeallot.checkpoint.states import ActuatedState, AllocatedState
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.kubelet.node_info import demand
from kubeallot.questions.replay.scenario import ScenarioStep
from tests.builders import dumped
from tests.simulation.timelines import RandomTimeline

seeds = pytest.mark.parametrize("seed", range(40))
STEPS = 40


def allocations(timeline):
    return {pod.uid: timeline.node.manager.allocation(pod.uid) for pod in timeline.running}


@seeds
def test_allocations_never_exceed_the_node_and_the_running_totals_equal_a_recount(seed):
    timeline = RandomTimeline(seed)
    room = {"cpu": 4000, "memory": (4096 - 100) << 20}
    for _ in range(STEPS):
        timeline.play(timeline.next_step())
        manager = timeline.node.manager
        for name in RESIZABLE:
            assert sum(demand(manager.as_allocated(pod))[name] for pod in timeline.running) <= room[name]
            assert manager.used()[name] == sum(manager.footprint(pod.uid)[name] for pod in timeline.running)


def test_a_refusal_changes_no_allocation():
    refusals = set()
    for seed in range(40):
        timeline = RandomTimeline(seed)
        for _ in range(STEPS):
            before, step = allocations(timeline), timeline.next_step()
            error = timeline.play(step)
            if error or step.verb == "create":
                if error or list(timeline.node.pods.values())[-1].status.phase == "Failed":
                    refusals.add("API" if error else "admission")
                    assert allocations(timeline) == before
            elif step.verb == "resize":
                (pod,) = (each for each in timeline.node.pods.values() if each.name == step.content["pod"])
                if pending := pod.status.condition(RESIZE_PENDING):
                    refusals.add(pending.reason)
                    assert timeline.node.manager.allocation(pod.uid) == before[pod.uid]
    assert refusals == {"API", "admission", "Deferred", "Infeasible"}


@pytest.mark.parametrize("seed", range(12))
def test_a_restart_at_any_point_loses_no_allocation(seed, tmp_path):
    on_disk = kubeallot.DirectoryStore(tmp_path, kubeallot.Release.of("1.34"))
    timeline = RandomTimeline(seed, on_disk if seed < 2 else None)
    for _ in range(STEPS):
        timeline.play(timeline.next_step())
        before = allocations(timeline)
        timeline.node.restart_kubelet()
        assert allocations(timeline) == before
        timeline.play(ScenarioStep("wait", 33))


@seeds
@pytest.mark.parametrize("with_checkpoints", [True, False])
def test_a_node_restored_from_its_own_dump_answers_as_the_original_does(seed, with_checkpoints):
    store = MemoryStore()
    timeline = RandomTimeline(seed, store)
    node = timeline.node
    for _ in range(STEPS):
        step = timeline.next_step()
        if step.verb != "resize":
            timeline.play(step)
            # A dump cannot tell when the next retry is due, so let those that are happen.
            timeline.play(ScenarioStep("wait", 200))
            continue
        states = [store.load(AllocatedState), store.load(ActuatedState)] if with_checkpoints else []
        cluster = dumped(node, states=states)
        usage = {uid: dict(node.runtime.conduct(uid).memory_usage) for uid in node.pods}
        cluster.files(node.setup.node.name).memory_usage.update(usage)
        name = step.content["pod"]
        (result,) = kubeallot.resize(cluster, name, patch=step.content["patch"])
        seen = len(node.events)
        error = timeline.play(step)
        status = next(pod for pod in node.pods.values() if pod.name == name).status
        condition = status.condition(RESIZE_PENDING) or status.condition(RESIZE_IN_PROGRESS)
        killed = [each.container for each in node.events[seen:] if each.container and each.pod.name == name]
        assert (result.message, result.restarts) == (
            error or (condition.message if condition else ""),
            killed,
        )
        assert result.verdict.is_yes == (error is None and condition is None)
