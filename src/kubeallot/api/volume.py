"""A pod's volumes, cut down to the fields that bear on where it can run."""

from msgspec import field

from kubeallot.api.codec import Model
from kubeallot.api.quantity import Quantity
from kubeallot.api.selectors import LabelSelector

STORAGE = "storage"
# Where a claim or a volume has it, it overrides `spec.storageClassName`.
CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


class VolumeResources(Model, frozen=True):
    requests: dict[str, Quantity] = {}


class PersistentVolumeClaimSpec(Model, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: VolumeResources = VolumeResources()
    selector: LabelSelector | None = None
    # None asks for the default class, and the empty name for no class.
    storage_class_name: str | None = None
    volume_mode: str = ""
    volume_name: str = ""
    volume_attributes_class_name: str = ""


class ClassAnnotation(Model, frozen=True):
    """The one annotation of a claim template that is kept. It is the older way to name a class."""

    storage_class: str | None = field(default=None, name=CLASS_ANNOTATION)


class ClaimTemplateMetadata(Model, frozen=True):
    annotations: ClassAnnotation = ClassAnnotation()


class PersistentVolumeClaimTemplate(Model, frozen=True):
    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()
    metadata: ClaimTemplateMetadata = ClaimTemplateMetadata()


class PersistentVolumeClaimSource(Model, frozen=True):
    # It is empty in a snapshot that kubeallot 0.1 saved.
    claim_name: str = ""


class EphemeralSource(Model, frozen=True):
    volume_claim_template: PersistentVolumeClaimTemplate | None = None


class EmptyDirSource(Model, frozen=True):
    """Only its presence matters: its data is lost when the pod leaves the node."""


class DiskByID(Model, frozen=True):
    """An in-tree AWS EBS, Cinder or Portworx volume."""

    volume_id: str = field(default="", name="volumeID")


class GCEPersistentDisk(Model, frozen=True):
    pd_name: str = ""
    read_only: bool = False


class AzureDisk(Model, frozen=True):
    disk_uri: str = field(default="", name="diskURI")


class ISCSIDisk(Model, frozen=True):
    iqn: str = ""
    read_only: bool = False


class RBDImage(Model, frozen=True):
    monitors: tuple[str, ...] = ()
    pool: str = ""
    image: str = ""
    read_only: bool = False


class ImageSource(Model, frozen=True):
    reference: str = ""


class HostPathSource(Model, frozen=True):
    """Only its presence matters, so a saved snapshot does not reveal the path."""


class Volume(Model, frozen=True):
    name: str = ""
    persistent_volume_claim: PersistentVolumeClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: EmptyDirSource | None = None
    aws_elastic_block_store: DiskByID | None = None
    azure_disk: AzureDisk | None = None
    cinder: DiskByID | None = None
    gce_persistent_disk: GCEPersistentDisk | None = None
    portworx_volume: DiskByID | None = None
    iscsi: ISCSIDisk | None = None
    rbd: RBDImage | None = None
    image: ImageSource | None = None
    host_path: HostPathSource | None = None
