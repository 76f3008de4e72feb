"""Decides, node by node, whether each of a pod's claims has or can get a volume there."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kubeallot.api.codec import to_json
from kubeallot.api.selectors import NodeSelector, Requirement
from kubeallot.api.storage import (
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from kubeallot.api.store import ObjectStore
from kubeallot.scheduler.framework import Figures
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.volumes import provisioning
from kubeallot.scheduler.volumes.claims import ClaimedVolume
from kubeallot.scheduler.volumes.migration import in_tree_disk, migrated_affinity
from kubeallot.scheduler.volumes.static import VolumeMatcher, bind, volumes_of_class
from kubeallot.scheduler.volumes.topology import (
    allows_node,
    describe_affinity,
    describe_requirements,
    expressions_of,
)

NODE_CONFLICT = "node(s) didn't match PersistentVolume's node affinity"
BIND_CONFLICT = "node(s) didn't find available persistent volumes to bind"
NOT_ENOUGH_SPACE = "node(s) did not have enough free storage"
NO_SUCH_VOLUME = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
# The order in which the scheduler gives them.
_REASONS = (NODE_CONFLICT, BIND_CONFLICT, NOT_ENOUGH_SPACE, NO_SUCH_VOLUME)


class BoundClaim:
    def __init__(self, claim: PersistentVolumeClaim, volume: PersistentVolume | None, is_new: bool) -> None:
        self.claim, self.volume, self.is_new = claim, volume, is_new
        disk = in_tree_disk(volume.spec) if volume else None
        self.plugin = disk[0] if disk else None
        self._migrated = migrated_affinity(volume, self.plugin) if volume and self.plugin else None

    def affinity(self, node: str, objects: ObjectStore) -> NodeSelector | None:
        if (
            self.plugin
            and (csi_node := objects.get(CSINode, node))
            and csi_node.has_migrated(self.plugin.name)
        ):
            return self._migrated
        return self.volume.spec.node_affinity.required if self.volume else None


class UnboundClaim:
    def __init__(
        self, claim: PersistentVolumeClaim, storage_class: StorageClass | None, objects: ObjectStore
    ) -> None:
        self.claim, self.storage_class = claim, storage_class
        self.matcher = VolumeMatcher(claim, objects)
        # The input cannot tell whether there is a volume for the claim, so one is taken to be there.
        self.is_assumed = storage_class is None or (
            not storage_class.can_provision
            and not objects.is_listed("PersistentVolume")
            and volumes_of_class(objects, claim.class_name).is_empty
        )
        self.tracks_capacity = bool(
            storage_class
            and storage_class.waits_for_consumer
            and provisioning.tracks_capacity(claim, storage_class, objects)
        )
        is_known = self.tracks_capacity and objects.is_listed("CSIStorageCapacity")
        self.capacity = provisioning.capacity_of_class(objects, claim.class_name) if is_known else None


@dataclass(slots=True)
class NodeVolumes:
    """What the claims would get on one node."""

    # Each reason to refuse the node, with the claim that gave rise to it.
    conflicts: dict[str, BoundClaim | UnboundClaim] = field(default_factory=dict)
    static: list[tuple[PersistentVolumeClaim, PersistentVolume]] = field(default_factory=list)
    provisioned: list[tuple[UnboundClaim, CSIStorageCapacity | None]] = field(default_factory=list)

    @property
    def reasons(self) -> list[str]:
        return [reason for reason in _REASONS if reason in self.conflicts]


class Binder:
    """It is made for one pod, and is valid until the store changes."""

    def __init__(self, claims: Sequence[ClaimedVolume], objects: ObjectStore) -> None:
        self._objects = objects
        self.bound: list[BoundClaim] = []
        # Claims that are bound once the pod has a node.
        self.waiting: list[UnboundClaim] = []
        # New claims that are bound at once, to a volume that the input does not show yet.
        self.immediate: list[UnboundClaim] = []
        # Claims that wait for the volume controller, and keep the pod from being scheduled until then.
        self.blocking: list[PersistentVolumeClaim] = []
        for each in claims:
            if each.claim:
                self._sort_in(each, each.claim)
        # The smallest claim chooses first. Those that are being provisioned already do not choose.
        self.waiting.sort(
            key=lambda each: -1 if each.claim.selected_node is not None else each.claim.size.nano
        )

    def _sort_in(self, found: ClaimedVolume, claim: PersistentVolumeClaim) -> None:
        storage_class, objects = found.storage_class, self._objects
        if claim.is_bound:
            self.bound.append(BoundClaim(claim, found.volume, found.is_new))
        elif claim.spec.volume_name:
            self.blocking.append(claim)
        elif found.class_is_unknown or (storage_class and storage_class.waits_for_consumer):
            self.waiting.append(UnboundClaim(claim, storage_class, objects))
        elif found.is_new and storage_class and storage_class.can_provision:
            self.immediate.append(UnboundClaim(claim, storage_class, objects))
        elif found.is_new and not objects.is_listed("PersistentVolume"):
            self.immediate.append(UnboundClaim(claim, None, objects))
        else:
            self.blocking.append(claim)

    def label_keys(self) -> frozenset[str] | None:
        """Return the node labels that decide what `on_node` finds, or None if more than labels does."""
        keys: set[str] = set()
        for bound in self.bound:
            if bound.plugin:
                return None
            keys.update(each.key for each in (expressions_of(bound.volume) if bound.volume else ()))
        for unbound in self.waiting + self.immediate:
            if unbound.claim.selected_node is not None:
                return None
            keys.update(unbound.matcher.label_keys, unbound.capacity.label_keys if unbound.capacity else ())
            for term in unbound.storage_class.allowed_topologies if unbound.storage_class else ():
                keys.update(each.key for each in term.match_label_expressions)
        return frozenset(keys)

    def locating_keys(self) -> set[str] | None:
        """Return node labels such that each volume or capacity on offer needs one value of one of them.

        The empty key stands for storage that needs none. The answer is None unless `demand` says all that
        matters about the claims.
        """
        if self.bound or self.immediate:
            return None
        keys: set[str] = set()
        for each in self.waiting:
            of_volumes = each.matcher.locating_keys
            if of_volumes is None or each.claim.selected_node is not None:
                return None
            keys.update(of_volumes, each.capacity.locating_keys if each.capacity else ())
        return keys

    def demand(self) -> bytes:
        """Return what the waiting claims ask for, which is the same for the replicas of a workload."""
        return to_json([(each.claim.class_name, each.claim.spec) for each in self.waiting])

    def on_node(self, node: NodeInfo) -> NodeVolumes:
        found = NodeVolumes()
        for bound in self.bound:
            if bound.volume is None and self._objects.is_listed("PersistentVolume"):
                found.conflicts[NO_SUCH_VOLUME] = bound
                break
            if not allows_node(bound.affinity(node.name, self._objects), node.labels):
                found.conflicts[NODE_CONFLICT] = bound
                break
        for unbound in self.immediate:
            # By the time that the scheduler looks, the class's topologies have become a volume's affinity.
            if unbound.storage_class and not unbound.storage_class.allows(node.labels):
                found.conflicts.setdefault(NODE_CONFLICT, unbound)
            found.provisioned.append((unbound, None))
        if self.waiting:
            self._find_volumes(node, found)
        return found

    def _find_volumes(self, node: NodeInfo, found: NodeVolumes) -> None:
        taken: list[str] = []
        for each in self.waiting:
            if each.claim.selected_node not in (None, node.name):
                found.conflicts[BIND_CONFLICT] = each
                return
        for each in self.waiting:
            if each.claim.selected_node is None and (volume := each.matcher.for_node(node.labels, taken)):
                taken.append(volume.name)
                found.static.append((each.claim, volume))
                continue
            storage_class, capacity = each.storage_class, None
            if storage_class and not each.is_assumed:
                if not (storage_class.can_provision and storage_class.allows(node.labels)):
                    found.conflicts[BIND_CONFLICT] = each
                    return
                # Each claim is compared with the capacity on its own: the scheduler adds nothing up.
                if each.capacity:
                    reached = each.capacity.reached_from(node.labels, self._objects)
                    if not (capacity := provisioning.first_sufficient(reached, each.claim.size)):
                        found.conflicts[NOT_ENOUGH_SPACE] = each
                        return
            found.provisioned.append((each, capacity))

    def reserve(self, node: NodeInfo) -> None:
        found, objects = self.on_node(node), self._objects
        # A pod may name one claim twice, and that claim still gets only one volume.
        done = set()
        new = [(each.claim, each.volume) for each in self.bound if each.is_new and each.volume]
        for claim, volume in new + found.static:
            if claim.name not in done:
                done.add(claim.name)
                bind(objects, claim, volume)
        for unbound, capacity in found.provisioned:
            claim = unbound.claim
            if claim.name not in done:
                done.add(claim.name)
                bind(objects, claim, provisioning.new_volume(claim, unbound.storage_class, node, objects))
                if capacity:
                    provisioning.consume(objects, capacity, claim.size)

    def figures(self, node: NodeInfo) -> Figures:
        found = self.on_node(node)
        if not found.conflicts:
            return {}
        reason = found.reasons[0]
        cause = found.conflicts[reason]
        claim = cause.claim
        figures: Figures = {"claim": claim.full_name}
        if isinstance(cause, BoundClaim):
            figures["volume"] = claim.spec.volume_name
            if affinity := cause.affinity(node.name, self._objects):
                figures["topology"] = describe_affinity(affinity)
            return figures
        figures |= {"storageClass": claim.class_name, "requestedBytes": claim.size.value}
        if reason == NOT_ENOUGH_SPACE and cause.capacity:
            sizes = (each.largest_volume for each in cause.capacity.reached_from(node.labels, self._objects))
            figures["availableBytes"] = max((size.value for size in sizes if size), default=0)
        elif claim.selected_node not in (None, node.name):
            figures["selectedNode"] = claim.selected_node or ""
        elif reserved := cause.matcher.reserved:
            figures["volume"] = reserved.name
            figures["topology"] = describe_affinity(reserved.spec.node_affinity.required)
        elif cause.storage_class and not cause.storage_class.allows(node.labels):
            figures["topology"] = " or ".join(
                describe_requirements(
                    Requirement(e.key, "In", e.values) for e in term.match_label_expressions
                )
                for term in cause.storage_class.allowed_topologies
            )
        return figures
