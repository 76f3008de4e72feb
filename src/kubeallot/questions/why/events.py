"""The Events of a snapshot that report trouble, found by the object that they are about."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from kubeallot.api.documents import Document
from kubeallot.api.meta import Metadata
from kubeallot.questions.why.results import RecordedEvent

# These have the type Normal.
_TROUBLE = ("Preempted", "Preempting", "Evicted", "Rebooted", "ExternalProvisioning", "FailedBinding")
_MOST_QUOTED = 3


class _Entry(NamedTuple):
    uid: str
    event: RecordedEvent


class Events:
    """Events are only evidence, so a field of the wrong type counts as absent."""

    def __init__(self, documents: Iterable[Document]) -> None:
        # By kind, namespace and name. A node's namespace is empty.
        self._about: dict[tuple[str, str, str], list[_Entry]] = {}
        for document in documents:
            plain, subject = document.plain, _mapping(document.plain.get("involvedObject"))
            if plain.get("type") == "Warning" or plain.get("reason") in _TROUBLE:
                kind, name = _text(subject, "kind"), _text(subject, "name")
                namespace = "" if kind == "Node" else _text(subject, "namespace") or document.namespace
                # The kubelet puts a node's name where its UID belongs.
                entry = _Entry("" if kind == "Node" else _text(subject, "uid"), _event(plain, kind, name))
                self._about.setdefault((kind, namespace, name), []).append(entry)

    def about(self, kind: str, metadata: Metadata) -> list[RecordedEvent]:
        """Return the latest first, without those about an earlier object of the same name."""
        entries = self._about.get((kind, "" if kind == "Node" else metadata.namespace, metadata.name), ())
        own = [each.event for each in entries if not (each.uid and metadata.uid) or each.uid == metadata.uid]
        return sorted(own, key=lambda each: each.last_seen or "", reverse=True)

    def preempted_pods(self) -> Iterator[tuple[Metadata, RecordedEvent]]:
        """The scheduler deletes its victims, so an Event is soon all that is left of one."""
        for (kind, namespace, name), entries in self._about.items():
            for uid, event in entries if kind == "Pod" else ():
                if event.reason == "Preempted":
                    yield Metadata(name=name, namespace=namespace, uid=uid), event


def latest_of_each_reason(events: Iterable[RecordedEvent]) -> list[RecordedEvent]:
    """Take the events as `Events.about` sorts them, and keep the few that are worth quoting."""
    latest: dict[tuple[str, str], RecordedEvent] = {}
    for event in events:
        latest.setdefault((event.about, event.reason), event)
    return list(latest.values())[:_MOST_QUOTED]


def _event(plain: dict[str, Any], kind: str, name: str) -> RecordedEvent:
    series = _mapping(plain.get("series"))
    count = series.get("count") or plain.get("count")
    seen = _text(series, "lastObservedTime") or _text(plain, "lastTimestamp") or _text(plain, "eventTime")
    return RecordedEvent(
        about=f"{kind}/{name}",
        reason=_text(plain, "reason"),
        message=_text(plain, "message"),
        count=count if isinstance(count, int) else 1,
        last_seen=seen or None,
    )


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(mapping: dict[str, Any], key: str) -> str:
    value = mapping.get(key)
    return value if isinstance(value, str) else ""
