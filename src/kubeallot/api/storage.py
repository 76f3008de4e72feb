"""The storage objects, cut down to the fields that the scheduler reads."""

from collections.abc import Mapping

from kubeallot.api.codec import Model
from kubeallot.api.quantity import Quantity
from kubeallot.api.selectors import LabelSelector, NodeSelector
from kubeallot.api.store import ApiObject
from kubeallot.api.volume import (
    CLASS_ANNOTATION,
    STORAGE,
    AzureDisk,
    DiskByID,
    GCEPersistentDisk,
    PersistentVolumeClaimSpec,
)

BIND_COMPLETED_ANNOTATION = "pv.kubernetes.io/bind-completed"
SELECTED_NODE_ANNOTATION = "volume.kubernetes.io/selected-node"
DEFAULT_CLASS_ANNOTATIONS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
MIGRATED_PLUGINS_ANNOTATION = "storage.alpha.kubernetes.io/migrated-plugins"
STORAGE_ANNOTATIONS = (
    BIND_COMPLETED_ANNOTATION,
    SELECTED_NODE_ANNOTATION,
    CLASS_ANNOTATION,
    *DEFAULT_CLASS_ANNOTATIONS,
    MIGRATED_PLUGINS_ANNOTATION,
)

ZONE_LABEL = "topology.kubernetes.io/zone"
REGION_LABEL = "topology.kubernetes.io/region"
BETA_ZONE_LABEL = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION_LABEL = "failure-domain.beta.kubernetes.io/region"
# A volume that spans zones lists them in one label, with this between them.
ZONE_SEPARATOR = "__"

_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_NOTHING = Quantity(0)


class StoragePhase(Model, frozen=True):
    phase: str = ""


class PersistentVolumeClaim(ApiObject, frozen=True):
    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()
    status: StoragePhase = StoragePhase()

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(CLASS_ANNOTATION, self.spec.storage_class_name or "")

    @property
    def size(self) -> Quantity:
        return self.spec.resources.requests.get(STORAGE, _NOTHING)

    @property
    def is_bound(self) -> bool:
        """The scheduler goes by the volume controller's annotation, not by the claim's phase."""
        return bool(self.spec.volume_name) and BIND_COMPLETED_ANNOTATION in self.metadata.annotations

    @property
    def selected_node(self) -> str | None:
        """The node for which the claim's volume is being provisioned."""
        return self.metadata.annotations.get(SELECTED_NODE_ANNOTATION)


class ClaimReference(Model, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class CSISource(Model, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class VolumeNodeAffinity(Model, frozen=True):
    required: NodeSelector | None = None


class PersistentVolumeSpec(Model, frozen=True):
    access_modes: tuple[str, ...] = ()
    capacity: dict[str, Quantity] = {}
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = ""
    csi: CSISource | None = None
    aws_elastic_block_store: DiskByID | None = None
    azure_disk: AzureDisk | None = None
    cinder: DiskByID | None = None
    gce_persistent_disk: GCEPersistentDisk | None = None
    portworx_volume: DiskByID | None = None


class PersistentVolume(ApiObject, frozen=True):
    spec: PersistentVolumeSpec = PersistentVolumeSpec()
    status: StoragePhase = StoragePhase()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(CLASS_ANNOTATION, self.spec.storage_class_name)

    @property
    def size(self) -> Quantity:
        return self.spec.capacity.get(STORAGE, _NOTHING)


class TopologyRequirement(Model, frozen=True):
    key: str = ""
    values: tuple[str, ...] = ()


class TopologyTerm(Model, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        """An empty term matches nothing."""
        expressions = self.match_label_expressions
        return bool(expressions) and all(labels.get(each.key) in each.values for each in expressions)


class StorageClass(ApiObject, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()

    @property
    def is_default(self) -> bool:
        return any(self.metadata.annotations.get(key) == "true" for key in DEFAULT_CLASS_ANNOTATIONS)

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def can_provision(self) -> bool:
        return self.provisioner not in ("", _NO_PROVISIONER)

    def allows(self, labels: Mapping[str, str]) -> bool:
        """Say whether the class may provision a volume for a node with these labels."""
        return not self.allowed_topologies or any(term.matches(labels) for term in self.allowed_topologies)


class AttachLimit(Model, frozen=True):
    count: int | None = None


class CSINodeDriver(Model, frozen=True):
    name: str = ""
    topology_keys: tuple[str, ...] = ()
    allocatable: AttachLimit = AttachLimit()


class CSINodeSpec(Model, frozen=True):
    drivers: tuple[CSINodeDriver, ...] = ()


class CSINode(ApiObject, frozen=True):
    spec: CSINodeSpec = CSINodeSpec()

    def driver(self, name: str) -> CSINodeDriver | None:
        for each in self.spec.drivers:
            if each.name == name:
                return each
        return None

    def has_migrated(self, plugin: str) -> bool:
        """Say whether the node's kubelet hands this in-tree plugin's volumes to a CSI driver."""
        return plugin in self.metadata.annotations.get(MIGRATED_PLUGINS_ANNOTATION, "").split(",")


class CSIDriverSpec(Model, frozen=True):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriver(ApiObject, frozen=True):
    spec: CSIDriverSpec = CSIDriverSpec()


class CSIStorageCapacity(ApiObject, frozen=True):
    storage_class_name: str = ""
    # Without it, no node can reach the storage.
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None

    @property
    def largest_volume(self) -> Quantity | None:
        return self.capacity if self.maximum_volume_size is None else self.maximum_volume_size


class AttachmentSource(Model, frozen=True):
    persistent_volume_name: str = ""


class VolumeAttachmentSpec(Model, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(ApiObject, frozen=True):
    spec: VolumeAttachmentSpec = VolumeAttachmentSpec()
