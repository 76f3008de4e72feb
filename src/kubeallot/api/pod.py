"""The Pod, cut down to the fields that bear on its resources."""

from collections.abc import Collection

from kubeallot.api.affinity import Affinity, TopologySpreadConstraint
from kubeallot.api.codec import Model
from kubeallot.api.meta import Condition, Metadata
from kubeallot.api.quantity import Quantity
from kubeallot.api.selectors import Toleration, has_labels
from kubeallot.api.volume import Volume

CPU = "cpu"
MEMORY = "memory"
RESIZABLE = (CPU, MEMORY)
# With a DeviceClass's name after it, this is an extended resource that the class serves.
DEVICE_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
HUGE_PAGES_PREFIX = "hugepages-"

RESIZE_PENDING = "PodResizePending"
RESIZE_IN_PROGRESS = "PodResizeInProgress"
_RESIZE_CONDITIONS = (RESIZE_PENDING, RESIZE_IN_PROGRESS)
DEFERRED = "Deferred"
INFEASIBLE = "Infeasible"
POD_SCHEDULED = "PodScheduled"
# The reason of a PodScheduled condition that is false.
UNSCHEDULABLE = "Unschedulable"

ENDED_PHASES = ("Succeeded", "Failed")

CRITICAL_PRIORITY = 2_000_000_000
DEFAULT_SCHEDULER = "default-scheduler"
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
SOURCE_ANNOTATION = "kubernetes.io/config.source"
# With one of these values, a pod's owner asks the cluster autoscaler or Karpenter to leave it where it is.
DO_NOT_EVICT_ANNOTATIONS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
    "karpenter.sh/do-not-evict": "true",
}

ResourceList = dict[str, Quantity]


class ClaimUse(Model, frozen=True):
    name: str
    request: str = ""


class Resources(Model, frozen=True):
    # In Kubernetes' field order, which shows in events and checkpoints.
    limits: ResourceList = {}
    requests: ResourceList = {}
    claims: tuple[ClaimUse, ...] = ()


NO_RESOURCES = Resources()


class ResizePolicy(Model, frozen=True):
    resource_name: str = ""
    restart_policy: str = ""


class Port(
    Model,
    frozen=True,
    rename={"host_ip": "hostIP", "host_port": "hostPort", "container_port": "containerPort"},
):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = ""
    protocol: str = "TCP"

    def collides_with(self, other: "Port") -> bool:
        """Whether the two cannot both be bound on one host."""
        addresses = {self.host_ip, other.host_ip}
        overlap = len(addresses) == 1 or not addresses.isdisjoint(("", "0.0.0.0"))
        return overlap and (self.host_port, self.protocol) == (other.host_port, other.protocol)


class RestartRule(Model, frozen=True):
    action: str = ""


class Container(Model, frozen=True):
    name: str
    image: str = ""
    resources: Resources = NO_RESOURCES
    resize_policy: tuple[ResizePolicy, ...] = ()
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()
    restart_policy_rules: tuple[RestartRule, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """Meaningful for an entry of `initContainers` only."""
        return self.restart_policy == "Always"

    def restarts_to_resize(self, resource: str) -> bool:
        return any(
            policy.resource_name == resource and policy.restart_policy == "RestartContainer"
            for policy in self.resize_policy
        )


class SchedulingGate(Model, frozen=True):
    name: str = ""


class PodOS(Model, frozen=True):
    name: str = ""


class PodClaim(Model, frozen=True):
    """An entry of `spec.resourceClaims` or of `status.resourceClaimStatuses`."""

    name: str
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class RequestMapping(Model, frozen=True):
    container_name: str = ""
    resource_name: str = ""
    request_name: str = ""


class ExtendedResourceClaimStatus(Model, frozen=True):
    """The claim that the scheduler has made for the extended resources that DRA serves on the pod's node."""

    resource_claim_name: str = ""
    request_mappings: tuple[RequestMapping, ...] = ()


class PodSpec(Model, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: ResourceList = {}
    node_name: str = ""
    priority: int | None = None
    priority_class_name: str = ""
    runtime_class_name: str = ""
    restart_policy: str = "Always"
    active_deadline_seconds: int | None = None
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    os: PodOS | None = None
    host_network: bool = False
    resource_claims: tuple[PodClaim, ...] = ()
    scheduler_name: str = DEFAULT_SCHEDULER
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    preemption_policy: str = ""
    host_users: bool = True

    @property
    def extended_resources(self) -> list[str]:
        """The names with a domain that a container requests, which device plugins or DRA serve."""
        return [
            name
            for container in self.all_containers
            for name, amount in container.resources.requests.items()
            if "/" in name and amount
        ]

    @property
    def all_containers(self) -> tuple[Container, ...]:
        """In the order in which they start."""
        return self.init_containers + self.containers

    @property
    def lasting_containers(self) -> tuple[Container, ...]:
        """Sidecars, then containers: those that run for the pod's life."""
        if not self.init_containers:
            return self.containers
        return (*(each for each in self.init_containers if each.is_sidecar), *self.containers)

    @property
    def host_ports(self) -> list[Port]:
        found = []
        for container in self.lasting_containers:
            for port in container.ports:
                if port.host_port > 0:
                    found.append(port)
        return found

    def selects_node(self, name: str, labels: dict[str, str]) -> bool:
        """Whether `nodeSelector` and the required node affinity allow the node."""
        affinity = self.affinity.node_affinity if self.affinity else None
        if affinity is None and not self.node_selector:
            return True
        required = affinity.required_during_scheduling_ignored_during_execution if affinity else None
        return has_labels(labels, self.node_selector) and (required is None or required.matches(name, labels))


class StateDetail(Model, frozen=True):
    reason: str = ""
    exit_code: int | None = None
    started_at: str | None = None
    finished_at: str | None = None


class ContainerState(Model, frozen=True):
    running: StateDetail | None = None
    waiting: StateDetail | None = None
    terminated: StateDetail | None = None


class ContainerStatus(Model, frozen=True):
    name: str
    state: ContainerState = ContainerState()
    restart_count: int = 0
    allocated_resources: ResourceList = {}
    resources: Resources | None = None


class OrdinaryConditions(tuple[Condition, ...]):
    """Conditions among which there is no resize condition.

    A large dump's conditions are far apart in memory, so saying this once saves fetching each of them again.
    """

    __slots__ = ()


class PodStatus(Model, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    qos_class: str = ""
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    allocated_resources: ResourceList = {}
    resources: Resources | None = None
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    start_time: str | None = None
    nominated_node_name: str = ""
    extended_resource_claim_status: ExtendedResourceClaimStatus | None = None

    @property
    def resources_served_by_dra(self) -> Collection[str]:
        claim = self.extended_resource_claim_status
        return {each.resource_name for each in claim.request_mappings} if claim else ()

    @property
    def all_container_statuses(self) -> tuple[ContainerStatus, ...]:
        return self.init_container_statuses + self.container_statuses

    @property
    def is_resizing(self) -> bool:
        """Whether it has either of the resize conditions."""
        if type(self.conditions) is OrdinaryConditions:
            return False
        for condition in self.conditions:  # noqa: SIM110 (a generator would take twice as long)
            if condition.type in _RESIZE_CONDITIONS:
                return True
        return False

    def condition(self, kind: str) -> Condition | None:
        if type(self.conditions) is OrdinaryConditions and kind in _RESIZE_CONDITIONS:
            return None
        for condition in self.conditions:
            if condition.type == kind:
                return condition
        return None


class Pod(Model, frozen=True):
    metadata: Metadata = Metadata()
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def full_name(self) -> str:
        return f"{self.metadata.namespace or 'default'}/{self.metadata.name}"

    @property
    def has_ended(self) -> bool:
        return self.status.phase in ENDED_PHASES

    @property
    def is_mirror(self) -> bool:
        """The API server's image of a static pod."""
        return MIRROR_ANNOTATION in self.metadata.annotations

    @property
    def is_static(self) -> bool:
        return self.metadata.annotations.get(SOURCE_ANNOTATION, "api") != "api"

    @property
    def is_critical(self) -> bool:
        return (self.spec.priority or 0) >= CRITICAL_PRIORITY or self.is_static or self.is_mirror


def has_device_claims(pod: Pod) -> bool:
    return bool(pod.spec.resource_claims or pod.status.extended_resource_claim_status)
