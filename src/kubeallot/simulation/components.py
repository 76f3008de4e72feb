"""The parts of a cluster state, as the questions of this package read them. None of this is public."""

from __future__ import annotations

from typing import Self

from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import Pod
from kubeallot.apiserver.rules import PodRules
from kubeallot.checkpoint.states import MemoryState
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.controller_queue import ControllerQueue
from kubeallot.simulation.kubelets import Kubelets
from kubeallot.simulation.objects import ClusterObjects
from kubeallot.simulation.resize_log import ResizeLog
from kubeallot.simulation.restored_node import RestoredNode


class Components:
    """The API server's objects, the scheduler's cache and the kubelets, wired to each other."""

    # A device scenario has only a control plane. Its pods are bound, and nothing admits or runs them.
    has_kubelets = True

    def __init__(self, cluster: Cluster) -> None:
        # Where the state started. It does not follow the state's changes.
        self.cluster = cluster
        self._objects = cluster.objects.fork()
        self.kubelets = Kubelets(self._objects, {})
        self.resizes = ResizeLog(self._objects, self.kubelets)
        self.controllers = ControllerQueue()

    def _fork(self) -> Self:
        twin = object.__new__(type(self))
        twin.cluster, twin._objects = self.cluster, self.objects.fork()
        twin.has_kubelets = self.has_kubelets
        twin.kubelets = self.kubelets.fork(twin._objects)
        twin.resizes = self.resizes.fork(twin._objects, twin.kubelets)
        twin.controllers = self.controllers.fork()
        return twin

    @property
    def objects(self) -> ClusterObjects:
        """What the API server holds now. Ask again after each change, since kubelets report late."""
        self.kubelets.publish()
        return self._objects

    def node(self, name: str) -> RestoredNode:
        """Return a node's kubelet for reading. Forks share it, so change it only through the state."""
        return self.kubelets.read(name)

    def has_kubelet(self, node: str) -> bool:
        return self.has_kubelets and node in self._objects.nodes

    def rules(self, node: str) -> PodRules:
        """Return the API server's rules for a pod on this node, or for a new pod if the name is empty."""
        return self._objects.rules_on(node)

    def delete_stored(self, stored: Pod) -> None:
        """Delete a pod, given as the API server holds it now."""
        if self.has_kubelet(stored.spec.node_name):
            self.kubelets.write(stored.spec.node_name).delete(stored.uid)
        objects = self.objects
        objects.charge(self.kubelets.as_charged.pop(stored.uid, stored), None)
        objects.release_claims(stored)
        objects.remove_pod(stored.full_name)
        if stored.namespace not in objects.disrupted:
            objects.disrupted |= {stored.namespace}
        self.controllers.note_deletion(stored)
        if (node := objects.nodes.get(stored.spec.node_name)) and not node.spec.unschedulable:
            self.controllers.note_freed_capacity()
        if any(volume.ephemeral for volume in stored.spec.volumes):
            from kubeallot.simulation.claims import delete_ephemeral_claims

            delete_ephemeral_claims(objects, stored)

    def evict_stored(self, stored: Pod) -> Refusal | None:
        # Most resizes evict nothing, and loading these slows a command's start.
        from kubeallot.apiserver.eviction import eviction_refusal
        from kubeallot.simulation.budgets import budgets_of

        refusal = eviction_refusal(stored, budgets_of(self, stored))
        if refusal is None:
            self.delete_stored(stored)
        return refusal

    def recount_quotas(self) -> None:
        """Do the quota controller's part: a shrink or a pod's end frees quota once the status shows it."""
        objects, charged = self.objects, self.kubelets.as_charged
        for old in charged.values():
            if (new := objects.pods.get(old.full_name)) and new.uid == old.uid:
                objects.charge(old, new)
        charged.clear()

    def reconfigure(self, node: str, config: KubeletConfig) -> None:
        """Give a node's kubelet another configuration. Its pods keep what they hold."""
        self.kubelets.discard(node)
        objects = self.objects
        files = objects.files(node)
        # A kubelet whose memory manager policy changes has to start without that checkpoint.
        is_same = config.memory_manager_policy == objects.setup(node).config.memory_manager_policy
        states = tuple(each for each in files.states if is_same or not isinstance(each, MemoryState))
        objects.node_files[node] = replace(files, config=config, states=states)

    def without_resize_of(self, pod: Pod) -> Self:
        """Return a new state in which every resize of this one was sent, except this pod's."""
        if not self.resizes.has_touched(pod):
            return self._fork()
        state = object.__new__(type(self))
        Components.__init__(state, self.cluster)
        state.kubelets.usage = self.kubelets.usage
        state.resizes.send_others_again(self.resizes, pod)
        return state

    def as_cluster(self) -> Cluster:
        """Return what a snapshot would show now. It shares the indexes that this state has built."""
        twin, origin = self._fork(), self.cluster
        twin.kubelets.discard_changed()
        twin.recount_quotas()
        objects = twin.objects
        if objects.disrupted:
            from kubeallot.simulation.budgets import store_statuses

            store_statuses(twin)
        cluster = Cluster(
            objects.as_snapshot(),
            version=origin.version,
            gates=origin.gates,
            scheduler_config=origin.scheduler_config,
        )
        cluster.objects = objects
        return cluster
