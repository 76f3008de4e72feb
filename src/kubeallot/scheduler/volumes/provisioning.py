"""Whether a storage class can provision a volume for a node, and what that volume would be."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count

from msgspec.structs import replace

from kubeallot.api.meta import Metadata
from kubeallot.api.quantity import Quantity
from kubeallot.api.storage import (
    ZONE_LABEL,
    CSIDriver,
    CSINode,
    CSISource,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    PersistentVolumeSpec,
    StorageClass,
    VolumeNodeAffinity,
)
from kubeallot.api.store import ObjectStore
from kubeallot.api.volume import STORAGE
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.volumes.migration import IN_TREE_PLUGINS
from kubeallot.scheduler.volumes.simulated import NEW_VOLUME_PREFIX, store
from kubeallot.scheduler.volumes.static import volumes_of_class
from kubeallot.scheduler.volumes.topology import affinity_to

_HOSTNAME_LABEL = "kubernetes.io/hostname"


class ClassCapacity:
    """Where to find the CSIStorageCapacity objects of one class. It holds names, so it outlives `consume`."""

    def __init__(self) -> None:
        # Under one of the labels that its topology requires, or under two empty strings.
        self._by_label: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
        self.locating_keys: set[str] = set()
        # Every node label that a topology reads.
        self.label_keys: set[str] = set()

    def add(self, capacity: CSIStorageCapacity, namespace: str) -> None:
        if (topology := capacity.node_topology) is not None:
            label = next(iter(topology.match_labels.items()), ("", ""))
            self._by_label[label].append((capacity.name, namespace))
            self.locating_keys.add(label[0])
            self.label_keys.update(topology.match_labels, (each.key for each in topology.match_expressions))

    def reached_from(self, labels: Mapping[str, str], objects: ObjectStore) -> list[CSIStorageCapacity]:
        names = [
            each for key in self.locating_keys for each in self._by_label.get((key, labels.get(key, "")), ())
        ]
        found = [objects.get(CSIStorageCapacity, *each) for each in sorted(names)]
        return [each for each in found if each and each.node_topology and each.node_topology.matches(labels)]


def tracks_capacity(claim: PersistentVolumeClaim, storage_class: StorageClass, objects: ObjectStore) -> bool:
    driver = objects.get(CSIDriver, storage_class.provisioner)
    return driver is not None and driver.spec.storage_capacity and STORAGE in claim.spec.resources.requests


def _by_class(objects: ObjectStore) -> dict[str, ClassCapacity]:
    def build() -> dict[str, ClassCapacity]:
        classes: dict[str, ClassCapacity] = defaultdict(ClassCapacity)
        for namespace in objects.namespaces("CSIStorageCapacity"):
            for capacity in objects.of(CSIStorageCapacity, namespace):
                classes[capacity.storage_class_name].add(capacity, namespace)
        return classes

    return objects.derived("CSIStorageCapacity", ClassCapacity, build)


def capacity_of_class(objects: ObjectStore, name: str) -> ClassCapacity:
    return _by_class(objects).get(name) or ClassCapacity()


def first_sufficient(capacities: Iterable[CSIStorageCapacity], size: Quantity) -> CSIStorageCapacity | None:
    for each in capacities:
        if each.largest_volume is not None and each.largest_volume.value >= size.value:
            return each
    return None


def consume(objects: ObjectStore, used: CSIStorageCapacity, size: Quantity) -> None:
    """Lower the capacity by a new volume's size, as the driver would report it after provisioning."""
    current = objects.get(CSIStorageCapacity, used.name, used.metadata.namespace or "default")
    if current is None or current.capacity is None:
        return
    left = max(current.capacity - size, Quantity(0))
    largest = None if current.maximum_volume_size is None else min(current.maximum_volume_size, left)
    lowered = replace(current, capacity=left, maximum_volume_size=largest)
    store(objects, lowered, {ClassCapacity: _by_class(objects)})


def driver_of(storage_class: StorageClass) -> str:
    plugin = IN_TREE_PLUGINS.get(storage_class.provisioner)
    return plugin.driver if plugin else storage_class.provisioner


def new_volume(
    claim: PersistentVolumeClaim, storage_class: StorageClass | None, node: NodeInfo, objects: ObjectStore
) -> PersistentVolume:
    """Return the volume that the claim is taken to get when its first pod lands on the node."""
    # A number is added when a pod of the same name had one before.
    stem = f"{NEW_VOLUME_PREFIX}{claim.full_name})"
    names = (f"{stem}-{number}" if number else stem for number in count())
    name = next(each for each in names if not objects.document("PersistentVolume", each))
    keys = _topology_keys(storage_class, node.name, objects)
    spec = PersistentVolumeSpec(
        access_modes=claim.spec.access_modes,
        capacity={STORAGE: claim.size},
        node_affinity=VolumeNodeAffinity(affinity_to({k: node.labels[k] for k in keys if k in node.labels})),
        storage_class_name=claim.class_name,
        volume_mode=claim.spec.volume_mode,
        csi=CSISource(driver_of(storage_class), name)
        if storage_class and storage_class.can_provision
        else None,
    )
    return PersistentVolume(Metadata(name), spec)


def _topology_keys(storage_class: StorageClass | None, node: str, objects: ObjectStore) -> Iterable[str]:
    if storage_class is None:
        return (ZONE_LABEL,)
    if not storage_class.can_provision:
        return (_HOSTNAME_LABEL,)
    csi_node = objects.get(CSINode, node)
    if csi_node and (driver := csi_node.driver(driver_of(storage_class))):
        return driver.topology_keys
    return likely_topology_keys(storage_class, objects)


def likely_topology_keys(storage_class: StorageClass, objects: ObjectStore) -> list[str]:
    """Guess the labels to which the class ties a volume, for a node whose CSINode does not say."""
    allowed = [each.key for term in storage_class.allowed_topologies for each in term.match_label_expressions]
    keys = {
        *volumes_of_class(objects, storage_class.name).topology_keys,
        *capacity_of_class(objects, storage_class.name).label_keys,
        *allowed,
    }
    return sorted(keys) or [ZONE_LABEL]
