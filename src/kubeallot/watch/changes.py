"""The recent changes that could alter a kubelet's or the scheduler's answer."""

from collections import deque
from collections.abc import Iterator

import msgspec

from kubeallot.api.documents import Document
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.workload import Workload
from kubeallot.simulation.decoding import Typed

# A component may not yet have seen a change that we saw up to this long ago.
COMPONENT_LAG_SECONDS = 2.0
# A change that a component has seen reaches us through another watch within this time.
WATCH_LAG_SECONDS = 1.0

_KEPT_SECONDS = 2 * (COMPONENT_LAG_SECONDS + WATCH_LAG_SECONDS)
# These bear only on what the API server accepts, which is never predicted here.
_IGNORED_KINDS = ("Event", "ResourceQuota", "LimitRange")


class ObjectChange(msgspec.Struct, frozen=True, gc=False):
    # Counts every event of every watch, in the order in which they arrived.
    number: int
    time: float
    # None for an object that is new, or that is gone.
    old: Typed | None
    new: Typed | None
    # The node that the pod is bound or nominated to, or the Node's own name. It is empty for other kinds.
    node: str

    @property
    def item(self) -> Typed:
        item = self.new or self.old
        assert item is not None
        return item

    @property
    def is_binding(self) -> bool:
        old, new = self.old, self.new
        return (
            isinstance(old, Pod)
            and isinstance(new, Pod)
            and bool(new.spec.node_name) > bool(old.spec.node_name)
        )


class RecentChanges:
    """Pods are kept apart, since one watch brings them in order and they are most of the changes."""

    def __init__(self) -> None:
        # The number of the latest event, whether or not it was relevant.
        self.latest_number = 0
        self._of_pods: deque[ObjectChange] = deque()
        self._of_others: deque[ObjectChange] = deque()

    def note(self, old: Typed | None, new: Typed | None, now: float) -> ObjectChange | None:
        """Count an event, and keep and return it if it is relevant."""
        self.latest_number += 1
        if change := _relevant_change(self.latest_number, now, old, new):
            (self._of_pods if isinstance(change.item, Pod) else self._of_others).append(change)
        return change

    def forget_old(self, now: float) -> None:
        for changes in (self._of_pods, self._of_others):
            while changes and changes[0].time < now - _KEPT_SECONDS:
                changes.popleft()

    def of_pods(self, since: float, after_number: int = 0) -> Iterator[ObjectChange]:
        """Yield the newest first."""
        for each in reversed(self._of_pods):
            if each.time < since or each.number <= after_number:
                return
            yield each

    def of_others(self, since: float) -> Iterator[ObjectChange]:
        """Yield the newest first."""
        for each in reversed(self._of_others):
            if each.time < since:
                return
            yield each


def _relevant_change(number: int, time: float, old: Typed | None, new: Typed | None) -> ObjectChange | None:
    """Return None for what no decision reads, such as a heartbeat or a container that became Ready."""
    item = new or old
    if isinstance(item, Pod):
        assert isinstance(old, Pod | None) and isinstance(new, Pod | None)
        node = _place(new) or _place(old)
        is_relevant = bool(node) and _of_pod(old) != _of_pod(new)
    elif isinstance(item, Node):
        assert isinstance(old, Node | None) and isinstance(new, Node | None)
        node, is_relevant = item.name, _of_node(old) != _of_node(new)
    elif isinstance(item, Workload):
        # The scheduler reads only a workload's selector, which hardly ever changes.
        node, is_relevant = "", old is None or new is None
    else:
        node, is_relevant = "", isinstance(item, Document) and item.kind not in _IGNORED_KINDS
    return ObjectChange(number, time, old, new, node) if is_relevant else None


def _place(pod: Pod | None) -> str:
    if pod is None or pod.has_ended:
        return ""
    return pod.spec.node_name or pod.status.nominated_node_name


def _of_pod(pod: Pod | None) -> object:
    """Sizes in the status count only where they differ from the spec's, so a pod's start is no change."""
    if pod is None or pod.has_ended:
        return None
    metadata, status = pod.metadata, pod.status
    sizes = None
    if metadata.generation > 1 and (status.is_resizing or status.observed_generation < metadata.generation):
        shown = [(each.allocated_resources, each.resources) for each in status.all_container_statuses]
        sizes = shown, status.allocated_resources, status.resources
    return metadata.labels, bool(metadata.deletion_timestamp), pod.spec, status.nominated_node_name, sizes


def _of_node(node: Node | None) -> object:
    if node is None:
        return None
    conditions = [(each.type, each.status) for each in node.status.conditions]
    return node.metadata.labels, node.spec, msgspec.structs.replace(node.status, conditions=()), conditions
