"""One model of a whole cluster, on which every question tries its changes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from msgspec.structs import replace

from kubeallot.api.codec import from_plain
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError, Refusal, not_found
from kubeallot.api.node import CORDON_TAINT, Node
from kubeallot.api.pod import Pod
from kubeallot.api.workload import Workload
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.components import Components
from kubeallot.simulation.decoding import decoded
from kubeallot.simulation.resizes import Patch, Sizes, Verdict

_Object = Mapping[str, Any] | Pod | Node | Workload | Document


class ClusterState(Components):
    """A cluster that can be changed: its API server, its scheduler, and a kubelet for each node.

    `put` and `remove` state facts, as a watch reports them: nothing is validated, and no component reacts.
    The other verbs are requests, which the components answer as the real ones would. A pod is named by a
    `Pod`, or by `namespace/name`.
    """

    def __init__(self, cluster: Cluster | ClusterState) -> None:
        super().__init__(cluster_of(cluster))

    def fork(self) -> Self:
        """Return a copy. It costs what has changed so far, and neither ever affects the other."""
        return self._fork()

    def get(self, pod: Pod | str) -> Pod | None:
        """Return the pod as the API server holds it now, or None if there is no such pod."""
        if not isinstance(pod, Pod | str):
            raise InputError(f"expected a Pod or namespace/name, found {pod!r:.60}")
        key = pod.full_name if isinstance(pod, Pod) else pod if "/" in pod else f"default/{pod}"
        stored: Pod | None = self.objects.pods.get(key)
        return stored

    def put(self, item: _Object) -> None:
        """Add an object, or replace the one of the same name."""
        for each in list(decoded(item)):
            if isinstance(each, Pod):
                self._before_forcing(each.full_name, each.spec.node_name)
                self._objects.put_pod(each)
            elif isinstance(each, Node):
                self.kubelets.discard(each.name)
                self._objects.put_node(each)
            elif isinstance(each, Workload):
                self._objects.store.workloads[each.key] = each
            else:
                self._before_changing(each)
                self._objects.put_document(each)
            self._objects.note_stated_change()

    def remove(self, item: _Object) -> None:
        """Remove the object of this kind and name, if there is one. A node's pods stay until they go too."""
        for each in list(decoded(item)):
            if isinstance(each, Pod):
                self._before_forcing(each.full_name, "")
                self._objects.remove_pod(each.full_name)
            elif isinstance(each, Node):
                self.kubelets.discard(each.name)
                self._objects.remove_node(each.name)
            elif isinstance(each, Workload):
                self._objects.store.workloads.pop(each.key, None)
            else:
                self._before_changing(each)
                self._objects.remove_document(each.kind, each.name, each.namespace)
            self._objects.note_stated_change()

    def _before_forcing(self, full_name: str, node: str) -> None:
        """A kubelet whose pods are changed behind its back is restored again when it is next needed."""
        self.kubelets.discard(node)
        if old := self._objects.pods.get(full_name):
            self.kubelets.discard(old.spec.node_name)
            self.kubelets.as_charged.pop(old.uid, None)

    def _before_changing(self, document: Document) -> None:
        if document.kind == "NodeResourceTopology":
            self.kubelets.discard(document.name)

    def create(self, pod: Pod | Mapping[str, Any]) -> Pod | Refusal:
        """Send a new pod to the API server, and return it as stored.

        A pod that names its node goes straight to that kubelet. Any other waits for `settle`.
        """
        if not isinstance(pod, Pod | Mapping):
            raise InputError(f"expected a pod as a dict or a Pod, found {pod!r:.60}")
        stored = self.objects.admit_pod(pod if isinstance(pod, Pod) else dict(pod))
        if isinstance(stored, Refusal):
            return stored
        if self.has_kubelet(stored.spec.node_name):
            from kubeallot.simulation.placement import bind

            bind(self, stored, stored.spec.node_name)
        else:
            self._objects.put_pod(stored)
        return self._stored(stored)

    def resize(self, pod: Pod | str, patch: object) -> Verdict:
        """Send a patch to `pods/resize`: a dict is a strategic merge patch, and a list a JSON patch.

        It returns how the resize stands once the kubelet has done what it can.
        """
        stored = self._stored(pod)
        self.resizes.send(stored, patch if isinstance(patch, Sizes | Patch) else Patch(patch))
        return self.resizes.outcome(stored).verdict

    def delete(self, pod: Pod | str) -> None:
        """Delete a pod, and wait until it is gone. That frees its node, its devices and its quota."""
        self.delete_stored(self._stored(pod))

    def evict(self, pod: Pod | str) -> Refusal | None:
        """Ask the eviction API to delete a pod. It refuses where a disruption budget does not allow that."""
        return self.evict_stored(self._stored(pod))

    def cordon(self, node: str, unschedulable: bool = True) -> None:
        """Mark a node unschedulable, which also taints it. With False, uncordon it."""
        old = self._objects.node(from_plain(node, str))
        taints = tuple(each for each in old.spec.taints if each.key != CORDON_TAINT.key)
        taints += (CORDON_TAINT,) if unschedulable else ()
        if not unschedulable:
            self.controllers.note_freed_capacity()
        # The kubelet checks neither when it admits a pod, so it need not be restored again.
        self._objects.put_node(
            replace(old, spec=replace(old.spec, unschedulable=unschedulable, taints=taints))
        )

    def settle(self) -> None:
        """Let the control plane catch up, until nothing changes any more.

        Controllers replace the pods that were deleted, evicted or preempted. The scheduler takes every pod
        that has no node, and quotas and disruption budgets are counted again.
        """
        from kubeallot.simulation.budgets import store_statuses
        from kubeallot.simulation.control_loop import run_controllers

        self.controllers.note_freed_capacity()
        run_controllers(self)
        store_statuses(self)

    def _stored(self, pod: Pod | str) -> Pod:
        stored = self.get(pod)
        if stored is None:
            raise not_found("pod", pod.full_name if isinstance(pod, Pod) else pod, self._objects.pods)
        return stored


def cluster_of(given: object) -> Cluster:
    """Questions take a Cluster, or a state, which they see as a snapshot of it."""
    if isinstance(given, ClusterState):
        return given.as_cluster()
    if not isinstance(given, Cluster):
        raise InputError(
            f"expected a Cluster or a ClusterState, found {given!r:.60}", hint="use kubeallot.load"
        )
    return given
