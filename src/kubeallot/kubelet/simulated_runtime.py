"""A runtime that runs nothing, and can be made slow or failing."""

from collections.abc import Callable, Mapping

import msgspec
from msgspec.structs import replace

from kubeallot.kubelet.cgroups import Cgroup
from kubeallot.kubelet.runtime import (
    WHOLE_POD,
    ContainerReport,
    MemoryUsage,
    RunState,
    RuntimeFailure,
    StillWorking,
)

IDLE_USAGE = 1 << 20


class _Sandbox(msgspec.Struct):
    cgroup: Cgroup
    containers: dict[str, ContainerReport] = {}


class InjectedFaults(msgspec.Struct):
    """How the runtime behaves for one pod. Change its fields at any time."""

    # Bytes by container name. One that is not listed uses IDLE_USAGE, and WHOLE_POD their sum.
    memory_usage: dict[str, int] = {}
    # Every container update takes this long.
    update_seconds: float = 0.0
    # When not empty, every container update fails with this text.
    update_error: str = ""
    # When not empty, the runtime objects to a change of the pod's cgroup, where it is asked.
    pod_update_error: str = ""
    # When the slow update that is under way returns.
    busy_until: float | None = None
    # When not empty, every container start fails with this text.
    start_error: str = ""


class SimulatedRuntime:
    """Init containers finish at once, and a container that is told to stop exits with 0."""

    def __init__(self, now: Callable[[], float] = lambda: 0.0) -> None:
        self._now = now
        self._sandboxes: dict[str, _Sandbox] = {}
        self._faults: dict[str, InjectedFaults] = {}

    def injected_faults(self, uid: str) -> InjectedFaults:
        if uid not in self._faults:
            self._faults[uid] = InjectedFaults()
        return self._faults[uid]

    # The name under which this method was first released.
    conduct = injected_faults

    def exit_containers(self, uid: str, exit_code: int = 0) -> None:
        """End every running container, as if its process had."""
        for name in self.containers(uid):
            self.exit_container(uid, name, exit_code)

    def pod_cgroup(self, uid: str) -> Cgroup | None:
        return self._sandboxes[uid].cgroup if uid in self._sandboxes else None

    def containers(self, uid: str) -> Mapping[str, ContainerReport]:
        return dict(self._sandboxes[uid].containers) if uid in self._sandboxes else {}

    def memory_usage(self, uid: str) -> MemoryUsage:
        given = self._faults[uid].memory_usage if uid in self._faults else {}
        used, total = {}, 0
        for name, report in self._sandboxes[uid].containers.items():
            if report.state is RunState.RUNNING:
                used[name] = given.get(name, IDLE_USAGE)
                # Whatever figure was given, no container adds more than its own limit to the pod's.
                total += min(used[name], report.cgroup.memory_limit or used[name])
        return MemoryUsage(max(total, given.get(WHOLE_POD, 0)), used)

    def start_pod(self, uid: str, cgroup: Cgroup) -> None:
        self._sandboxes[uid] = _Sandbox(cgroup)

    def adopt_pod(self, uid: str, cgroup: Cgroup, containers: dict[str, ContainerReport]) -> None:
        self._sandboxes.setdefault(uid, _Sandbox(cgroup, containers))

    def update_pod(self, uid: str, cgroup: Cgroup) -> None:
        self._sandboxes[uid].cgroup = cgroup

    def announce_pod_update(self, uid: str, cgroup: Cgroup) -> None:
        if uid in self._faults and self._faults[uid].pod_update_error:
            raise RuntimeFailure(self._faults[uid].pod_update_error)

    def remove_pod(self, uid: str) -> None:
        self._sandboxes.pop(uid, None)
        self._faults.pop(uid, None)

    def start_container(self, uid: str, name: str, cgroup: Cgroup, *, is_init: bool) -> None:
        if uid in self._faults and self._faults[uid].start_error:
            raise RuntimeFailure(self._faults[uid].start_error)
        containers = self._sandboxes[uid].containers
        restart_count = containers[name].restart_count + 1 if name in containers else 0
        containers[name] = ContainerReport(
            RunState.EXITED if is_init else RunState.RUNNING, cgroup, restart_count
        )

    def update_container(self, uid: str, name: str, cgroup: Cgroup) -> None:
        if faults := self._faults.get(uid):
            self._take_time(faults)
            if faults.update_error:
                raise RuntimeFailure(faults.update_error)
        containers = self._sandboxes[uid].containers
        containers[name] = replace(containers[name], cgroup=cgroup)

    def update_cpuset(self, uid: str, name: str, cpus: frozenset[int]) -> None:
        containers = self._sandboxes[uid].containers
        containers[name] = replace(
            containers[name], cgroup=replace(containers[name].cgroup, cpuset_cpus=cpus)
        )

    def stop_container(self, uid: str, name: str) -> None:
        self.exit_container(uid, name, 0)

    def exit_container(self, uid: str, name: str, exit_code: int) -> None:
        containers = self._sandboxes[uid].containers
        if containers[name].state is not RunState.EXITED:
            containers[name] = replace(containers[name], state=RunState.EXITED, exit_code=exit_code)

    def _take_time(self, faults: InjectedFaults) -> None:
        if not faults.update_seconds:
            faults.busy_until = None
            return
        if faults.busy_until is None:
            faults.busy_until = self._now() + faults.update_seconds
        if self._now() < faults.busy_until:
            raise StillWorking(faults.busy_until)
        faults.busy_until = None
