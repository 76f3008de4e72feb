"""One sync of one pod: report where it stands, then move its containers towards its allocation."""

from collections.abc import Iterable, Mapping
from functools import partial

from kubeallot.api.pod import ENDED_PHASES, NO_RESOURCES, Container, Pod, PodStatus
from kubeallot.api.release import Behaviour, Gate
from kubeallot.kubelet import events, metrics, recovery
from kubeallot.kubelet.actuation import Actuator
from kubeallot.kubelet.cgroups import Cgroup, CgroupMaker
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.manager import AllocationManager
from kubeallot.kubelet.preemption import PREEMPTED
from kubeallot.kubelet.resize_plan import ResizePlan, is_in_progress, plan_resize
from kubeallot.kubelet.runtime import (
    WHOLE_POD,
    ContainerReport,
    RunState,
    Runtime,
    RuntimeFailure,
    StillWorking,
)
from kubeallot.kubelet.start_backoff import StartBackoff
from kubeallot.kubelet.status import (
    phase_of,
    pod_status,
    rejected_status,
    restarts_after_exit,
    with_first_memory_request,
    with_pod_sizes,
)

FAILED_SYNC_RETRY_SECONDS = 10
_AT_ONCE = float("-inf")


class PodSync:
    """Syncs pods at their allocated sizes. It never sees a resize that has not been accepted."""

    def __init__(self, manager: AllocationManager, runtime: Runtime, hooks: Hooks) -> None:
        self._manager = manager
        self._runtime = runtime
        self._hooks = hooks
        self._release = manager.release
        self._resizes = self._release.enabled(Gate.IN_PLACE_RESIZE)
        self._actuator = Actuator(manager, runtime, CgroupMaker(manager.config))
        self._backoff = StartBackoff(hooks)
        self._published: dict[str, PodStatus] = {}
        self._ended: set[str] = set()
        # By UID, when the resize began that is waiting for a slow runtime.
        self._attempt_began: dict[str, float] = {}
        # Resumed pods that the runtime has not been told of. Most are never synced, so their containers are
        # worked out only at their first sync.
        self._not_yet_adopted: dict[str, Pod] = {}

    def resume(self, allocated: Iterable[Pod]) -> None:
        for pod in allocated:
            self._not_yet_adopted[pod.metadata.uid] = pod

    @property
    def uids(self) -> list[str]:
        """The pods that may have containers: those that were synced or resumed."""
        return [*self._published, *self._not_yet_adopted]

    def forget(self, uid: str) -> None:
        self._backoff.forget(uid)
        self._ended.discard(uid)
        for kept in (self._published, self._attempt_began, self._not_yet_adopted):
            kept.pop(uid, None)

    def run(self, uid: str) -> float | None:
        """Return the time at which the pod needs its next sync, if it does."""
        pod = self._manager.allocated_pod(uid)
        if pod is None or pod.is_mirror or pod.has_ended or uid in self._ended:
            return None
        if uid in self._not_yet_adopted:
            self._adopt(self._not_yet_adopted.pop(uid))
        reports = self._runtime.containers(uid)
        phase = self._phase(pod, reports)
        if pod.metadata.deletion_timestamp or self._manager.rejection(uid) or phase in ENDED_PHASES:
            self._stop(pod, reports)
            return None
        actuated = self._manager.actuated(uid)
        if self._resizes:
            self._manager.report_progress(
                pod, is_done=not is_in_progress(pod, actuated, reports, self._release)
            )
        self._publish(pod, phase, reports)
        plan = plan_resize(pod, actuated, reports, self._release) if self._resizes else ResizePlan()
        return self._converge(pod, plan, reports)

    def _phase(self, pod: Pod, reports: Mapping[str, ContainerReport]) -> str:
        phase = phase_of(pod, reports)
        # A container that was stopped for a resize, and has yet to start again, does not end its pod.
        has_ended = phase in ENDED_PHASES
        return "Running" if has_ended and self._backoff.unfinished(pod.metadata.uid, reports) else phase

    def _adopt(self, pod: Pod) -> None:
        # Only a pod written by hand has no phase, and it stands for one that runs.
        if pod.status.phase not in ("Running", "") and not recovery.has_containers(pod):
            return
        self._manager.resume_actuated(pod.uid, recovery.actuated_record(pod, self._release))
        actuated = self._manager.actuated(pod.uid)

        def cgroup_of(name: str) -> Cgroup:
            return self._actuator.container_cgroup(pod, name, actuated.containers.get(name, NO_RESOURCES))

        pod_cgroup = self._actuator.pod_cgroup(recovery.as_actuated(pod, actuated))
        self._runtime.adopt_pod(pod.uid, pod_cgroup, recovery.container_reports(pod, cgroup_of))

    def _converge(self, pod: Pod, plan: ResizePlan, reports: Mapping[str, ContainerReport]) -> float | None:
        """Start, resize and restart containers in the kubelet's order. Return the time of the next sync.

        A container that restarts for a resize stops first, and starts again even if the resize failed.
        """
        uid = pod.metadata.uid
        needs_sandbox = not reports and self._runtime.pod_cgroup(uid) is None
        if needs_sandbox and not self._backoff.attempt(
            pod, WHOLE_POD, None, partial(self._actuator.start_pod, pod)
        ):
            return self._backoff.due(uid, WHOLE_POD)
        for container in plan.restarts:
            self._hooks.record_event(events.restarting_for_resize(pod, container.name))
            self._runtime.stop_container(uid, container.name)
        unfinished = self._backoff.unfinished(uid, reports)

        def must_start(container: Container, *, once: bool = False) -> bool:
            report = reports.get(container.name)
            if report is None or container in plan.restarts or container.name in unfinished:
                return True
            lasts = container.is_sidecar or restarts_after_exit(pod, report)
            return report.state is RunState.EXITED and lasts and not once

        next_syncs = []
        for container in pod.spec.init_containers:
            if must_start(container, once=not container.is_sidecar):
                next_syncs.append(self._start(pod, container, reports, is_init=not container.is_sidecar))
                # Until the pod has been initialized, each container waits for the ones before it.
                if next_syncs[-1] != _AT_ONCE and not any(
                    each.name in reports for each in pod.spec.containers
                ):
                    return min(next_syncs)
        if plan:
            next_syncs.append(self._resize(pod, plan))
        for container in pod.spec.containers:
            if must_start(container):
                next_syncs.append(self._start(pod, container, reports, is_init=False))
        return min(next_syncs, default=None)

    def _start(
        self, pod: Pod, container: Container, reports: Mapping[str, ContainerReport], *, is_init: bool
    ) -> float:
        start = partial(self._actuator.start_container, pod, container, is_init=is_init)
        has_started = self._backoff.attempt(pod, container.name, reports.get(container.name), start)
        return _AT_ONCE if has_started else self._backoff.due(pod.metadata.uid, container.name)

    def _resize(self, pod: Pod, plan: ResizePlan) -> float:
        uid, now = pod.metadata.uid, self._hooks.now()
        began = self._attempt_began.pop(uid, now)
        try:
            self._actuator.resize(pod, plan)
        except StillWorking as slow:
            self._attempt_began[uid] = began
            return slow.until
        except RuntimeFailure as failure:
            self._time_attempt(began, "false")
            self._manager.report_progress(pod, is_done=False, error=str(failure))
            reports = self._runtime.containers(uid)
            self._publish(pod, self._phase(pod, reports), reports)
            return now + FAILED_SYNC_RETRY_SECONDS
        self._time_attempt(began, "true")
        return _AT_ONCE

    def _time_attempt(self, began: float, success: str) -> None:
        milliseconds = (self._hooks.now() - began) * 1000
        self._manager.metrics.observe(metrics.DURATION, (("success", success),), milliseconds)

    def _stop(self, pod: Pod, reports: Mapping[str, ContainerReport]) -> None:
        """Stop the pod. If it ran, its phase follows its exit codes, even if it was preempted or rejected."""
        uid = pod.uid
        for name in reports:
            self._runtime.stop_container(uid, name)
        self._manager.end_pod(uid)
        self._ended.add(uid)
        rejection = self._manager.rejection(uid)
        if rejection and not reports:
            prefix = "" if rejection is PREEMPTED else "Pod was rejected: "
            self._send(uid, rejected_status(pod, rejection.reason, prefix + rejection.message, self._release))
        else:
            reports = self._runtime.containers(uid)
            self._publish(pod, phase_of(pod, reports, stopping=True), reports)

    def _publish(self, pod: Pod, phase: str, reports: Mapping[str, ContainerReport]) -> None:
        uid = pod.metadata.uid
        conditions, actuated = self._manager.conditions(uid), self._manager.actuated(uid)
        previous = self._published.get(uid, pod.status)
        status = pod_status(pod, phase, conditions, reports, actuated, previous, self._release)
        if self._release.enabled(Gate.RESIZE_POD_LEVEL):
            status = with_pod_sizes(status, pod, self._runtime.pod_cgroup(uid))
            if self._release.has(Behaviour.POD_STATUS_KEEPS_FIRST_MEMORY_REQUEST):
                status = with_first_memory_request(status, previous, actuated)
        self._send(uid, status)

    def _send(self, uid: str, status: PodStatus) -> None:
        if self._published.get(uid) != status:
            self._published[uid] = status
            self._hooks.publish_status(uid, status)
