"""A kubelet with a simulated runtime, a clock of its own, and its pods as an API server would hold them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod, PodStatus
from kubeallot.api.release import Release
from kubeallot.checkpoint.store import MemoryStore, Store
from kubeallot.kubelet.events import Event
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.kubelet import Kubelet
from kubeallot.kubelet.manager import AllocationManager
from kubeallot.kubelet.queue import Trigger
from kubeallot.kubelet.simulated_runtime import SimulatedRuntime
from kubeallot.topology.machine import Machine, PluginDevices

if TYPE_CHECKING:
    from kubeallot.topology.managers import ResourceManagers


class NodeSetup(msgspec.Struct, frozen=True):
    """What a kubelet is started with. Without a machine it pins nothing."""

    node: Node
    config: KubeletConfig
    release: Release
    machine: Machine | None = None
    devices: PluginDevices | None = None


class SimulatedNode:
    """It takes pods that the API server has accepted. Each call returns once everything has settled."""

    def __init__(
        self, setup: NodeSetup, store: Store | None = None, now: float = 0.0, *, is_running: bool = False
    ) -> None:
        """With `is_running`, the store is a live kubelet's, and is spared the checks of a start."""
        self.setup = setup
        self.now = now
        # By UID.
        self.pods: dict[str, Pod] = {}
        self.events: list[Event] = []
        self.faults: list[Exception] = []
        # The UIDs of resumed pods whose resize the kubelet had yet to judge.
        self.unseen: list[str] = []
        self._owes_pass = False
        self.runtime = SimulatedRuntime(self._clock)
        self._store = store or MemoryStore()
        # Statuses that have yet to come back to the kubelet, each with its pod's UID.
        self._in_flight: deque[tuple[str, PodStatus]] = deque()
        self.managers, self._kubelet = self._start(sources_ready=True, is_running=is_running)

    @property
    def manager(self) -> AllocationManager:
        return self._kubelet.manager

    def _clock(self) -> float:
        return self.now

    def _start(
        self, *, sources_ready: bool, is_running: bool = False
    ) -> tuple[ResourceManagers | None, Kubelet]:
        setup, managers = self.setup, None
        if setup.machine:
            # Most resizes need no managers, and loading them slows a command's start.
            from kubeallot.topology.managers import ResourceManagers

            managers = ResourceManagers(
                setup.machine,
                setup.config,
                setup.release,
                setup.devices,
                store=self._store,
                on_fault=self.faults.append,
                is_running=is_running,
            )
        hooks = Hooks(
            now=self._clock,
            record_event=self.events.append,
            report_fault=self.faults.append,
            publish_status=lambda uid, status: self._in_flight.append((uid, status)),
        )
        return managers, Kubelet(
            setup.node,
            setup.config,
            setup.release,
            self.runtime,
            store=self._store,
            hooks=hooks,
            managers=managers,
            sources_ready=sources_ready,
        )

    def resume(self, pods: Iterable[Pod]) -> None:
        """Take pods as a dump shows them. Nothing is decided until something happens."""
        resumed = {pod.metadata.uid: pod for pod in pods}
        self.pods.update(resumed)
        self._kubelet.resume_pods(resumed.values())
        if unseen := self.manager.unjudged:
            self.unseen, self._owes_pass = unseen, True

    def judge_unseen(self) -> None:
        """Resizes that were sent before the dump reach the kubelet before any that is sent now."""
        if self._owes_pass:
            self._owes_pass = False
            self.manager.retry(Trigger.POD_UPDATED)
            self._settle()

    def forget_earlier_pods(self, uids: Iterable[str]) -> None:
        """Drop what the store holds under these UIDs, so that new pods can take them."""
        self._kubelet.remove_pods(uids)

    def create(self, pod: Pod) -> None:
        self.pods[pod.uid] = pod
        self._kubelet.add_pods([pod])
        self._settle()

    def update(self, pod: Pod) -> None:
        """A new spec. The status stays what this node last wrote."""
        uid = pod.metadata.uid
        status = self.pods[uid].status
        self.pods[uid] = pod if pod.status is status else replace(pod, status=status)
        self._kubelet.update_pod(self.pods[uid])
        self._settle()

    def skip_to(self, pod: Pod) -> bool:
        """Take the first resize of a resumed pod as done, if admission allows. Say whether it did."""
        is_taken = self._kubelet.resume_resized(pod)
        if is_taken:
            self.pods[pod.metadata.uid] = pod
        return is_taken

    def sync(self, uid: str) -> None:
        self._kubelet.request_sync(uid)
        self._settle()

    def catch_up(self, uid: str) -> None:
        """Finish what a dump caught under way: a resize that was not yet judged, or not yet actuated."""
        self.judge_unseen()
        self.sync(uid)

    def complete(self, uid: str) -> None:
        """The pod's containers exit with 0."""
        self.sync(uid)
        self.runtime.exit_containers(uid)
        self.sync(uid)

    def delete(self, uid: str) -> None:
        """Gracefully: the pod stops and reports that before it goes."""
        pod = self.pods[uid]
        self.update(replace(pod, metadata=replace(pod.metadata, deletion_timestamp="1970-01-01T00:00:00Z")))
        self.sync(uid)
        del self.pods[uid]
        self._kubelet.remove_pods([uid])
        self._settle()

    def restart_kubelet(self) -> None:
        """A new kubelet on the same store and runtime. It decides no resize before its first timer."""
        self.managers, self._kubelet = self._start(sources_ready=False)
        self._kubelet.add_pods(self.pods.values())
        self._kubelet.mark_sources_ready()
        self._settle()

    def wait(self, seconds: float) -> None:
        until = self.now + seconds
        while (wake := self._kubelet.next_wake) <= until:
            self.now = max(self.now, wake)
            self._settle()
        self.now = until

    def _settle(self) -> None:
        self._kubelet.work()
        while self._in_flight:
            uid, status = self._in_flight.popleft()
            # A status that the next one replaces matters only if it can start a pass.
            if self._in_flight and self._in_flight[0][0] == uid and not self.manager.pending:
                continue
            pod = self.pods[uid]
            pod = self.pods[uid] = Pod(pod.metadata, pod.spec, status)
            self._kubelet.manager.update_pod(pod)
            self._kubelet.work()
