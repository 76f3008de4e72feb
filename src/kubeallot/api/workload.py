"""Any controller that has a pod template."""

from typing import Any

from msgspec.structs import replace

from kubeallot.api.codec import Model
from kubeallot.api.meta import Metadata
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.api.volume import (
    CLASS_ANNOTATION,
    ClaimTemplateMetadata,
    ClassAnnotation,
    EphemeralSource,
    PersistentVolumeClaimSpec,
    PersistentVolumeClaimTemplate,
    Volume,
)


class Workload(Model, frozen=True):
    """One shape for Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob and their like."""

    kind: str
    metadata: Metadata
    template: Pod
    selector: LabelSelector | None = None
    replicas: int | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        """Its kind, namespace and name."""
        return self.kind, self.metadata.namespace or "default", self.metadata.name


class _JobSpec(Model, frozen=True):
    template: Pod | None = None
    parallelism: int | None = None


class _JobTemplate(Model, frozen=True):
    spec: _JobSpec = _JobSpec()


class _ClaimTemplate(Model, frozen=True):
    metadata: Metadata = Metadata()
    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()

    def as_volume(self) -> Volume:
        kept = ClaimTemplateMetadata(ClassAnnotation(self.metadata.annotations.get(CLASS_ANNOTATION)))
        return Volume(
            self.metadata.name, ephemeral=EphemeralSource(PersistentVolumeClaimTemplate(self.spec, kept))
        )


class _ControllerSpec(_JobSpec, frozen=True):
    job_template: _JobTemplate | None = None
    selector: LabelSelector | None = None
    replicas: int | None = None
    volume_claim_templates: tuple[_ClaimTemplate, ...] = ()


class Controller(Model, frozen=True):
    """A controller as it is written."""

    metadata: Metadata = Metadata()
    spec: _ControllerSpec = _ControllerSpec()

    def as_workload(self, kind: str) -> Workload | None:
        """None if it has no pod template."""
        spec = self.spec
        inner = spec.job_template.spec if spec.job_template else spec
        if inner.template is None or not inner.template.spec.containers:
            return None
        replicas = inner.parallelism if spec.replicas is None else spec.replicas
        # A StatefulSet's controller gives each pod a volume for each of its claim templates.
        claimed = (each.as_volume() for each in spec.volume_claim_templates)
        pod_spec = replace(inner.template.spec, volumes=(*inner.template.spec.volumes, *claimed))
        return Workload(kind, self.metadata, replace(inner.template, spec=pod_spec), spec.selector, replicas)


def with_label_selector(plain: dict[str, Any]) -> dict[str, Any]:
    """A ReplicationController's selector, like a DeploymentConfig's, is a bare map of labels."""
    spec = plain.get("spec")
    selector = spec.get("selector") if isinstance(spec, dict) else None
    if isinstance(selector, dict) and selector and not selector.keys() & {"matchLabels", "matchExpressions"}:
        return plain | {"spec": plain["spec"] | {"selector": {"matchLabels": selector}}}
    return plain
