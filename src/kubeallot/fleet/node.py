"""One simulated node: it drives the engine with what the API server says, on the real clock."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kubeallot.api.meta import parse_time
from kubeallot.api.node import Node
from kubeallot.api.pod import RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod, PodStatus
from kubeallot.client.rest.failures import warn
from kubeallot.fleet.events import History
from kubeallot.fleet.fleet_file import NodeGroup
from kubeallot.fleet.injected_faults import read_script
from kubeallot.fleet.node_object import Owner
from kubeallot.fleet.recovery import allocation_annotation, recover
from kubeallot.fleet.tracked_pod import Notes, Run, TrackedPod
from kubeallot.inputs.annotations.assignments import pins_annotation
from kubeallot.kubelet import events
from kubeallot.kubelet.events import Event
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.kubelet import Kubelet
from kubeallot.kubelet.metrics import Metrics
from kubeallot.kubelet.preemption import PREEMPTED
from kubeallot.kubelet.queue import Trigger
from kubeallot.kubelet.recovery import has_containers
from kubeallot.kubelet.simulated_runtime import SimulatedRuntime

ENDED = ("Succeeded", "Failed")

_UNREADABLE = "UnreadablePod"
# There is no CrashLoopBackOff, so this keeps a container with no run time from restarting without pause.
_SHORTEST_RERUN_SECONDS = 1.0


class Outlets(msgspec.Struct, frozen=True):
    """What all the nodes of a process share."""

    write_pod: Callable[[TrackedPod], None]
    record_event: Callable[[Event, History], None]
    pins_changed: Callable[["FleetNode"], None]
    metrics: Metrics


class FleetNode:
    """Each public method returns with the engine at rest. A fault with one pod is logged and passed over."""

    def __init__(
        self,
        owner: Owner,
        group: NodeGroup,
        node: Node,
        pods: Sequence[TrackedPod],
        folder: Path | None,
        outlets: Outlets,
    ) -> None:
        self.owner = owner
        self.group = group
        # By UID.
        self.pods: dict[str, TrackedPod] = {}
        # The running pods that hold pins.
        self.pinned: set[str] = set()
        # Pods that have stopped while the API still shows them running, and those that wait for that.
        self._endings: set[TrackedPod] = set()
        self._held_back: dict[TrackedPod, None] = {}
        self._outlets = outlets
        self._timer: asyncio.TimerHandle | None = None
        self._wakes_at = float("inf")
        self._runtime = SimulatedRuntime(time.time)
        active = [each.pod for each in pods if not (each.pod.has_ended or each.fault)]
        started = list(filter(has_containers, active))
        store, self.managers, remembered = recover(group, started, folder, self._report)
        self._kubelet = Kubelet(
            node,
            group.block.config,
            group.release,
            self._runtime,
            store=store,
            hooks=Hooks(
                now=time.time,
                record_event=self._record,
                report_fault=self._report,
                publish_status=self._publish,
            ),
            managers=self.managers,
            metrics=outlets.metrics,
        )
        self._kubelet.remove_pods(remembered - {pod.uid for pod in active})
        self._resume(pods, {pod.uid for pod in started})

    def _resume(self, pods: Sequence[TrackedPod], started: set[str]) -> None:
        """Running pods keep what they have, and waiting resizes their order, before any new pod is judged."""
        for tracked in pods:
            if tracked.pod.uid in started:
                self._track(tracked)
                self._attempt(self._kubelet.resume_pods, [self._without_lapsed_wait(tracked.pod)])
                self._kubelet.request_sync(tracked.pod.uid)
        self._attempt(self._kubelet.manager.retry, Trigger.PODS_ADDED)
        self._work()
        self.add([tracked for tracked in pods if tracked.pod.uid not in started])

    def _without_lapsed_wait(self, pod: Pod) -> Pod:
        """A resize may have been taken back while the fleet was down."""
        manager = self._kubelet.manager
        if manager.allocation(pod.uid) is None or manager.as_allocated(pod) is not pod:
            return pod
        conditions = tuple(each for each in pod.status.conditions if each.type != RESIZE_PENDING)
        return replace(pod, status=replace(pod.status, conditions=conditions))

    def add(self, pods: Sequence[TrackedPod]) -> None:
        for tracked in sorted(pods, key=lambda each: each.pod.metadata.creation_timestamp or ""):
            self._track(tracked)
            if tracked.fault:
                self._fail_unreadable(tracked)
            else:
                self._attempt(self._kubelet.add_pods, [tracked.pod])
            if tracked.pod.metadata.deletion_timestamp:
                self._outlets.write_pod(tracked)
            self._work()
        self._set_timer()

    def _fail_unreadable(self, tracked: TrackedPod) -> None:
        """It is kept with a spec that has no containers, and the engine never hears of it."""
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
            self._follow_script(tracked)
        if pod.has_ended:
            self._unpin(pod.uid)
        self._attempt(self._kubelet.update_pod, pod)
        self._work()

    def remove(self, pods: Iterable[TrackedPod]) -> None:
        uids = []
        for tracked in pods:
            uids.append(uid := tracked.pod.uid)
            del self.pods[uid]
            tracked.cancel_runs()
            self._held_back.pop(tracked, None)
            self.ending_is_settled(tracked)
            self._unpin(uid)
        self._attempt(self._kubelet.remove_pods, uids)
        self._work()

    def update_node(self, node: Node) -> None:
        self._kubelet.manager.update_node(node)

    def stop(self) -> None:
        self.remove(list(self.pods.values()))
        if self._timer:
            self._timer.cancel()

    def notes(self, uid: str, status: PodStatus) -> Notes:
        """The annotations that go with this status."""
        if status.phase in ENDED:
            return None, None
        manager = self._kubelet.manager
        pins = pins_annotation(uid, self.managers, self.group.block.machine) if uid in self.pinned else None
        actuated = manager.actuated(uid) if status.condition(RESIZE_IN_PROGRESS) else None
        allocated = manager.allocation(uid)
        return pins, allocation_annotation(allocated, actuated) if allocated else None

    def may_write(self, tracked: TrackedPod) -> bool:
        """Endings go first. With the heir of a pod's CPUs shown first, a restart would see two holders."""
        if not self._endings or tracked in self._endings:
            return True
        self._held_back[tracked] = None
        return False

    def ending_is_settled(self, tracked: TrackedPod) -> None:
        self._endings.discard(tracked)
        while self._held_back and not self._endings:
            self._outlets.write_pod(self._held_back.popitem()[0])

    def _track(self, tracked: TrackedPod) -> None:
        self.pods[tracked.pod.uid] = tracked
        self._follow_script(tracked)

    def _follow_script(self, tracked: TrackedPod) -> None:
        pod, script = tracked.pod, read_script(tracked.pod)
        if script == tracked.script or pod.has_ended:
            return
        for fault in script.faults:
            if fault not in tracked.script.faults:
                self._record(events.warning(pod, "InvalidAnnotation", fault))
        tracked.script = script
        conduct = self._runtime.conduct(pod.uid)
        conduct.memory_usage = script.memory_usage
        if conduct.update_seconds != script.update_seconds:
            conduct.update_seconds, conduct.busy_until = script.update_seconds, None
        conduct.update_error = script.update_error
        conduct.pod_update_error = script.pod_update_error
        if tracked.status:
            self._time_runs(tracked, tracked.status)
            self._kubelet.request_sync(pod.uid)

    def _time_runs(self, tracked: TrackedPod, status: PodStatus) -> None:
        """Sets a timer for each running container that has a run time, counted from its start."""
        earlier = tracked.cancel_runs()
        for each in status.all_container_statuses:
            seconds = tracked.script.run_seconds.get(each.name)
            if seconds is None or not each.state.running:
                continue
            run = earlier.get(each.name)
            if run is None or run.restart_count != each.restart_count:
                run = Run(each.restart_count, _start_time(tracked, each.name, each.restart_count))
            ends = run.started + max(seconds, _SHORTEST_RERUN_SECONDS if each.restart_count else 0)
            run.timer = asyncio.get_running_loop().call_later(
                ends - time.time(), self._exit, tracked, each.name
            )
            tracked.runs[each.name] = run

    def _exit(self, tracked: TrackedPod, name: str) -> None:
        code = tracked.exit_codes[name] = tracked.script.exit_codes.get(name, 0)
        self._runtime.exit_container(tracked.pod.uid, name, code)
        self._kubelet.request_sync(tracked.pod.uid)
        self._work()

    def _publish(self, uid: str, status: PodStatus) -> None:
        tracked = self.pods[uid]
        is_first, tracked.status = tracked.status is None, status
        if status.phase in ENDED:
            self._endings.add(tracked)
            self._unpin(uid)
            refusal = self._kubelet.manager.dismissal(uid)
            if refusal and refusal is not PREEMPTED:
                self._record(events.warning(tracked.pod, refusal.reason, refusal.message))
        elif is_first and self._kubelet.manager.pins(uid):
            self.pinned.add(uid)
            self._outlets.pins_changed(self)
        if tracked.script.run_seconds:
            self._time_runs(tracked, status)
        self._outlets.write_pod(tracked)

    def _unpin(self, uid: str) -> None:
        if uid in self.pinned:
            self.pinned.remove(uid)
            self._outlets.pins_changed(self)

    def _record(self, event: Event) -> None:
        if tracked := self.pods.get(event.pod.uid):
            self._outlets.record_event(event, tracked.history)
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
        """A sync that raised is not repeated; the timer takes up those that were due after it."""
        self._attempt(self._kubelet.work)
        self._set_timer()

    def _set_timer(self) -> None:
        """Nearly every call moves the engine's timer later. Waking too early costs less than following."""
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


def _start_time(tracked: TrackedPod, name: str, restart_count: int) -> float:
    shown = tracked.shown.container(name)
    if shown and shown.restart_count == restart_count and shown.state.running:
        return parse_time(shown.state.running.started_at)
    return time.time()
