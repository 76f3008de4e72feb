"""A fork of a kubelet behaves as its parent would, and neither sees what happens to the other."""

import random

import pytest
from msgspec.structs import replace

from kubeallot.api.release import Release
from kubeallot.checkpoint.states import ActuatedState, AllocatedState
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.kubelet import metrics
from kubeallot.kubelet.forking import attach_managers, fork_kubelet, fork_runtime, fork_store
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.kubelet import Kubelet
from kubeallot.kubelet.simulated_runtime import SimulatedRuntime
from kubeallot.topology.managers import ResourceManagers
from tests.builders import node, pod, resized
from tests.simulation.timelines import VERSIONS
from tests.topology.nodes import STATIC_CPU, STATIC_MEMORY, block, managers, policy

CONFIG = STATIC_CPU | STATIC_MEMORY | policy("single-numa-node")
NAMES = [f"p{number}" for number in range(8)]


class Driven:
    """A kubelet with its clock, its pods as the API server has them, and all that it has said."""

    def __init__(self, parent=None, *, has_managers=True, version="1.35"):
        self.now, self.pods = (parent.now, dict(parent.pods)) if parent else (0.0, {})
        self.said = list(parent.said) if parent else []
        hooks = Hooks(now=lambda: self.now, record_event=self.said.append, publish_status=self.take_status)
        if parent:
            self.runtime, self.store = fork_runtime(parent.runtime, hooks.now), fork_store(parent.store)
            self.managers = parent.managers and parent.managers.copy()
        else:
            self.runtime, self.store = SimulatedRuntime(hooks.now), MemoryStore()
            self.managers = managers(CONFIG) if has_managers else None
        parts = {"runtime": self.runtime, "store": self.store, "hooks": hooks, "managers": self.managers}
        if parent:
            self.kubelet = fork_kubelet(parent.kubelet, **parts)
        else:
            self.kubelet = Kubelet(node("15 30Gi"), block(CONFIG).config, Release.of(version), **parts)

    def take_status(self, uid, status):
        self.said.append((uid, status))
        self.pods[uid] = replace(self.pods[uid], status=status)
        self.kubelet.update_pod(self.pods[uid])

    def run(self, seed, steps=25):
        chance = random.Random(seed)
        for _ in range(steps):
            self.step(chance, chance.choice(NAMES), f"{chance.randint(1, 7)} {chance.randint(1, 4)}Gi")
            if chance.random() < 0.7:
                self.now += chance.choice([0, 1, 200])
                self.kubelet.work()
        return self

    def step(self, chance, uid, size):
        action = chance.random()
        if uid not in self.pods:
            self.pods[uid] = pod(uid, size, size if action < 0.4 else "")
            self.kubelet.add_pods([self.pods[uid]])
        elif action < 0.2:
            del self.pods[uid]
            self.kubelet.remove_pods([uid])
        elif action < 0.3:
            self.runtime.injected_faults(uid).update_error = chance.choice(["", "refused"])
        elif action < 0.35:
            self.runtime.injected_faults(uid).start_error = chance.choice(["", "refused"])
            self.runtime.exit_containers(uid)
            self.kubelet.request_sync(uid)
        elif action < 0.4:
            self.runtime.injected_faults(uid).update_seconds = chance.choice([0, 5])
        elif not self.pods[uid].has_ended:
            has_limits = self.pods[uid].spec.containers[0].resources.limits
            self.pods[uid] = resized(self.pods[uid], size, size if has_limits else "")
            self.kubelet.update_pod(self.pods[uid])

    def observed(self):
        manager = self.kubelet.manager
        return (
            list(self.said),
            (manager.pending, manager.used(), self.kubelet.next_wake),
            [
                (manager.conditions(uid), manager.assignments(uid), self.runtime.containers(uid))
                for uid in NAMES
            ],
            [(manager.metrics.values(each), manager.metrics.histograms(each)) for each in metrics.ALL],
            [self.store.load(kind) for kind in (AllocatedState, ActuatedState)],
        )


@pytest.mark.parametrize("seed", range(20))
def test_a_fork_and_its_parent_behave_alike_and_independently(seed):
    def started():
        return Driven(has_managers=seed % 2, version=VERSIONS[seed // 2 % len(VERSIONS)]).run(seed)

    parent = started()
    fork = Driven(parent)
    assert fork.run(seed + 100).observed() == started().run(seed + 100).observed()
    assert parent.run(seed + 200).observed() == started().run(seed + 200).observed()
    assert fork.run(seed + 300).observed() == started().run(seed + 100).run(seed + 300).observed()


@pytest.mark.parametrize("for_resizes", [True, False])
def test_attached_managers_judge_before_the_predicates_and_resizes_only_if_asked(for_resizes):
    asked = []

    class Watched(ResourceManagers):
        def admit(self, candidate, active_uids):
            asked.append(candidate.uid)
            return super().admit(candidate, active_uids)

    running, hardware = pod("running", "1 1Gi"), block(CONFIG)
    driven = Driven(has_managers=False)
    driven.kubelet.add_pods([running])
    attached = Watched(hardware.machine, hardware.config, Release.of("1.35"))
    attach_managers(driven.kubelet, attached, for_resizes=for_resizes)
    driven.managers = attached
    manager = Driven(driven).kubelet.manager
    assert manager.add_pod(pod("wide", "16 1Gi", "16 1Gi")).reason == "TopologyAffinityError"
    manager.update_pod(resized(running, "2"))
    assert asked == ["wide", *["running"] * for_resizes]
