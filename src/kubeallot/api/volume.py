"""A pod's volumes, cut down to the fields that bear on where it can run."""

from kubeallot.api.codec import Model
from kubeallot.api.quantity import Quantity
from kubeallot.api.selectors import LabelSelector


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


class PersistentVolumeClaimTemplate(Model, frozen=True):
    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()


class PersistentVolumeClaimSource(Model, frozen=True):
    # It is empty in a snapshot that kubeallot 0.1 saved.
    claim_name: str = ""


class EphemeralSource(Model, frozen=True):
    volume_claim_template: PersistentVolumeClaimTemplate | None = None


class EmptyDirSource(Model, frozen=True):
    """Only its presence matters: its data is lost when the pod leaves the node."""


class Volume(Model, frozen=True):
    name: str = ""
    persistent_volume_claim: PersistentVolumeClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: EmptyDirSource | None = None
