"""What the kubelet's event client lets through to the API server: it folds, combines and throttles."""

import msgspec

from kubeallot.kubelet.events import NORMAL, Event

COMBINED = "(combined from similar events): "
BURST = 25
_REFILL_SECONDS = 300
_SIMILAR_BEFORE_COMBINING = 10
_SIMILAR_SECONDS = 600
# A container's start records three events: Pulled, Created and Started.
_EVENTS_OF_A_START = 3


class _Similar(msgspec.Struct):
    """Recent messages of one pod and reason, the least recent first."""

    messages: list[str]
    last_seen: float


class EventClient:
    """Models client-go's event correlator. Its state is lost when the kubelet restarts."""

    def __init__(self) -> None:
        # By pod UID and event type: what is left of the burst, and when that was so.
        self._allowances: dict[tuple[str, str], tuple[float, float]] = {}
        self._similar: dict[tuple[str, str], _Similar] = {}
        self._sent: set[tuple[str, str, str]] = set()
        self.dropped: list[Event] = []

    def containers_started(self, uid: str, count: int, now: float) -> None:
        for _ in range(count * _EVENTS_OF_A_START):
            self._spend(uid, NORMAL, now)

    def send(self, event: Event, now: float) -> str | None:
        """The message of the new Event object, or None if this only raises a count or is dropped."""
        message = event.message
        is_combined = self._is_one_of_many(event, message, now)
        if not self._spend(event.pod.uid, event.type, now):
            self.dropped.append(event)
            return None
        key = event.pod.uid, event.reason, COMBINED if is_combined else message
        if key in self._sent:
            return None
        self._sent.add(key)
        return COMBINED + message if is_combined else message

    def _is_one_of_many(self, event: Event, message: str, now: float) -> bool:
        key = event.pod.uid, event.reason
        similar = self._similar.get(key)
        if similar is None or now - similar.last_seen > _SIMILAR_SECONDS:
            similar = self._similar[key] = _Similar([], now)
        similar.messages = [*(each for each in similar.messages if each != message), message]
        similar.last_seen = now
        if len(similar.messages) < _SIMILAR_BEFORE_COMBINING:
            return False
        # Upstream forgets an arbitrary message here, and this forgets the oldest.
        del similar.messages[0]
        return True

    def _spend(self, uid: str, kind: str, now: float) -> bool:
        left, then = self._allowances.get((uid, kind), (BURST, now))
        left = min(BURST, left + (now - then) / _REFILL_SECONDS)
        self._allowances[uid, kind] = (left - 1 if left >= 1 else left), now
        return left >= 1
