"""Every transition of the two resize conditions, and the metrics that follow them."""

from collections.abc import Callable

import msgspec

from kubeallot.api.meta import Condition, format_time, parse_time
from kubeallot.api.pod import DEFERRED, RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.kubelet import metrics
from kubeallot.kubelet.metrics import Labels, Metrics

ERROR = "Error"

# A time, and a serial number that orders what happened within one reading of the clock.
Moment = tuple[float, int]


class _Pending(msgspec.Struct, frozen=True):
    condition: Condition
    since: Moment
    # The gauge series that counts it. As upstream, it is not moved when only the reason changes.
    series: Labels


class ResizeConditions:
    def __init__(self, release: Release, now: Callable[[], float], sink: Metrics) -> None:
        self._release = release
        self._now = now
        self._metrics = sink
        self._serial = 0
        self._pending: dict[str, _Pending] = {}
        self._in_progress: dict[str, Condition] = {}

    def of(self, uid: str) -> tuple[Condition, ...]:
        pending, in_progress = self._pending.get(uid), self._in_progress.get(uid)
        if pending and in_progress:
            return pending.condition, in_progress
        return (pending.condition,) if pending else (in_progress,) if in_progress else ()

    def pending_since(self, uid: str) -> Moment | None:
        return self._pending[uid].since if uid in self._pending else None

    def is_deferred(self, uid: str) -> bool:
        return uid in self._pending and self._pending[uid].condition.reason == DEFERRED

    def is_judged(self, pod: Pod) -> bool:
        """Return whether the pod's PodResizePending condition was set for its current generation."""
        pending = self._pending.get(pod.uid)
        return pending is not None and not 0 < pending.condition.observed_generation < pod.metadata.generation

    def is_queued(self, pod: Pod, *, differs: bool) -> bool:
        """Return whether a running kubelet would have this pod in its queue of pending resizes.

        `differs` says whether the pod's desired and allocated resources differ.
        """
        if self.is_judged(pod):
            return differs and self.is_deferred(pod.uid)
        return differs or pod.uid in self._pending

    def set_pending(self, pod: Pod, reason: str, message: str) -> bool:
        """Set PodResizePending, and return whether it is new or has a new reason or generation."""
        old = self._pending.get(pod.uid)
        generation = self._tracked(pod.metadata.generation)
        # Keeping the time keeps a Deferred pod's place in the queue when its target changes.
        since = old.since if old and old.condition.reason == reason else (self._now(), self._next_serial())
        self._put_pending(pod, reason, message, generation, since)
        return old is None or (old.condition.reason, old.condition.observed_generation) != (
            reason,
            generation,
        )

    def _put_pending(self, pod: Pod, reason: str, message: str, generation: int, since: Moment) -> None:
        if old := self._pending.get(pod.uid):
            series = old.series
        else:
            series = (*self._bucket(pod), ("reason", reason.lower()))
            self._metrics.add(metrics.PENDING, series)
        condition = Condition(RESIZE_PENDING, "True", reason, message, generation, format_time(int(since[0])))
        self._pending[pod.uid] = _Pending(condition, since, series)

    def clear_pending(self, pod: Pod, resolution: str) -> bool:
        """Clear PodResizePending, and return whether it was set.

        `resolution` is the metric's label: accepted, reverted or terminated.
        """
        old = self._pending.pop(pod.metadata.uid, None)
        if old is None:
            return False
        self._metrics.add(metrics.PENDING, old.series, -1)
        if old.condition.reason == DEFERRED and self._release.has(Behaviour.DEFERRED_DURATION_METRICS):
            labels = (*self._bucket(pod), ("resolution", resolution))
            self._metrics.observe(metrics.DEFERRED_DURATION, labels, self._now() - old.since[0])
        return True

    def set_in_progress(self, uid: str, generation: int, error: str = "") -> Condition | None:
        """Set PodResizeInProgress, and return it if it changed.

        An existing condition keeps its generation, and keeps its error unless a new one is given.
        """
        old = self._in_progress.get(uid)
        if old and error in ("", old.message):
            return None
        if not old:
            self._metrics.add(metrics.IN_PROGRESS)
        reason = ERROR if error else ""
        since = old.last_transition_time if old and old.reason == reason else format_time(int(self._now()))
        generation = old.observed_generation if old else self._tracked(generation)
        new = self._in_progress[uid] = Condition(RESIZE_IN_PROGRESS, "True", reason, error, generation, since)
        return new

    def clear_in_progress(self, uid: str) -> Condition | None:
        old = self._in_progress.pop(uid, None)
        if old:
            self._metrics.add(metrics.IN_PROGRESS, (), -1)
        return old

    def restore(self, pod: Pod, *, keep_time: bool) -> None:
        """Take the conditions from the pod's status.

        A restarted kubelet does not keep their time, so its pending resizes lose their order.
        """
        for found in pod.status.conditions:
            if found.type == RESIZE_PENDING:
                time = parse_time(found.last_transition_time) if keep_time else self._now()
                since = time, self._next_serial()
                self._put_pending(pod, found.reason, found.message, found.observed_generation, since)
            elif found.type == RESIZE_IN_PROGRESS:
                self.set_in_progress(pod.uid, found.observed_generation, found.message)

    def _next_serial(self) -> int:
        self._serial += 1
        return self._serial

    def _tracked(self, generation: int) -> int:
        return generation if self._release.enabled(Gate.OBSERVED_GENERATION) else 0

    def _bucket(self, pod: Pod) -> Labels:
        if self._release.has(Behaviour.DEFERRED_DURATION_METRICS):
            return (("priority_bucket", metrics.priority_bucket(pod)),)
        return ()
