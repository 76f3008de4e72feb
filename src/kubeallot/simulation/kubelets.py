"""The simulated kubelets of one cluster state, and the statuses that they send to its API server."""

from collections.abc import Mapping

from msgspec.structs import replace

from kubeallot.api.forkable import ForkableDict
from kubeallot.api.meta import Condition
from kubeallot.api.pod import RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod, PodStatus
from kubeallot.kubelet.runtime import WHOLE_POD
from kubeallot.simulation.objects import ClusterObjects
from kubeallot.simulation.restored_node import RestoredNode

# Bytes by pod UID, then container name.
MemoryUsage = Mapping[str, Mapping[str, int]]

_READY = Condition("Ready", "True")


class Kubelets:
    """A node is restored when it is first asked for. Forks share it until one of them changes it."""

    def __init__(self, objects: ClusterObjects, usage: MemoryUsage) -> None:
        """`usage` stands above what the snapshot knows."""
        self.usage = usage
        self._objects = objects
        self._nodes: ForkableDict[str, RestoredNode] = ForkableDict()
        # The nodes that no other state shares.
        self._own: dict[str, RestoredNode] = {}
        # The nodes that may have pod changes which `objects` lacks.
        self._unpublished: dict[str, RestoredNode] = {}
        # The nodes that may differ from what restoring them from `objects` would give.
        self._changed: ForkableDict[str, None] = ForkableDict()
        self._copied: set[str] = set()
        # By UID, each changed pod as its quotas last counted it.
        self.as_charged: dict[str, Pod] = {}

    def fork(self, objects: ClusterObjects) -> "Kubelets":
        """Publish before `objects` is forked."""
        twin = Kubelets(objects, self.usage)
        twin._nodes, twin._changed = self._nodes.fork(), self._changed.fork()
        twin.as_charged = self.as_charged.copy()
        self._own = {}
        return twin

    def read(self, name: str) -> RestoredNode:
        """Return a node that must not be changed, nor kept while the state changes."""
        node: RestoredNode | None = self._own.get(name) or self._nodes.get(name)
        if node is None:
            node = self._own[name] = self._nodes[name] = self._restore(name)
        return node

    def copy_of(self, name: str) -> RestoredNode:
        """Return a node that is the caller's to change. The state does not see those changes.

        A survey asks each node once, so a node is kept for further copies only from the second time on.
        """
        if name in self._nodes or name in self._copied:
            return self.read(name).fork()
        self._copied.add(name)
        return self._restore(name)

    def _restore(self, name: str) -> RestoredNode:
        node = self._objects.restore(name)
        for uid in self.usage.keys() & node.pods.keys() if self.usage else ():
            known = node.runtime.injected_faults(uid).memory_usage
            known.pop(WHOLE_POD, None)
            known.update(self.usage[uid])
        return node

    def write(self, name: str) -> RestoredNode:
        """Return a node for one change. Ask again for the next."""
        if name in self._unpublished:
            return self._unpublished[name]
        node = self.read(name)
        if name not in self._own:
            node = self._own[name] = self._nodes[name] = node.fork()
        self._unpublished[name], self._changed[name] = node, None
        return node

    def publish(self) -> None:
        """Store the pods that the kubelets have changed. Resizes leave this until somebody needs it."""
        while self._unpublished:
            name, node = self._unpublished.popitem()
            stored = {pod.metadata.uid: pod for pod in self._objects.pods_on(name)}
            for uid in node.changed:
                old, new = stored.get(uid), node.pods.get(uid)
                if old is None or new is None:
                    continue
                self.as_charged.setdefault(uid, old)
                self._objects.put_pod(_with_other_status_of(old, new))
                if new.has_ended and not old.has_ended:
                    self._objects.release_claims(new)
            node.changed.clear()

    def discard(self, name: str) -> None:
        """Forget a node, so that it is restored anew. What was simulated on it is stored first."""
        if name in self._changed:
            self.publish()
            del self._changed[name]
            if (files := self._nodes[name].files_now()).states:
                self._objects.node_files[name] = files
        self._own.pop(name, None)
        self._nodes.pop(name, None)

    def discard_unless_changed(self, name: str) -> None:
        """Free the memory of a node that was only read."""
        if name not in self._changed:
            self.discard(name)

    def discard_changed(self) -> None:
        for name in list(self._changed):
            self.discard(name)


def _with_other_status_of(old: Pod, new: Pod) -> Pod:
    """Keep the parts of a status that the simulated kubelet does not write. A pod that starts is Ready."""
    before, status = old.status, new.status
    if status is before:
        return new
    status = replace(
        status,
        conditions=_merged_conditions(before, status),
        start_time=before.start_time,
        resource_claim_statuses=before.resource_claim_statuses,
        extended_resource_claim_status=before.extended_resource_claim_status,
    )
    return Pod(new.metadata, new.spec, status)


def _merged_conditions(before: PodStatus, status: PodStatus) -> tuple[Condition, ...]:
    has_new_phase = status.phase != (before.phase or "Running")
    if not (has_new_phase or before.is_resizing or status.is_resizing):
        return before.conditions
    own = [each for each in status.conditions if each.type in (RESIZE_PENDING, RESIZE_IN_PROGRESS)]
    others = [each for each in before.conditions if each.type not in (RESIZE_PENDING, RESIZE_IN_PROGRESS)]
    if has_new_phase:
        others = [each for each in others if each.type != _READY.type]
        others += [_READY] if status.phase == "Running" else []
    return (*own, *others)
