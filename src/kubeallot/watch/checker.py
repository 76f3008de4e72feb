"""Opens a check for each decision that the cluster is about to make, and counts how the checks end."""

from collections import Counter, deque
from collections.abc import Callable

from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.client.rest.failures import warn
from kubeallot.controllers.ownership import is_active
from kubeallot.kubelet.recovery import awaits_admission
from kubeallot.simulation.decoding import Typed
from kubeallot.watch.changes import (
    COMPONENT_LAG_SECONDS,
    WATCH_LAG_SECONDS,
    ObjectChange,
    RecentChanges,
)
from kubeallot.watch.kubelet_checks import AdmissionCheck, KubeletCheck, ResizeCheck
from kubeallot.watch.outcomes import CheckKind, Conclusion, Difference, Doubt, PredictionOutcome, outcome_of
from kubeallot.watch.reports import is_resized, reported_scheduling
from kubeallot.watch.scheduler_checks import Queued, SchedulingCheck, choice_shows_early
from kubeallot.watch.view import ClusterView

# A kubelet that says nothing for this long has given no outcome.
PATIENCE_SECONDS = 300.0

Check = KubeletCheck | SchedulingCheck


class Checker:
    """The view calls `before_change` for every event. Call `conclude_next` several times a second."""

    def __init__(
        self,
        view: ClusterView,
        clock: Callable[[], float],
        on_difference: Callable[[CheckKind, Check, Difference], None],
    ) -> None:
        self.outcomes: Counter[tuple[CheckKind, PredictionOutcome]] = Counter()
        self.doubts: Counter[tuple[CheckKind, Doubt]] = Counter()
        self._view = view
        self._clock = clock
        self._on_difference = on_difference
        self._recent = RecentChanges()
        self._missed_changes_at = float("-inf")
        # By UID, the pods that have no node yet.
        self._queued: dict[str, Queued] = {}
        # By the pod's UID, oldest first, the checks that wait for a kubelet's report.
        self._waiting: dict[str, KubeletCheck] = {}
        # The checks that have their report and wait for the other watches to catch up, with when they have.
        self._reported: deque[tuple[float, Check]] = deque()
        # By node, the kubelet checks of both stages.
        self._by_node: dict[str, dict[KubeletCheck, None]] = {}

    @property
    def open_checks(self) -> int:
        return len(self._waiting) + len(self._reported)

    def missed_changes(self) -> None:
        """Every check that is open now ends as unknown."""
        self._missed_changes_at = self._clock()

    def before_change(self, old: Typed | None, new: Typed | None, *, is_watched: bool) -> None:
        now = self._clock()
        if is_watched and (change := self._recent.note(old, new, now)):
            for check in self._by_node.get(change.node, ()):
                check.note(change)
        if isinstance(new, Pod) or (new is None and isinstance(old, Pod)):
            assert isinstance(old, Pod | None)
            self._follow_scheduling(old, new, now, is_watched)
            self._follow_kubelet(old, new, now, is_watched)

    def conclude_next(self) -> bool:
        """Conclude one check that is due, and say whether there was one."""
        now = self._clock()
        oldest = next(iter(self._waiting.values()), None)
        if oldest and now - oldest.opened_at > PATIENCE_SECONDS:
            self._conclude(self._waiting.pop(oldest.pod.uid))
        elif self._reported and self._reported[0][0] <= now:
            self._conclude(self._reported.popleft()[1])
        else:
            # Only now, since a check that is overdue still needs the changes of its own time.
            self._recent.forget_old(now)
            return False
        return True

    def _follow_scheduling(self, old: Pod | None, new: Pod | None, now: float, is_watched: bool) -> None:
        queued = self._queued.pop(old.uid, None) if old else None
        if old and new and queued and is_watched and (reported := reported_scheduling(old, new)):
            check = SchedulingCheck(self._view, old, reported, queued, self._recent, now)
            self._reported.append((now + WATCH_LAG_SECONDS, check))
        if new and not new.spec.node_name:
            shows_early = (
                queued.choice_shows_early
                if queued
                else choice_shows_early(new, self._view.state.objects.store)
            )
            self._queued[new.uid] = Queued(self._recent.latest_number, shows_early)

    def _follow_kubelet(self, old: Pod | None, new: Pod | None, now: float, is_watched: bool) -> None:
        waiting = self._waiting.get(old.uid) if old else None
        is_resize = bool(old and new and old.spec.node_name and is_resized(old, new))
        if waiting:
            reported = waiting.report_in(new) if new and is_watched and not is_resize else None
            if reported:
                waiting.reported = reported
                self._reported.append((now + WATCH_LAG_SECONDS, self._waiting.pop(waiting.pod.uid)))
            elif new is None or is_resize or not _is_active(new):
                self._conclude(self._waiting.pop(waiting.pod.uid))
        if not (new and is_watched and new.spec.node_name and _is_active(new)):
            return
        if old and is_resize:
            resize = ResizeCheck(self._view, old, new, now, self._recent_changes_to(new.spec.node_name, now))
            resize.follows_unanswered |= waiting is not None
            self._open(resize)
        elif not (old and old.spec.node_name) and awaits_admission(new):
            self._open(AdmissionCheck(self._view, new, now, self._recent_changes_to(new.spec.node_name, now)))

    def _recent_changes_to(self, node: str, now: float) -> list[ObjectChange]:
        recent = self._recent.of_others(now - COMPONENT_LAG_SECONDS)
        return [each for each in recent if each.node == node and isinstance(each.item, Node)]

    def _open(self, check: KubeletCheck) -> None:
        self._waiting[check.pod.uid] = check
        self._by_node.setdefault(check.pod.spec.node_name, {})[check] = None

    def _conclude(self, check: Check) -> None:
        if isinstance(check, KubeletCheck):
            node = check.pod.spec.node_name
            del self._by_node[node][check]
            if not self._by_node[node]:
                del self._by_node[node]
        conclusion = self._conclusion_of(check)
        self.outcomes[check.kind, outcome_of(conclusion)] += 1
        if isinstance(conclusion, Doubt):
            self.doubts[check.kind, conclusion] += 1
        elif conclusion:
            self._on_difference(check.kind, check, conclusion)

    def _conclusion_of(self, check: Check) -> Conclusion:
        if check.opened_at <= self._missed_changes_at:
            return Doubt.STALE
        try:
            return check.conclude()
        except Exception as fault:
            warn("checking a prediction", fault)
            return Doubt.UNREADABLE


def _is_active(pod: Pod) -> bool:
    """A mirror pod only shows what its kubelet has already decided."""
    return is_active(pod) and not pod.is_mirror
