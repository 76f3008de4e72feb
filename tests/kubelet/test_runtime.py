"""What a runtime is told about CPUs and memory nodes, and what follows when it cannot start something."""

import pytest

from kubeallot import Hooks, Kubelet, Release, RunState, RuntimeFailure, SimulatedRuntime, StillWorking
from kubeallot.api.cpuset import format_cpus
from kubeallot.checkpoint.store import MemoryStore
from tests.builders import container, node, pod, resized, sidecar
from tests.topology.nodes import STATIC_CPU, STATIC_MEMORY, block, managers, policy

PINNING = STATIC_CPU | STATIC_MEMORY | policy("single-numa-node")
SHARED, PINNED = pod("shared", "1 1Gi"), pod("pinned", "8 1Gi", "8 1Gi")


class Failing(SimulatedRuntime):
    """It raises `errors[name]` for a container's start or change of CPUs, and `errors[""]` for a sandbox."""

    def __init__(self):
        super().__init__()
        self.errors, self.calls = {}, []

    def called(self, verb, uid, name):
        self.calls.append(f"{verb} {uid}/{name}")
        if name in self.errors:
            raise self.errors[name]

    def start_pod(self, uid, cgroup):
        self.called("start", uid, "")
        super().start_pod(uid, cgroup)

    def start_container(self, uid, name, cgroup, *, is_init):
        self.called("start", uid, name)
        super().start_container(uid, name, cgroup, is_init=is_init)

    def update_cpuset(self, uid, name, cpus):
        self.called("move", uid, name)
        super().update_cpuset(uid, name, cpus)


class Embedded:
    def __init__(self, config=None, runtime=None, store=None):
        self.now, self.events, self.faults, self.statuses = 0.0, [], [], {}
        self.runtime = runtime or Failing()
        hooks = Hooks(
            now=lambda: self.now,
            record_event=self.events.append,
            report_fault=self.faults.append,
            publish_status=self.statuses.__setitem__,
        )
        self.kubelet = Kubelet(
            node("15 30Gi"),
            block(config or {}).config,
            Release.of("1.35"),
            self.runtime,
            hooks=hooks,
            managers=managers(config or {}, store=store),
        )

    def add(self, *pods):
        self.kubelet.add_pods(pods)
        self.kubelet.work()

    def run_until(self, time):
        """Return the times at which the runtime was called."""
        times = []
        while self.kubelet.next_wake <= time:
            self.now, before = self.kubelet.next_wake, len(self.runtime.calls)
            self.kubelet.work()
            times += [self.now] * (len(self.runtime.calls) > before)
        self.now = time
        return times

    def cpuset(self, uid):
        cgroup = self.runtime.containers(uid)["app"].cgroup
        return format_cpus(cgroup.cpuset_cpus), format_cpus(cgroup.cpuset_mems)


def test_containers_start_on_their_cpus_and_the_others_follow_the_shared_pool():
    rig = Embedded(PINNING)
    rig.add(SHARED)
    assert rig.cpuset("shared") == ("0-15", "")
    rig.runtime.calls.clear()
    rig.add(PINNED)
    assert (rig.cpuset("pinned"), rig.cpuset("shared")) == (("4-7,12-15", "1"), ("0-3,8-11", ""))
    assert rig.runtime.calls == ["move shared/app", "start pinned/", "start pinned/app"]
    rig.kubelet.update_pod(resized(SHARED, "2"))
    rig.kubelet.work()
    assert rig.cpuset("shared") == ("0-3,8-11", "")
    rig.kubelet.remove_pods(["pinned"])
    assert rig.run_until(0) == [0]
    assert rig.cpuset("shared") == ("0-15", "")


def test_without_static_policies_no_cpus_are_named():
    rig = Embedded()
    rig.add(SHARED, PINNED)
    assert rig.cpuset("pinned") == rig.cpuset("shared") == ("", "")


@pytest.mark.parametrize(("error", "time"), [(RuntimeFailure("busy"), 10), (StillWorking(3), 3)])
def test_a_change_of_cpus_that_did_not_go_through_is_repeated(error, time):
    rig = Embedded(PINNING)
    rig.add(SHARED, PINNED)
    rig.runtime.errors["app"] = error
    rig.kubelet.remove_pods(["pinned"])
    rig.kubelet.work()
    rig.runtime.errors.clear()
    assert rig.faults == [error] * isinstance(error, RuntimeFailure)
    assert (rig.run_until(100), rig.cpuset("shared")) == ([time], ("0-15", ""))


def test_a_restarted_kubelet_corrects_the_cpus_of_running_containers():
    store = MemoryStore()
    first = Embedded(PINNING, store=store)
    first.add(SHARED, PINNED)
    first.runtime.update_cpuset("shared", "app", frozenset(range(16)))
    second = Embedded(PINNING, first.runtime, store)
    second.kubelet.work()
    second.add(PINNED, SHARED)
    assert second.cpuset("shared") == ("0-3,8-11", "")


def test_a_runtime_without_update_cpuset_still_runs_pods():
    class Older:
        inner = Failing()

        def __getattr__(self, name):
            if name == "update_cpuset":
                raise AttributeError(name)
            return getattr(self.inner, name)

    rig = Embedded(PINNING, Older())
    rig.add(SHARED)
    rig.add(PINNED)
    assert [status.phase for status in rig.statuses.values()] == ["Running", "Running"]
    assert rig.run_until(1000) == []


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("app", "Failed Error: no space"),
        ("", "FailedCreatePodSandBox Failed to create pod sandbox: no space"),
    ],
)
def test_a_failed_start_is_retried_ever_more_slowly(name, event):
    rig = Embedded()
    rig.runtime.errors[name] = RuntimeFailure("no space")
    rig.add(SHARED)
    rig.kubelet.request_sync("shared")
    assert rig.run_until(1000) == [10, 30, 70, 150, 310, 610, 910]
    assert [f"{each.reason} {each.message}" for each in rig.events] == [event] * 8
    assert rig.statuses["shared"].phase == "Pending"
    rig.runtime.errors.clear()
    assert (rig.run_until(2000), rig.statuses["shared"].phase) == ([1210], "Running")


@pytest.mark.parametrize(("failing", "started"), [("init", ""), ("side", "init"), ("app", "init side other")])
def test_only_an_init_container_that_cannot_start_holds_up_the_others(failing, started):
    rig = Embedded()
    rig.runtime.errors[failing] = RuntimeFailure("no image")
    init, lasting = [container(name="init"), sidecar()], [container(), container(name="other")]
    rig.add(pod("a", initContainers=init, containers=lasting))
    assert list(rig.runtime.containers("a")) == started.split()
    rig.runtime.errors.clear()
    assert (rig.run_until(100), rig.statuses["a"].phase) == ([10], "Running")


def test_a_failed_restart_for_a_resize_does_not_end_the_pod():
    rig = Embedded()
    job = pod("a", containers=[container("1 1Gi", restarts_for=["cpu"])], restartPolicy="OnFailure")
    rig.add(job)
    rig.runtime.injected_faults("a").start_error = "no space"
    rig.kubelet.update_pod(resized(job, "2"))
    rig.run_until(20)
    assert rig.statuses["a"].phase == "Running"
    rig.runtime.injected_faults("a").start_error = ""
    rig.run_until(100)
    report = rig.runtime.containers("a")["app"]
    assert (report.state, report.restart_count, report.cgroup.cpu_request) == (RunState.RUNNING, 1, 2000)


@pytest.mark.parametrize(
    ("restart_policy", "phase", "retries"), [("Never", "Failed", []), ("Always", "Running", [10, 30])]
)
def test_a_start_that_leaves_a_dead_container_follows_the_restart_policy(restart_policy, phase, retries):
    class Crashing(Failing):
        def start_container(self, uid, name, cgroup, *, is_init):
            super().start_container(uid, name, cgroup, is_init=is_init)
            self.exit_container(uid, name, 128)
            raise RuntimeFailure("no such file")

    rig = Embedded(runtime=Crashing())
    rig.add(pod("a", restartPolicy=restart_policy))
    assert (rig.run_until(60), rig.statuses["a"].phase) == (retries, phase)
