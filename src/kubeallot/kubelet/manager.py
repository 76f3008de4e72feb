"""The allocation manager: the one part of the kubelet that sees desired pods."""

from __future__ import annotations

from collections.abc import Container as Collection
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.meta import Condition, parse_time
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod, Resources
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.checkpoint.states import ActuatedState, PodRecord
from kubeallot.checkpoint.store import MemoryStore, NullStore, Store
from kubeallot.kubelet import events
from kubeallot.kubelet.admission import (
    AdmitHandler,
    ManagersHandler,
    admit_pod_features,
    admit_under_pressure,
    may_get_assignments,
)
from kubeallot.kubelet.allocation_state import AllocationState
from kubeallot.kubelet.conditions import ResizeConditions
from kubeallot.kubelet.feasibility import Feasibility
from kubeallot.kubelet.guard import Guard
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.metrics import Metrics
from kubeallot.kubelet.node_info import NodeUnits
from kubeallot.kubelet.pods_at_rest import NodePods
from kubeallot.kubelet.predicates import Shortage, admit_by_predicates, shortages
from kubeallot.kubelet.queue import Trigger
from kubeallot.kubelet.records import Records, record_of
from kubeallot.kubelet.resizer import Resizer
from kubeallot.topology.machine import Assignments

if TYPE_CHECKING:
    from kubeallot.topology.managers import ResourceManagers

_NOTHING_ACTUATED = PodRecord({})


class AllocationManager:
    """Admits pods and decides resizes. Every method is safe to call from any thread."""

    def __init__(
        self,
        node: Node,
        config: KubeletConfig | None = None,
        release: Release | None = None,
        *,
        store: Store | None = None,
        hooks: Hooks | None = None,
        managers: ResourceManagers | None = None,
        metrics: Metrics | None = None,
        sources_ready: bool = True,
    ) -> None:
        self.config = config or KubeletConfig()
        self.release = release or Release.of(node.status.node_info.kubelet_version, self.config.feature_gates)
        self.metrics = metrics or Metrics()
        hooks = hooks or Hooks()
        self._resizes = self.release.enabled(Gate.IN_PLACE_RESIZE)
        store = (store or MemoryStore()) if self._resizes else NullStore()
        self._guard = Guard()
        self._managers = managers
        self._actuated = Records(ActuatedState, store)
        self._conditions = ResizeConditions(self.release, hooks.now, self.metrics)
        self._pods = AllocationState(node, self.release, store, hooks, self._guard)
        self._pods.sources_ready = sources_ready
        resource_managers = [ManagersHandler(managers)] if managers else []
        self._pods.handlers = [
            admit_under_pressure,
            *resource_managers,
            admit_by_predicates,
            admit_pod_features,
        ]
        feasibility = Feasibility(node, self.config, self.release)
        self._resizer = Resizer(self._pods, feasibility, self._conditions, self.metrics, hooks.now)

    def add_handler(self, handler: AdmitHandler) -> None:
        """Add an admit handler. It runs after the kubelet's own, for new pods and for resizes."""
        with self._guard:
            self._pods.handlers.append(handler)

    def update_node(self, node: Node) -> None:
        with self._guard:
            self._pods.node = node
            self._resizer.feasibility = Feasibility(node, self.config, self.release)

    def mark_sources_ready(self) -> None:
        """Declare that all pods have been added.

        Only then are resizes decided and stale assignments freed.
        """
        with self._guard:
            self._pods.sources_ready = True

    def add_pod(self, pod: Pod) -> Refusal | None:
        return self.add_pods([pod]).get(pod.uid)

    def add_pods(self, pods: Iterable[Pod]) -> dict[str, Refusal]:
        """Admit a batch, oldest first, each at its recorded size. It returns the refusals by UID."""
        batch = sorted(pods, key=lambda pod: parse_time(pod.metadata.creation_timestamp))
        for pod in batch:
            if not pod.metadata.uid:
                raise InputError("is missing", subject=f"Pod {pod.full_name}", field="metadata.uid")
        with self._guard:
            refusals = {pod.uid: refusal for pod in batch if (refusal := self._pods.admit(pod))}
            admitted = [pod for pod in batch if pod.uid in self._pods.node_info and self._resizes]
            for pod in admitted:
                self._conditions.restore(pod, keep_time=False)
            resized = [pod for pod in admitted if self._pods.allocated(pod) is not pod]
            for pod in resized:
                self._resizer.push(pod.uid)
            if resized:
                self._resizer.retry(Trigger.PODS_ADDED)
            return refusals

    def resume_pods(self, pods: Iterable[Pod]) -> list[Pod]:
        """Take over the pods of a running kubelet, and return them at their allocated sizes.

        Nothing is admitted and no resize is retried. A pod that has no record gets one from its status. A
        mirror pod stands for its static pod.
        """
        with self._guard:
            resumed = self._pods.resume_all(pods) if isinstance(pods, NodePods) else None
            if resumed is None:
                resumed = self._resume_each(pods)
            if self._managers:
                self._managers.resume(resumed)
            return resumed

    def _resume_each(self, pods: Iterable[Pod]) -> list[Pod]:
        resumed, waiting = [], []
        for desired in pods:
            self._pods.desired[desired.metadata.uid] = desired
            if desired.has_ended:
                continue
            allocated = self._pods.resume(desired)
            resumed.append(allocated)
            if allocated is not desired or desired.status.is_resizing:
                self._conditions.restore(desired, keep_time=True)
                if self._conditions.is_queued(desired, differs=allocated is not desired):
                    waiting.append(desired.uid)
        self._resizer.push(*waiting)
        return resumed

    def resume_resized(self, pod: Pod) -> bool:
        """Record a resize that the pod's status shows as complete, and return whether that was possible.

        It is possible only if the kubelet would accept the resize now without affecting any other pod.
        """
        with self._guard:
            pods, uid = self._pods, pod.metadata.uid
            if self._resizer.queue or pod.is_critical or (self._managers and may_get_assignments(pod)):
                return False
            # The node counts an active pod at its allocated size, which therefore need not be worked out.
            allocated = pods.node_info.pod(uid) or pods.allocated(pod)
            # A size that is too large for the node needs no check of its own, since admission refuses it too.
            unsupported = self._resizer.feasibility.unsupported(pod, allocated)
            objection = unsupported or pods.ask_handlers(pod, is_resize=True)[0]
            # An objection does not count against a size that the pod holds already.
            if objection and pods.allocated(pod) is not pod:
                return False
            pods.desired[uid] = pod
            pods.records.by_uid[uid] = record_of(pod, self.release)
            # The pod's first sync takes its actuated record from the status again.
            self._actuated.by_uid.pop(uid, None)
            pods.node_info.put(pod, is_settled=True)
            return True

    def update_pod(self, pod: Pod) -> None:
        """Take a change of spec, or a status that came back. A pod that is not known yet is added."""
        with self._guard:
            pods, uid = self._pods, pod.metadata.uid
            if uid not in pods.desired:
                self.add_pods([pod])
                return
            old, pods.desired[uid] = pods.desired[uid], pod
            allocated = pods.allocated(pod)
            requests_fell = pods.recount(allocated)
            if pod.spec is not old.spec and self._resizes and self._is_resize(old, pod):
                if allocated is not pod:
                    self._resizer.push(uid)
                    self._resizer.retry(Trigger.POD_UPDATED)
                    return
                self._conditions.clear_pending(pod, "reverted")
                pods.request_sync(uid)
            if not self._resizer.queue:
                return
            if pod.has_ended and not old.has_ended and self.release.has(Behaviour.RETRY_WHEN_POD_ENDS):
                self._resizer.retry(Trigger.POD_TERMINATED)
            elif requests_fell:
                self._resizer.retry(Trigger.POD_RESIZED)

    def _is_resize(self, old: Pod, new: Pod) -> bool:
        return self.metrics.count_requested_changes(old, new) or old.spec.resources != new.spec.resources

    def end_pod(self, uid: str) -> None:
        """Stop counting a pod whose containers have ended for good. This does not retry pending resizes."""
        with self._guard:
            self._pods.node_info.drop(uid)
            if self._managers:
                self._managers.release_pod(uid)

    def remove_pods(self, uids: Iterable[str]) -> None:
        with self._guard:
            for uid in uids:
                if pod := self._pods.desired.get(uid):
                    self._conditions.clear_pending(pod, "terminated")
                self._conditions.clear_in_progress(uid)
                self._pods.forget(uid)
                self._actuated.by_uid.pop(uid, None)
                if self._managers:
                    self._managers.release_pod(uid)
            self._resizer.retry(Trigger.PODS_REMOVED)

    def remove_orphans(self, remaining: Collection[str] | None = None) -> None:
        """Once the sources are ready, drop the records of all pods but these, or else the known ones."""
        with self._guard:
            if self._pods.sources_ready:
                for records in (self._pods.records, self._actuated):
                    records.keep_only(self._pods.desired if remaining is None else remaining)

    def retry(self, trigger: Trigger = Trigger.PERIODIC) -> list[Pod]:
        """Try every pending resize, and return the pods whose resize was accepted."""
        with self._guard:
            return self._resizer.retry(trigger)

    @property
    def next_retry(self) -> float:
        """The time at which the caller should call `retry`. Every retry moves it."""
        return self._resizer.next_retry

    @property
    def pending(self) -> list[str]:
        """The UIDs of the pending resizes, in the order in which they will be tried."""
        if not self._resizer.queue:
            return []
        with self._guard.lock:
            return list(self._resizer.queue)

    @property
    def unjudged(self) -> list[str]:
        """The UIDs in `pending` whose current spec has not been tried yet."""
        with self._guard:
            queued = filter(None, map(self._pods.desired.get, self._resizer.queue))
            return [pod.uid for pod in queued if not self._conditions.is_judged(pod)]

    def as_allocated(self, pod: Pod) -> Pod:
        """Return the pod at its allocated size. It is the same object if nothing differs."""
        with self._guard.lock:
            return self._pods.allocated(pod)

    def allocated_pod(self, uid: str) -> Pod | None:
        with self._guard.lock:
            desired = self._pods.desired.get(uid)
            return desired and self._pods.allocated(desired)

    def allocation(self, uid: str) -> PodRecord | None:
        with self._guard:
            return self._pods.records.by_uid.get(uid)

    def rejection(self, uid: str) -> Refusal | None:
        """Why the pod was rejected or preempted."""
        return self._pods.rejections.get(uid)

    def preview(self, desired: Pod) -> Refusal | None:
        """Return what would hold this resize back if it were tried now, without allocating or preempting."""
        with self._guard:
            allocated = self._pods.allocated(desired)
            if allocated is desired:
                return None
            objection = self._resizer.feasibility.objection(desired, allocated)
            return objection or self._pods.ask_handlers(desired, is_resize=True)[0]

    def shortages(self, pod: Pod) -> list[Shortage]:
        """Return every resource of which the node has too little free for the pod's spec."""
        with self._guard:
            return shortages(pod, self._pods.node, self._pods.node_info, self.release)

    def conditions(self, uid: str) -> tuple[Condition, ...]:
        with self._guard.lock:
            return self._conditions.of(uid)

    def requested_by(self, uid: str) -> NodeUnits:
        """Return the requests that the node counts for this pod. They are empty unless it is active."""
        with self._guard.lock:
            return dict(self._pods.node_info.requested_by(uid))

    def used(self) -> NodeUnits:
        with self._guard.lock:
            return dict(self._pods.node_info.totals)

    def assignments(self, uid: str) -> dict[str, Assignments]:
        if self._managers is None:
            return {}
        with self._guard:
            return self._managers.assignments(uid)

    @property
    def shared_cpus(self) -> frozenset[int]:
        """The CPUs of the containers that have none of their own. It is empty unless the policy is static."""
        return self._managers.shared_cpus if self._managers else frozenset()

    def container_started(self, uid: str, name: str) -> None:
        if self._managers:
            with self._guard:
                self._managers.container_started(uid, name)

    def actuated(self, uid: str) -> PodRecord:
        return self._actuated.by_uid.get(uid, _NOTHING_ACTUATED)

    def set_actuated(self, uid: str, name: str, resources: Resources) -> None:
        with self._guard:
            old = self.actuated(uid)
            self._save_actuated(uid, replace(old, containers={**old.containers, name: resources}))

    def set_actuated_pod_level(self, uid: str, resources: Resources) -> None:
        with self._guard:
            self._save_actuated(uid, replace(self.actuated(uid), pod_level=resources))

    def resume_actuated(self, uid: str, record: PodRecord) -> None:
        """Set the pod's actuated record, unless the store already had one."""
        with self._guard:
            self._actuated.by_uid.setdefault(uid, record)

    def _save_actuated(self, uid: str, record: PodRecord) -> None:
        if self._resizes and uid in self._pods.desired:
            self._actuated.by_uid[uid] = record
            self._pods.save(self._actuated)

    def report_progress(self, allocated: Pod, *, is_done: bool, error: str = "") -> None:
        """Update PodResizeInProgress from a sync. It is ignored if the allocation has changed since."""
        with self._guard:
            pods, uid = self._pods, allocated.metadata.uid
            if uid not in pods.desired or pods.allocated(allocated) is not allocated:
                return
            if is_done:
                if old := self._conditions.clear_in_progress(uid):
                    pods.announce(events.resize_completed(allocated, old.observed_generation, self.release))
                return
            new = self._conditions.set_in_progress(uid, allocated.metadata.generation, error)
            if new and error and self.release.has(Behaviour.RESIZE_PROGRESS_EVENTS):
                pods.announce(events.resize_error(allocated, new.observed_generation, error))

    # The names under which these methods were first released.
    dismissal = rejection
    footprint = requested_by
    pins = assignments
