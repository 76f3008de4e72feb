"""A kubelet with a simulated runtime, a clock of its own, and its pods as an API server would hold them."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from kubeallot.api.pod import Pod, PodStatus
from kubeallot.api.requests import amounts
from kubeallot.checkpoint.store import MemoryStore, Store
from kubeallot.kubelet.events import Event
from kubeallot.kubelet.forking import fork_kubelet, fork_runtime, fork_store
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.manager import AllocationManager
from kubeallot.kubelet.node_info import NodeUnits, node_units
from kubeallot.kubelet.queue import Trigger
from kubeallot.kubelet.simulated_runtime import SimulatedRuntime
from kubeallot.simulation.restore import NodeSetup, restore_kubelet

if TYPE_CHECKING:
    from kubeallot.topology.managers import ResourceManagers


class SimulatedNode:
    """It takes pods that the API server has accepted. Each call returns once everything has settled."""

    def __init__(
        self, setup: NodeSetup, store: Store | None = None, now: float = 0.0, running: Sequence[Pod] = ()
    ) -> None:
        """`running` are pods that the kubelet has admitted already. Nothing is decided for them yet."""
        self.setup = setup
        self.now = now
        # By UID.
        self.pods = {pod.metadata.uid: pod for pod in running}
        # The UIDs of the pods that were added, changed or deleted since the owner last cleared this.
        self.changed: dict[str, None] = {}
        self.events: list[Event] = []
        self.faults: list[Exception] = []
        self.runtime = SimulatedRuntime(self._clock)
        self._store = store or MemoryStore()
        # Statuses that have yet to come back to the kubelet, each with its pod's UID.
        self._in_flight: deque[tuple[str, PodStatus]] = deque()
        self.managers = self._new_managers()
        self._kubelet = restore_kubelet(
            setup, self._store, self.runtime, self._hooks(), running, managers=self.managers
        )
        # The UIDs of running pods whose resize the kubelet had yet to judge.
        self.unseen = self.manager.unjudged
        self._owes_pass = bool(self.unseen)

    @property
    def manager(self) -> AllocationManager:
        return self._kubelet.manager

    def _clock(self) -> float:
        return self.now

    def _hooks(self) -> Hooks:
        return Hooks(
            now=self._clock,
            record_event=self.events.append,
            report_fault=self.faults.append,
            publish_status=lambda uid, status: self._in_flight.append((uid, status)),
        )

    def _new_managers(self) -> ResourceManagers | None:
        setup = self.setup
        if setup.machine is None:
            return None
        # Most resizes need no managers, and loading them slows a command's start.
        from kubeallot.topology.managers import ResourceManagers

        return ResourceManagers(
            setup.machine,
            setup.config,
            setup.release,
            setup.devices,
            store=self._store,
            on_fault=self.faults.append,
        )

    def fork(self) -> Self:
        """Return an exact copy. Only a node that keeps its checkpoints in memory can be forked."""
        assert isinstance(self._store, MemoryStore)
        twin = copy.copy(self)
        twin.pods, twin.changed = self.pods.copy(), self.changed.copy()
        twin.events, twin.faults, twin._in_flight = self.events.copy(), self.faults.copy(), deque()
        twin.runtime, twin._store = fork_runtime(self.runtime, twin._clock), fork_store(self._store)
        twin.managers = self.managers.copy() if self.managers else None
        twin._kubelet = fork_kubelet(
            self._kubelet,
            runtime=twin.runtime,
            store=twin._store,
            hooks=twin._hooks(),
            managers=twin.managers,
        )
        return twin

    def allocatable(self) -> NodeUnits:
        return node_units(amounts(self.setup.node.status.allocatable))

    def free(self) -> NodeUnits:
        """Return what is allocatable and not requested, as the kubelet counts it. It can be negative."""
        requested = self.manager.used()
        return {name: amount - requested.get(name, 0) for name, amount in self.allocatable().items()}

    def with_unseen_judged(self) -> Self:
        """Return the node as a new pod or resize would find it. This one is left as it is."""
        if not self._owes_pass:
            return self
        twin = self.fork()
        twin.judge_unseen()
        return twin

    def resume(self, pods: Iterable[Pod]) -> None:
        """Take pods as a dump shows them. Nothing is decided until something happens."""
        resumed = {pod.metadata.uid: pod for pod in pods}
        self.pods.update(resumed)
        self.changed.update(dict.fromkeys(resumed))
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
        self.changed[pod.uid] = None
        self._kubelet.add_pods([pod])
        self._settle()

    def update(self, pod: Pod) -> None:
        """A new spec. The status stays what this node last wrote."""
        uid = pod.metadata.uid
        status = self.pods[uid].status
        self.pods[uid] = pod if pod.status is status else replace(pod, status=status)
        self.changed[uid] = None
        self._kubelet.update_pod(self.pods[uid])
        self._settle()

    def skip_to(self, pod: Pod) -> bool:
        """Take the first resize of a resumed pod as done, if admission allows. Say whether it did."""
        is_taken = self._kubelet.resume_resized(pod)
        if is_taken:
            self.pods[pod.metadata.uid] = pod
            self.changed[pod.metadata.uid] = None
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
        self.managers, pods = self._new_managers(), list(self.pods.values())
        self._kubelet = restore_kubelet(
            self.setup,
            self._store,
            self.runtime,
            self._hooks(),
            pods,
            managers=self.managers,
            is_restart=True,
        )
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
            self.changed[uid] = None
            self._kubelet.manager.update_pod(pod)
            self._kubelet.work()
