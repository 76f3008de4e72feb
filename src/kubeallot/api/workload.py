"""Any controller that has a pod template."""

from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from kubeallot.api.codec import Model
from kubeallot.api.meta import Condition, Metadata
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector
from kubeallot.api.volume import (
    ClaimTemplateMetadata,
    ClassAnnotation,
    EphemeralSource,
    PersistentVolumeClaimSpec,
    PersistentVolumeClaimTemplate,
    Volume,
)

DEPLOYMENT = "Deployment"
REPLICA_SET = "ReplicaSet"
REPLICATION_CONTROLLER = "ReplicationController"
STATEFUL_SET = "StatefulSet"
DAEMON_SET = "DaemonSet"
JOB = "Job"
CRON_JOB = "CronJob"

# A workload's kind, namespace and name.
WorkloadKey = tuple[str, str, str]


class RollingUpdate(Model, frozen=True):
    # Each is a number of pods, or a percentage such as "25%".
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None
    partition: int | None = None


class Strategy(Model, frozen=True):
    type: str = ""
    rolling_update: RollingUpdate | None = None


class ClaimTemplate(Model, frozen=True):
    metadata: Metadata = Metadata()
    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()


class Ordinals(Model, frozen=True):
    start: int = 0


class ConditionPattern(Model, frozen=True):
    type: str = ""
    status: str = "True"


class FailureRule(Model, frozen=True):
    action: str = ""
    on_pod_conditions: tuple[ConditionPattern, ...] = ()


class FailurePolicy(Model, frozen=True):
    rules: tuple[FailureRule, ...] = ()


class Settings(Model, frozen=True):
    """The fields of a workload's spec that steer its controller, as they are written."""

    min_ready_seconds: int = 0
    # A Deployment's.
    strategy: Strategy | None = None
    paused: bool = False
    # A StatefulSet's. A DaemonSet has the first one too.
    update_strategy: Strategy | None = None
    pod_management_policy: str = ""
    service_name: str = ""
    ordinals: Ordinals | None = None
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
    # A Job's.
    completions: int | None = None
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: FailurePolicy | None = None
    suspend: bool = False


class WorkloadStatus(Model, frozen=True):
    # A StatefulSet's.
    current_revision: str = ""
    update_revision: str = ""
    # A Job's.
    succeeded: int = 0
    failed: int = 0
    conditions: tuple[Condition, ...] = ()


class Workload(Model, frozen=True):
    """One shape for Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob and their like."""

    kind: str
    metadata: Metadata
    # Each of a StatefulSet's claim templates shows here as an ephemeral volume, which stands for a new claim.
    template: Pod
    selector: LabelSelector | None = None
    # A Job's parallelism counts as its replicas.
    replicas: int | None = None
    settings: Settings = Settings()
    status: WorkloadStatus = WorkloadStatus()
    # The whole pod template as JSON, with the fields that `template` drops. It is empty where unknown.
    template_json: bytes = b""

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def key(self) -> WorkloadKey:
        return self.kind, self.metadata.namespace or "default", self.metadata.name

    @property
    def desired(self) -> int:
        """Its replicas, with the API server's default."""
        return 1 if self.replicas is None else self.replicas

    @property
    def written_template(self) -> Pod:
        """The template without the volumes that stand for claim templates."""
        spec, claims = self.template.spec, len(self.settings.volume_claim_templates)
        if not claims:
            return self.template
        return replace(self.template, spec=replace(spec, volumes=spec.volumes[:-claims]))


class _JobSpec(Settings, frozen=True):
    template: Pod | None = None
    parallelism: int | None = None


class _JobTemplate(Model, frozen=True):
    spec: _JobSpec = _JobSpec()


class _ControllerSpec(_JobSpec, frozen=True):
    job_template: _JobTemplate | None = None
    selector: LabelSelector | None = None
    replicas: int | None = None


class Controller(Model, frozen=True):
    """A controller as it is written."""

    metadata: Metadata = Metadata()
    spec: _ControllerSpec = _ControllerSpec()
    status: WorkloadStatus = WorkloadStatus()

    def needs_template_json(self, kind: str) -> bool:
        """Most of a cluster's ReplicaSets are empty ones that a Deployment keeps as its history."""
        return kind != CRON_JOB and not (kind == REPLICA_SET and self.spec.replicas == 0)

    def as_workload(self, kind: str, template_json: bytes = b"") -> Workload | None:
        """Return None if it has no pod template."""
        spec = self.spec
        inner = spec.job_template.spec if spec.job_template else spec
        template = inner.template
        if template is None or not template.spec.containers:
            return None
        if claims := inner.volume_claim_templates:
            # A claim template takes the place of a volume of the same name.
            names = {each.metadata.name for each in claims}
            kept = (each for each in template.spec.volumes if each.name not in names)
            template = replace(template, spec=replace(template.spec, volumes=(*kept, *map(_volume, claims))))
        replicas = inner.parallelism if spec.replicas is None else spec.replicas
        settings = Settings(*astuple(inner)[: len(Settings.__struct_fields__)])
        return Workload(
            kind, self.metadata, template, spec.selector, replicas, settings, self.status, template_json
        )


def template_json(plain: dict[str, Any]) -> bytes:
    """Return the pod template of a workload that is given as plain values, with all its fields."""
    spec = plain.get("spec")
    template = spec.get("template") if isinstance(spec, dict) else None
    return msgspec.json.encode(template, enc_hook=str) if template else b""


def _volume(claim: ClaimTemplate) -> Volume:
    named_class = ClassAnnotation(claim.metadata.annotations.get("volume.beta.kubernetes.io/storage-class"))
    template = PersistentVolumeClaimTemplate(claim.spec, ClaimTemplateMetadata(named_class))
    return Volume(claim.metadata.name, ephemeral=EphemeralSource(template))


def as_custom_controller(plain: dict[str, Any]) -> dict[str, Any]:
    """Keep the fields that custom kinds share with the built-in ones. The others may mean anything."""
    shared = ("template", "selector", "replicas", "parallelism", "volumeClaimTemplates")
    spec = {key: value for key, value in plain["spec"].items() if key in shared}
    return with_label_selector({"metadata": plain.get("metadata"), "spec": spec})


def with_label_selector(plain: dict[str, Any]) -> dict[str, Any]:
    """A ReplicationController's selector, like a DeploymentConfig's, is a bare map of labels."""
    spec = plain.get("spec")
    selector = spec.get("selector") if isinstance(spec, dict) else None
    if not isinstance(selector, dict) or any(isinstance(value, dict | list) for value in selector.values()):
        return plain
    if selector and not selector.keys() & {"matchLabels", "matchExpressions"}:
        return plain | {"spec": plain["spec"] | {"selector": {"matchLabels": selector}}}
    return plain
