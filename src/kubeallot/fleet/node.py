"""One simulated node. It passes the API server's changes to a kubelet that runs on the real clock."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from kubeallot.api.node import Node
from kubeallot.api.pod import ENDED_PHASES, RESIZE_IN_PROGRESS, Pod, PodStatus
from kubeallot.client.rest.failures import warn
from kubeallot.fleet.events import EventHistory
from kubeallot.fleet.fleet_file import NodeGroup
from kubeallot.fleet.injected_faults import read_injected_faults
from kubeallot.fleet.node_object import Owner
from kubeallot.fleet.readiness import time_readiness
from kubeallot.fleet.recovery import allocation_annotation, recover, without_reverted_resizes
from kubeallot.fleet.tracked_pod import ContainerRun, StateAnnotations, TrackedPod
from kubeallot.inputs.annotations.assignments import assignments_annotation
from kubeallot.kubelet import events
from kubeallot.kubelet.events import Event
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.metrics import Metrics
from kubeallot.kubelet.preemption import PREEMPTED
from kubeallot.kubelet.queue import Trigger
from kubeallot.kubelet.recovery import has_containers
from kubeallot.kubelet.simulated_runtime import SimulatedRuntime
from kubeallot.simulation.restore import NodeSetup, restore_kubelet

_UNREADABLE = "UnreadablePod"
# There is no CrashLoopBackOff, so this keeps a container with no run time from restarting without pause.
_SHORTEST_RERUN_SECONDS = 1.0


class SharedWriters(msgspec.Struct, frozen=True):
    """The writers and metrics that all the nodes of a process share."""

    write_pod: Callable[[TrackedPod], None]
    record_event: Callable[[Event, EventHistory], None]
    assignments_changed: Callable[["FleetNode"], None]
    metrics: Metrics


class FleetNode:
    """A node's kubelet and the pods that are bound to it.

    Each public method returns only when the kubelet has no work left. An exception that concerns one pod is
    logged, and the other pods go on.
    """

    def __init__(
        self,
        owner: Owner,
        group: NodeGroup,
        node: Node,
        pods: Sequence[TrackedPod],
        folder: Path | None,
        writers: SharedWriters,
    ) -> None:
        self.owner = owner
        self.group = group
        # By UID.
        self.pods: dict[str, TrackedPod] = {}
        # The UIDs of the running pods that have CPU, memory or device assignments.
        self.with_assignments: set[str] = set()
        # Pods that have terminated while the API still shows them running, and the pods whose status writes
        # wait for those.
        self._unwritten_terminations: set[TrackedPod] = set()
        self._waiting_writes: dict[TrackedPod, None] = {}
        self._writers = writers
        self._timer: asyncio.TimerHandle | None = None
        self._wakes_at = float("inf")
        self._runtime = SimulatedRuntime(time.time)
        active = [each.pod for each in pods if not (each.pod.has_ended or each.fault)]
        started = list(filter(has_containers, active))
        store, self.managers, remembered = recover(group, started, folder, self._report)
        started_uids = {pod.uid for pod in started}
        for tracked in pods:
            if tracked.pod.uid in started_uids:
                self._track(tracked)
        hooks = Hooks(
            now=time.time, record_event=self._record, report_fault=self._report, publish_status=self._publish
        )
        self._kubelet = restore_kubelet(
            NodeSetup(node, group.block.config, group.release),
            store,
            self._runtime,
            hooks,
            without_reverted_resizes(started, store, group.release),
            managers=self.managers,
            metrics=writers.metrics,
            deleted_uids=remembered - {pod.uid for pod in active},
            on_pod_error=self._report,
        )
        # Running pods keep what they have, and waiting resizes their order, before any new pod is judged.
        for pod in started:
            self._kubelet.request_sync(pod.uid)
        self._attempt(self._kubelet.manager.retry, Trigger.PODS_ADDED)
        self._work()
        self.add([tracked for tracked in pods if tracked.pod.uid not in started_uids])

    def add(self, pods: Sequence[TrackedPod]) -> None:
        for tracked in sorted(pods, key=lambda each: each.pod.metadata.creation_timestamp or ""):
            self._track(tracked)
            if tracked.fault:
                self._fail_unreadable(tracked)
            else:
                self._attempt(self._kubelet.add_pods, [tracked.pod])
            if tracked.pod.metadata.deletion_timestamp:
                self._writers.write_pod(tracked)
            self._work()
        self._set_timer()

    def _fail_unreadable(self, tracked: TrackedPod) -> None:
        """Fail a pod whose spec cannot be decoded. The kubelet never hears of it."""
        self._record(events.warning(tracked.pod, _UNREADABLE, tracked.fault))
        self._publish(tracked.pod.uid, PodStatus("Failed", _UNREADABLE, tracked.fault))

    def update(self, tracked: TrackedPod, pod: Pod, fault: str) -> None:
        annotations, tracked.pod = tracked.pod.metadata.annotations, pod
        if not pod.spec.containers:
            return
        if fault and fault != tracked.fault:
            self._record(events.warning(pod, _UNREADABLE, fault))
        tracked.fault = fault
        if annotations != pod.metadata.annotations:
            self._inject_faults(tracked)
        if pod.has_ended:
            self._release_assignments(pod.uid)
        self._attempt(self._kubelet.update_pod, pod)
        self._work()

    def remove(self, pods: Iterable[TrackedPod]) -> None:
        uids = []
        for tracked in pods:
            uids.append(uid := tracked.pod.uid)
            del self.pods[uid]
            tracked.cancel_runs()
            tracked.cancel_readiness_timers()
            self._waiting_writes.pop(tracked, None)
            self.termination_is_written(tracked)
            self._release_assignments(uid)
        self._attempt(self._kubelet.remove_pods, uids)
        self._work()

    def update_node(self, node: Node) -> None:
        self._kubelet.manager.update_node(node)

    def stop(self) -> None:
        self.remove(list(self.pods.values()))
        if self._timer:
            self._timer.cancel()

    def state_annotations(self, uid: str, status: PodStatus) -> StateAnnotations:
        """Return the annotations that are written together with this status."""
        if status.phase in ENDED_PHASES:
            return None, None
        manager = self._kubelet.manager
        pins = (
            assignments_annotation(uid, self.managers, self.group.block.machine)
            if uid in self.with_assignments
            else None
        )
        actuated = manager.actuated(uid) if status.condition(RESIZE_IN_PROGRESS) else None
        allocated = manager.allocation(uid)
        return pins, allocation_annotation(allocated, actuated) if allocated else None

    def may_write(self, tracked: TrackedPod) -> bool:
        """Say whether the pod's status may be written now. If not, it is queued again later.

        Terminated pods are written first. Otherwise a crash could leave two pods annotated with the same
        CPUs.
        """
        if not self._unwritten_terminations or tracked in self._unwritten_terminations:
            return True
        self._waiting_writes[tracked] = None
        return False

    def termination_is_written(self, tracked: TrackedPod) -> None:
        self._unwritten_terminations.discard(tracked)
        while self._waiting_writes and not self._unwritten_terminations:
            self._writers.write_pod(self._waiting_writes.popitem()[0])

    def _track(self, tracked: TrackedPod) -> None:
        self.pods[tracked.pod.uid] = tracked
        self._inject_faults(tracked)

    def _inject_faults(self, tracked: TrackedPod) -> None:
        pod, injected = tracked.pod, read_injected_faults(tracked.pod)
        if injected == tracked.injected or pod.has_ended:
            return
        for error in injected.errors:
            if error not in tracked.injected.errors:
                self._record(events.warning(pod, "InvalidAnnotation", error))
        tracked.injected = injected
        faults = self._runtime.injected_faults(pod.uid)
        faults.memory_usage = injected.memory_usage
        if faults.update_seconds != injected.update_seconds:
            faults.update_seconds, faults.busy_until = injected.update_seconds, None
        faults.update_error = injected.update_error
        faults.pod_update_error = injected.pod_update_error
        if tracked.status:
            self._time_runs(tracked, tracked.status)
            time_readiness(tracked, tracked.status, self._writers.write_pod)
            self._writers.write_pod(tracked)
            self._kubelet.request_sync(pod.uid)

    def _time_runs(self, tracked: TrackedPod, status: PodStatus) -> None:
        """Sets a timer for each running container that has a run time, counted from its start."""
        earlier = tracked.cancel_runs()
        for each in status.all_container_statuses:
            seconds = tracked.injected.run_seconds.get(each.name)
            if seconds is None or not each.state.running:
                continue
            run = earlier.get(each.name)
            if run is None or run.restart_count != each.restart_count:
                run = ContainerRun(each.restart_count, tracked.start_time(each.name, each.restart_count))
            ends = run.started + max(seconds, _SHORTEST_RERUN_SECONDS if each.restart_count else 0)
            run.timer = asyncio.get_running_loop().call_later(
                ends - time.time(), self._exit, tracked, each.name
            )
            tracked.runs[each.name] = run

    def _exit(self, tracked: TrackedPod, name: str) -> None:
        code = tracked.exit_codes[name] = tracked.injected.exit_codes.get(name, 0)
        self._runtime.exit_container(tracked.pod.uid, name, code)
        self._kubelet.request_sync(tracked.pod.uid)
        self._work()

    def _publish(self, uid: str, status: PodStatus) -> None:
        tracked = self.pods[uid]
        is_first, tracked.status = tracked.status is None, status
        if status.phase in ENDED_PHASES:
            self._unwritten_terminations.add(tracked)
            self._release_assignments(uid)
            refusal = self._kubelet.manager.rejection(uid)
            if refusal and refusal is not PREEMPTED:
                self._record(events.warning(tracked.pod, refusal.reason, refusal.message))
        elif is_first and self._kubelet.manager.assignments(uid):
            self.with_assignments.add(uid)
            self._writers.assignments_changed(self)
        if tracked.injected.run_seconds:
            self._time_runs(tracked, status)
        if tracked.injected.ready_seconds:
            time_readiness(tracked, status, self._writers.write_pod)
        self._writers.write_pod(tracked)

    def _release_assignments(self, uid: str) -> None:
        if uid in self.with_assignments:
            self.with_assignments.remove(uid)
            self._writers.assignments_changed(self)

    def _record(self, event: Event) -> None:
        if tracked := self.pods.get(event.pod.uid):
            self._writers.record_event(event, tracked.history)
            if event.reason == events.KILLING:
                tracked.exit_codes.pop(event.container, None)

    def _report(self, fault: Exception) -> None:
        warn("running the nodes", fault)

    def _attempt(self, call: Callable[..., object], *arguments: object) -> None:
        try:
            call(*arguments)
        except Exception as fault:
            self._report(fault)

    def _work(self) -> None:
        """Run the syncs that are due. One that raises is not repeated, and the timer runs the rest."""
        self._attempt(self._kubelet.work)
        self._set_timer()

    def _set_timer(self) -> None:
        """Make sure that the node wakes in time for the kubelet's next sync.

        Nearly every call moves that sync later. Waking too early costs less than resetting the timer each
        time.
        """
        if (when := self._kubelet.next_wake) < self._wakes_at:
            if self._timer:
                self._timer.cancel()
            self._wakes_at = when
            self._timer = asyncio.get_running_loop().call_later(max(when - time.time(), 0.001), self._wake)

    def _wake(self) -> None:
        self._wakes_at = float("inf")
        self._work()


def node_of(tracked: TrackedPod, nodes: Mapping[str, FleetNode]) -> FleetNode | None:
    """Return the node that runs the pod, or None once the pod or its node is gone."""
    node = nodes.get(tracked.pod.spec.node_name)
    return node if node and node.pods.get(tracked.pod.uid) is tracked else None
