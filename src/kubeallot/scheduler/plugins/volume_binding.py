"""Keeps a pod on nodes where each of its claims has a volume, or can get one."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from kubeallot.api.pod import Pod
from kubeallot.api.release import Gate
from kubeallot.scheduler.framework import SKIP, Figures, Plugin, PluginStatus, unresolvable
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, K, NodeSet
from kubeallot.scheduler.profile import on_shape
from kubeallot.scheduler.volumes.claims import ClaimedVolume, find_claims, is_owned_by
from kubeallot.scheduler.volumes.simulated import input_version

if TYPE_CHECKING:
    from kubeallot.scheduler.volumes.binder import Binder

_UNBOUND = unresolvable("pod has unbound immediate PersistentVolumeClaims")
_DECIDING_KINDS = ("PersistentVolume", "StorageClass", "CSIDriver", "CSIStorageCapacity")


class VolumeBinding(Plugin):
    name = "VolumeBinding"
    _binder: "Binder | None" = None
    _assumed: Iterable[str] = ()

    def pre_filter(self) -> PluginStatus | None:
        if not self.pod.spec.volumes:
            return SKIP
        found = find_claims(self.pod, self.context.objects)
        self._rejected: Figures = {}
        for each in found.claims:
            if problem := _problem_with(each, self.pod):
                self._rejected = {"claim": f"{self.pod.namespace}/{each.name}"}
                return unresolvable(problem)
        self._assumed = found.assumptions
        if not found.claims:
            return SKIP
        # Most pods have no claims, and loading the binder slows a command's start.
        from kubeallot.scheduler.volumes.binder import Binder

        binder = Binder(found.claims, self.context.objects)
        if binder.blocking:
            claim = binder.blocking[0]
            self._rejected = {"claim": claim.full_name, "storageClass": claim.class_name}
            return _UNBOUND
        self._binder = binder
        return None

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        reasons = self._binder.on_node(info).reasons if self._binder else ()
        return unresolvable(*reasons) if reasons else None

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        return self._group(nodes, self.filter, "filter")

    def _group(self, nodes: NodeSet, value_of: Callable[[NodeInfo], K], question: str) -> Groups[K]:
        """Group the nodes by `value_of`, and visit as few of them as possible."""
        assert self._binder is not None
        cache = self.context.cache
        local_keys = self._binder.locating_keys()
        if local_keys and all(map(self._tells_nodes_apart, local_keys)):
            # Only a pod that lands on a node takes that node's storage, so the other nodes' answers stand.
            versions = [input_version(self.context.objects, kind) for kind in _DECIDING_KINDS]
            key = self.name, question, self._binder.demand(), self.context.profile.volume_binding, *versions
            return cache.remember(key, nodes, value_of)
        keys = self._binder.label_keys()
        if keys is None:
            return cache.group(nodes, value_of)
        # One node answers for all that agree on the labels that matter, such as those of one zone.
        alike = self._by_labels(*sorted(keys))
        if 2 * len(alike) > nodes.bit_count():
            return cache.group(nodes, value_of)
        groups: dict[K, NodeSet] = {}
        for group in alike.values():
            if group & nodes:
                value = value_of(cache.infos(group & -group)[0])
                groups[value] = groups.get(value, 0) | group
        return groups

    def _by_labels(self, *keys: str) -> Groups[tuple[str | None, ...]]:
        cache = self.context.cache
        return cache.remember_of_nodes((self.name, keys), lambda info: tuple(map(info.labels.get, keys)))

    def _tells_nodes_apart(self, key: str) -> bool:
        """Say whether no two nodes have the same value for a label. The empty key fits every node."""
        groups = self._by_labels(key)
        unlabelled = groups.get((None,), 0)
        labelled = self.context.cache.nodes & ~unlabelled
        return bool(key) and len(groups) - bool(unlabelled) == labelled.bit_count()

    def figures(self, info: NodeInfo) -> Figures:
        return self._binder.figures(info) if self._binder else self._rejected

    def score(self, feasible: NodeSet) -> Groups[int]:
        if (
            self._binder
            and self._binder.waiting
            and self.context.release.enabled(Gate.STORAGE_CAPACITY_SCORING)
        ):
            return self._group(feasible, self._score, "score")
        return {}

    def _score(self, info: NodeInfo) -> int:
        """Score how much of their storage the claims would use, and average that over the classes."""
        assert self._binder is not None
        found = self._binder.on_node(info)
        by_class: dict[str, tuple[int, int]] = {}
        for claim, volume in found.static:
            requested, capacity = by_class.get(volume.spec.storage_class_name, (0, 0))
            by_class[volume.spec.storage_class_name] = (
                requested + claim.size.value,
                capacity + volume.size.value,
            )
        # New volumes count only on a node where no claim gets an existing one.
        for unbound, reported in () if found.static else found.provisioned:
            if reported:
                claim = unbound.claim
                requested = by_class.get(claim.class_name, (0, 0))[0] + claim.size.value
                by_class[claim.class_name] = requested, reported.capacity.value if reported.capacity else 0
        shape = self.context.profile.volume_binding.shape
        scores = [
            on_shape(shape, min(100, 100 * requested // capacity) if capacity else 100)
            for requested, capacity in by_class.values()
        ]
        # A half rounds up.
        return (2 * sum(scores) + len(scores)) // (2 * len(scores)) if scores else 0

    def reserve(self, info: NodeInfo) -> None:
        if self._binder:
            self._binder.reserve(info)

    def assumptions(self) -> Iterable[str]:
        if self._binder is None:
            return dict.fromkeys(self._assumed)
        from kubeallot.scheduler.volumes.assumptions import binding_assumptions

        about_binding = binding_assumptions(self._binder, self.context.objects)
        return dict.fromkeys((*self._assumed, *about_binding))


def _problem_with(found: ClaimedVolume, pod: Pod) -> str | None:
    claim, name = found.claim, found.name
    if claim is None and found.is_ephemeral:
        return f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
    if claim is None:
        return f'persistentvolumeclaim "{name}" not found'
    if claim.status.phase == "Lost":
        volume = claim.spec.volume_name
        return f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{volume}"'
    if claim.metadata.deletion_timestamp:
        return f'persistentvolumeclaim "{name}" is being deleted'
    if found.is_ephemeral and not is_owned_by(claim, pod):
        return f"PVC {claim.full_name} was not created for pod {pod.full_name} (pod is not owner)"
    return None
