"""Which pods a node holds and at what size: the state that the allocation manager's lock guards."""

from collections.abc import Container as Collection

from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.node import Node
from kubeallot.api.pod import RESIZABLE, Pod
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.checkpoint.states import AllocatedState
from kubeallot.checkpoint.store import Store, StoreError
from kubeallot.kubelet import events
from kubeallot.kubelet.admission import AdmitHandler, Candidate
from kubeallot.kubelet.guard import Guard
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.node_info import KubeletNodeInfo, status_agrees
from kubeallot.kubelet.pods_at_rest import NodePods
from kubeallot.kubelet.preemption import PREEMPTED
from kubeallot.kubelet.records import Records, overlay, record_of
from kubeallot.kubelet.recovery import allocated_record, awaits_admission, is_ahead_of_kubelet


class _EveryPod:
    def __contains__(self, uid: object) -> bool:
        return True


class _ActivePodsAndCandidate:
    def __init__(self, node_info: KubeletNodeInfo, uid: str) -> None:
        self._node_info = node_info
        self._uid = uid

    def __contains__(self, uid: object) -> bool:
        return uid == self._uid or uid in self._node_info


class AllocationState:
    def __init__(self, node: Node, release: Release, store: Store, hooks: Hooks, guard: Guard) -> None:
        self.node = node
        self.release = release
        self.sources_ready = True
        self.handlers: list[AdmitHandler] = []
        # Every known pod as the API server has it, ended ones too.
        self.desired: dict[str, Pod] = {}
        self.records = Records(AllocatedState, store)
        # The active pods, each at its allocated size. All of them are in `desired` too.
        self.node_info = KubeletNodeInfo(release)
        # Why a pod was rejected or preempted.
        self.rejections: dict[str, Refusal] = {}
        self._keeps_records = release.enabled(Gate.IN_PLACE_RESIZE)
        self._records_pod_level = release.enabled(Gate.RESIZE_POD_LEVEL)
        self._counts_unadmitted = not release.has(Behaviour.UNADMITTED_PODS_DO_NOT_COUNT)
        self._hooks = hooks
        self._guard = guard

    def allocated(self, desired: Pod) -> Pod:
        uid = desired.metadata.uid
        # `node_info` holds each active pod at its allocated size, so its own copy needs no comparison.
        if self.node_info.pod(uid) is desired:
            return desired
        return overlay(desired, self.records.by_uid.get(uid), records_pod_level=self._records_pod_level)

    def admit(self, desired: Pod) -> Refusal | None:
        """Admit a pod, at its recorded size if it has one. Mirror, ended and terminating pods skip this."""
        uid = desired.uid
        self.desired[uid] = desired
        if desired.is_mirror or desired.has_ended:
            return None
        allocated = self.allocated(desired)
        if desired.metadata.deletion_timestamp:
            if uid in self.records.by_uid or self._counts_unadmitted:
                self.node_info.put(allocated)
        elif refusal := self.judge(allocated, is_resize=False):
            self.reject(uid, refusal)
            return refusal
        else:
            self.rejections.pop(uid, None)
            self._record_admission(allocated)
        self.request_sync(uid)
        return None

    def recount(self, allocated: Pod) -> bool:
        """Count the pod anew after an update, and return whether its CPU or memory requests fell."""
        uid = allocated.metadata.uid
        if uid not in self.node_info or (uid in self.records.by_uid and self.node_info.refresh(allocated)):
            return False
        before, after = self.node_info.requested_by(uid), self.node_info.put(allocated)
        if allocated.has_ended:
            self.node_info.drop(uid)
        return before != after and any(after.get(name, 0) < before.get(name, 0) for name in RESIZABLE)

    def forget(self, uid: str) -> None:
        self.node_info.drop(uid)
        for kept in (self.desired, self.rejections, self.records.by_uid):
            kept.pop(uid, None)

    def resume_all(self, pods: NodePods) -> list[Pod] | None:
        """Count a whole node's pods at once, and return the active ones.

        This works only if every active pod is at rest, and this kubelet has no pod or record yet. Otherwise
        it does nothing and returns None, and the caller must `resume` each pod.
        """
        at_rest = pods.at_rest
        if at_rest is None or self.desired or self.records.by_uid or not self._keeps_records:
            return None
        for pod in pods:
            self.desired[pod.metadata.uid] = pod
        self.records.by_uid.update(at_rest.records(self.release))
        self.node_info.fill(at_rest.counted, at_rest.requests.totals)
        return at_rest.requests.pods.copy()

    def resume(self, desired: Pod) -> Pod:
        """Count a pod that was admitted earlier, and return it at its allocated size.

        If the pod has no record, one is worked out from its status.
        """
        records, uid = self.records.by_uid, desired.metadata.uid
        if self._keeps_records and uid not in records:
            if not self._counts_unadmitted and awaits_admission(desired):
                records[uid] = record_of(desired, self.release)
                return desired
            if not (desired.status.is_resizing or is_ahead_of_kubelet(desired)) and status_agrees(desired):
                # This is the usual case: no resize is under way, so the spec is the allocation.
                records[uid] = record_of(desired, self.release)
                self.node_info.put(desired, is_settled=True)
                return desired
            records[uid] = allocated_record(desired, self.release)
        elif self._keeps_records and desired.spec.resources and not records[uid].pod_level:
            # The checkpoint may be of an older release than the one asked about.
            records[uid] = replace(records[uid], pod_level=allocated_record(desired, self.release).pod_level)
        allocated = self.allocated(desired)
        self.node_info.put(allocated)
        return allocated

    def judge(self, pod: Pod, *, is_resize: bool) -> Refusal | None:
        """Ask the admit handlers, record their events, and stop the pods that they preempt."""
        refusal, candidate = self.ask_handlers(pod, is_resize=is_resize)
        for event in candidate.events:
            self.announce(event)
        for victim in candidate.victims:
            self.announce(events.warning(victim, PREEMPTED.reason, PREEMPTED.message))
            self.reject(victim.uid, PREEMPTED)
        return refusal

    def ask_handlers(self, pod: Pod, *, is_resize: bool) -> tuple[Refusal | None, Candidate]:
        active: Collection[str] = (
            _ActivePodsAndCandidate(self.node_info, pod.metadata.uid) if self.sources_ready else _EveryPod()
        )
        candidate = Candidate(pod, self.node, self.release, is_resize, self.node_info, active)
        for handler in self.handlers:
            if refusal := handler(candidate):
                return refusal, candidate
        return None, candidate

    def reject(self, uid: str, why: Refusal) -> None:
        self.node_info.drop(uid)
        self.rejections[uid] = why
        self.request_sync(uid)

    def _record_admission(self, allocated: Pod) -> None:
        """A failed write does not undo an admission: the next write catches up."""
        self.node_info.put(allocated)
        if self._keeps_records:
            self.records.by_uid[allocated.uid] = record_of(allocated, self.release)
            self.save(self.records)

    def record_resize(self, desired: Pod) -> bool:
        """Record the resize, unless the write fails. A size that a restart would forget is not actuated."""
        uid = desired.metadata.uid
        old = self.records.by_uid[uid]
        self.records.by_uid[uid] = record_of(desired, self.release)
        if not self.save(self.records):
            self.records.by_uid[uid] = old
            return False
        if uid in self.node_info:
            self.node_info.put(desired)
        return True

    def save(self, records: Records) -> bool:
        try:
            records.save()
        except StoreError as fault:
            self._guard.afterwards(self._hooks.report_fault, fault)
            return False
        return True

    def announce(self, event: events.Event) -> None:
        self._guard.afterwards(self._hooks.record_event, event)

    def request_sync(self, uid: str) -> None:
        self._guard.afterwards(self._hooks.request_sync, uid)
