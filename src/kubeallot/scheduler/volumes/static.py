"""Finds an existing PersistentVolume for an unbound claim, and binds the two."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from kubeallot.api.storage import (
    BIND_COMPLETED_ANNOTATION,
    ClaimReference,
    PersistentVolume,
    PersistentVolumeClaim,
    StoragePhase,
)
from kubeallot.api.store import ObjectStore
from kubeallot.scheduler.volumes.simulated import NEW_VOLUME_PREFIX, store
from kubeallot.scheduler.volumes.topology import allows_node, expressions_of

_BOUND = StoragePhase("Bound")
_Label = tuple[str, str]
# Stands in for a label where a volume's affinity requires no particular one.
_ANY_NODE: _Label = ("", "")


class ClassVolumes:
    """The volumes of one class, indexed so that a node need only look at those that may reach it."""

    def __init__(self) -> None:
        # Free volumes, smallest first, under a label that a node must have to reach them.
        self.free: dict[_Label, list[PersistentVolume]] = defaultdict(list)
        self.label_keys: set[str] = set()
        self.is_empty = True
        # Whether a free volume is listed under more than one label.
        self.has_alternatives = False
        # Every node label that the affinity of a free volume reads.
        self.affinity_keys: set[str] = set()
        # Volumes with a claimRef, by the claim's namespace and name.
        self.claimed: dict[tuple[str, str], list[PersistentVolume]] = defaultdict(list)
        # The node labels to which one of the class's volumes is tied, as an example for new ones.
        self.topology_keys: tuple[str, ...] = ()

    def add(self, volume: PersistentVolume) -> None:
        # A volume that the simulation has provisioned is bound, and is no evidence about its class.
        if volume.name.startswith(NEW_VOLUME_PREFIX):
            return
        self.is_empty = False
        if not self.topology_keys:
            self.topology_keys = tuple(dict.fromkeys(each.key for each in expressions_of(volume)))
        if reference := volume.spec.claim_ref:
            self.claimed[reference.namespace, reference.name].append(volume)
        elif _is_available(volume):
            self.affinity_keys.update(each.key for each in expressions_of(volume))
            labels = _required_labels(volume)
            self.has_alternatives |= len(labels) > 1
            for label in labels:
                self.free[label].append(volume)
                self.label_keys.add(label[0])


def _is_available(volume: PersistentVolume) -> bool:
    """A volume from a manifest has no phase yet. The volume controller would make it Available."""
    return volume.status.phase == "Available" or not (volume.status.phase or volume.metadata.resource_version)


def _required_labels(volume: PersistentVolume) -> set[_Label]:
    """Return labels such that every node that reaches the volume has at least one of them."""
    affinity = volume.spec.node_affinity.required
    if affinity is None:
        return {_ANY_NODE}
    labels: set[_Label] = set()
    for term in affinity.node_selector_terms:
        required = next((each for each in term.match_expressions if each.operator == "In"), None)
        if required is None:
            return {_ANY_NODE}
        labels.update((required.key, value) for value in required.values)
    return labels


def _order(volume: PersistentVolume) -> tuple[int, str]:
    """The scheduler takes the smallest volume. Among equal ones its choice is arbitrary; ours is by name."""
    return volume.size.nano, volume.name


def _by_class(objects: ObjectStore) -> dict[str, ClassVolumes]:
    def build() -> dict[str, ClassVolumes]:
        classes: dict[str, ClassVolumes] = defaultdict(ClassVolumes)
        for volume in sorted(objects.of(PersistentVolume), key=_order):
            classes[volume.class_name].add(volume)
        return classes

    return objects.derived("PersistentVolume", ClassVolumes, build)


def volumes_of_class(objects: ObjectStore, name: str) -> ClassVolumes:
    return _by_class(objects).get(name) or ClassVolumes()


def is_reserved_for(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    reference = volume.spec.claim_ref
    return (
        reference is not None
        and (reference.namespace, reference.name) == (claim.namespace, claim.name)
        and reference.uid in ("", claim.metadata.uid)
    )


def can_hold(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """These conditions apply even to a volume whose claimRef names the claim."""
    return (
        volume.size.nano >= claim.size.nano
        and (volume.spec.volume_mode or "Filesystem") == (claim.spec.volume_mode or "Filesystem")
        and volume.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
        and not volume.metadata.deletion_timestamp
    )


def has_access_modes(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    return all(mode in volume.spec.access_modes for mode in claim.spec.access_modes)


class VolumeMatcher:
    """Finds the volume that one claim would be bound to. It is valid until the store changes."""

    def __init__(self, claim: PersistentVolumeClaim, objects: ObjectStore) -> None:
        self._claim, self._objects = claim, objects
        self._volumes = volumes_of_class(objects, claim.class_name)
        claimed = self._volumes.claimed.get((claim.namespace, claim.name), ())
        # A volume that is set aside for the claim is the only one that the claim can get.
        self.reserved = next(
            (each for each in claimed if is_reserved_for(each, claim) and can_hold(each, claim)), None
        )
        self._suitable: dict[_Label, Sequence[PersistentVolume]] = {}

    @property
    def label_keys(self) -> set[str]:
        """The node labels on which `for_node` depends."""
        if self.reserved:
            return {each.key for each in expressions_of(self.reserved)}
        return self._volumes.affinity_keys

    @property
    def locating_keys(self) -> set[str] | None:
        """Node labels such that each candidate volume needs one value of one of them, if there are such."""
        volumes = self._volumes
        return None if self.reserved or volumes.has_alternatives else volumes.label_keys

    def for_node(self, labels: Mapping[str, str], taken: Collection[str]) -> PersistentVolume | None:
        if self.reserved:
            return self.reserved if allows_node(self.reserved.spec.node_affinity.required, labels) else None
        best = None
        for key in self._volumes.label_keys:
            for volume in self._under((key, labels.get(key, ""))):
                if volume.name not in taken and allows_node(volume.spec.node_affinity.required, labels):
                    best = min(best, volume, key=_order) if best else volume
                    break
        return best

    def anywhere(self, taken: Collection[str]) -> PersistentVolume | None:
        """Return the choice of the volume controller, which binds an Immediate claim with no node in mind."""
        if self.reserved and has_access_modes(self.reserved, self._claim):
            return self.reserved
        volumes = (each for label in self._volumes.free for each in self._under(label))
        return min((each for each in volumes if each.name not in taken), key=_order, default=None)

    def _under(self, label: _Label) -> Sequence[PersistentVolume]:
        if label not in self._suitable:
            self._suitable[label] = [each for each in self._volumes.free.get(label, ()) if self._suits(each)]
        return self._suitable[label]

    def _suits(self, volume: PersistentVolume) -> bool:
        claim = self._claim
        return (
            can_hold(volume, claim)
            and has_access_modes(volume, claim)
            and (claim.spec.selector is None or claim.spec.selector.matches(volume.metadata.labels))
            # The index outlives `bind`, which replaces a volume in the store when it takes it.
            and self._objects.get(PersistentVolume, volume.name) is volume
        )


def as_bound(claim: PersistentVolumeClaim, volume_name: str) -> PersistentVolumeClaim:
    annotations = claim.metadata.annotations | {BIND_COMPLETED_ANNOTATION: "yes"}
    metadata = replace(claim.metadata, annotations=annotations)
    return PersistentVolumeClaim(metadata, replace(claim.spec, volume_name=volume_name), _BOUND)


def bind(objects: ObjectStore, claim: PersistentVolumeClaim, volume: PersistentVolume) -> None:
    """Store the claim and the volume as bound to each other."""
    reference = ClaimReference(claim.namespace, claim.name, claim.metadata.uid)
    bound = replace(volume, spec=replace(volume.spec, claim_ref=reference), status=_BOUND)
    # Binding frees no volume, so the index need not be built again for every replica.
    store(objects, bound, {ClassVolumes: _by_class(objects)})
    store(objects, as_bound(claim, volume.name))
