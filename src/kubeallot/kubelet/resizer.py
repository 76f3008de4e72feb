"""The pending resizes of a node, and the decision on each."""

from collections.abc import Callable

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import DEFERRED, INFEASIBLE, Pod
from kubeallot.api.release import Behaviour
from kubeallot.kubelet import events, metrics
from kubeallot.kubelet.allocation_state import AllocationState
from kubeallot.kubelet.conditions import ResizeConditions
from kubeallot.kubelet.feasibility import SILENT_CAUSES, Feasibility
from kubeallot.kubelet.metrics import Metrics
from kubeallot.kubelet.queue import FIRST_RETRY_SECONDS, RETRY_SECONDS, PendingResize, Trigger, in_retry_order


class Resizer:
    def __init__(
        self,
        state: AllocationState,
        feasibility: Feasibility,
        conditions: ResizeConditions,
        sink: Metrics,
        now: Callable[[], float],
    ) -> None:
        self.feasibility = feasibility
        # The UIDs of the pending resizes, without duplicates. As upstream, only `push` sorts them.
        self.queue: list[str] = []
        self.next_retry = now() + FIRST_RETRY_SECONDS
        self._state = state
        self._conditions = conditions
        self._metrics = sink
        self._now = now

    def push(self, *uids: str) -> None:
        before = len(self.queue)
        self.queue += [uid for uid in uids if uid not in self.queue]
        if len(self.queue) > max(before, 1):
            known = filter(None, map(self._state.desired.get, self.queue))
            self.queue = in_retry_order([self._pending_resize(pod) for pod in known])

    def _pending_resize(self, desired: Pod) -> PendingResize:
        since = self._conditions.pending_since(desired.uid)
        return PendingResize(desired, self._state.allocated(desired), since)

    def retry(self, trigger: Trigger) -> list[Pod]:
        """Try every pending resize once, and return the pods whose resize was accepted."""
        if not self._state.sources_ready:
            self.next_retry = self._now() + FIRST_RETRY_SECONDS
            return []
        self.next_retry = self._now() + RETRY_SECONDS
        accepted, still_waiting = [], []
        for desired in filter(None, map(self._state.desired.get, self.queue)):
            uid, allocated = desired.metadata.uid, self._state.allocated(desired)
            before = self._conditions.of(uid)
            if allocated is desired:
                self._conditions.clear_pending(desired, "reverted")
            elif objection := self.feasibility.objection(desired, allocated):
                self._mark_infeasible(desired, objection)
            elif refusal := self._state.judge(desired, is_resize=True):
                self._mark_pending(desired, DEFERRED, refusal)
                still_waiting.append(uid)
            elif self._state.record_resize(desired):
                self._accept(desired, trigger)
                accepted.append(desired)
                continue
            else:
                still_waiting.append(uid)
            if self._conditions.of(uid) != before:
                self._state.request_sync(uid)
        self.queue = still_waiting
        return accepted

    def _mark_infeasible(self, desired: Pod, objection: Refusal) -> None:
        cause, release = str(objection.figures["cause"]), self._state.release
        self._metrics.add(metrics.INFEASIBLE, (("reason_detail", cause),))
        silently = cause in SILENT_CAUSES and not release.has(Behaviour.EVENT_FOR_EVERY_INFEASIBLE_CAUSE)
        self._mark_pending(desired, INFEASIBLE, objection, silently=silently)

    def _mark_pending(self, desired: Pod, verdict: str, refusal: Refusal, *, silently: bool = False) -> None:
        release = self._state.release
        has_changed = self._conditions.set_pending(desired, verdict, refusal.message)
        if has_changed and not silently and release.has(Behaviour.RESIZE_PROGRESS_EVENTS):
            self._state.announce(events.resize_pending(desired, verdict, refusal, release))

    def _accept(self, desired: Pod, trigger: Trigger) -> None:
        uid = desired.metadata.uid
        if self._conditions.is_deferred(uid):
            self._metrics.add(metrics.DEFERRED_ACCEPTED, (("retry_trigger", trigger.value),))
        self._conditions.clear_pending(desired, "accepted")
        self._conditions.clear_in_progress(uid)
        self._conditions.set_in_progress(uid, desired.metadata.generation)
        if self._state.release.has(Behaviour.RESIZE_PROGRESS_EVENTS):
            self._state.announce(events.resize_started(desired))
        self._state.request_sync(uid)
