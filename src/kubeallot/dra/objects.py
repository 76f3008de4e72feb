"""The resource.k8s.io/v1 objects, cut down to the fields that bear on allocation."""

from typing import NamedTuple

from kubeallot.api.codec import Model
from kubeallot.api.meta import Metadata
from kubeallot.api.node import Node
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.selectors import NodeSelector, Taint, Toleration

ALL = "All"
EXACT_COUNT = "ExactCount"
MOST_DEVICES_PER_CLAIM = 32
MOST_CONSUMERS_PER_CLAIM = 256

# The type is part of the value: the version "1.0.0" is not the string, and true is not 1.
AttributeValue = tuple[str, int | bool | str]


class PoolId(NamedTuple):
    driver: str
    pool: str

    def __str__(self) -> str:
        return "/".join(self)


class DeviceId(NamedTuple):
    driver: str
    pool: str
    device: str

    def __str__(self) -> str:
        return "/".join(self)


class Attribute(Model, frozen=True, rename={"integer": "int", "boolean": "bool"}):
    integer: int | None = None
    boolean: bool | None = None
    string: str | None = None
    version: str | None = None

    @property
    def values(self) -> list[AttributeValue]:
        """A valid attribute has exactly one."""
        fields = {"int": self.integer, "bool": self.boolean, "string": self.string, "version": self.version}
        return [(kind, value) for kind, value in fields.items() if value is not None]


class ValidRange(Model, frozen=True):
    min: Quantity = ZERO
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Model, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange | None = None


class Capacity(Model, frozen=True):
    value: Quantity = ZERO
    request_policy: RequestPolicy | None = None


class Counter(Model, frozen=True):
    value: Quantity = ZERO


class CounterSet(Model, frozen=True):
    name: str = ""
    counters: dict[str, Counter] = {}


class CounterUse(Model, frozen=True):
    counter_set: str = ""
    counters: dict[str, Counter] = {}


class NodeSelection(Model, frozen=True):
    """The nodes from which a slice, or one device of it, can be used."""

    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False

    def reaches(self, node: Node) -> bool:
        if self.node_name:
            return self.node_name == node.name
        selector = self.node_selector
        return self.all_nodes or (selector is not None and selector.matches(node.name, node.metadata.labels))


class Device(NodeSelection, frozen=True):
    name: str = ""
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Capacity] = {}
    consumes_counters: tuple[CounterUse, ...] = ()
    taints: tuple[Taint, ...] = ()
    allow_multiple_allocations: bool = False
    binding_conditions: tuple[str, ...] = ()
    binds_to_node: bool = False
    binding_failure_conditions: tuple[str, ...] = ()


class PoolRef(Model, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 0


class SliceSpec(NodeSelection, frozen=True):
    driver: str = ""
    pool: PoolRef = PoolRef()
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()


class Named(Model, frozen=True):
    metadata: Metadata = Metadata()

    @property
    def name(self) -> str:
        return self.metadata.name


class ResourceSlice(Named, frozen=True):
    spec: SliceSpec = SliceSpec()

    @property
    def pool_id(self) -> PoolId:
        return PoolId(self.spec.driver, self.spec.pool.name)


class Cel(Model, frozen=True):
    expression: str = ""


class Selector(Model, frozen=True):
    cel: Cel = Cel()


class ClassSpec(Model, frozen=True):
    selectors: tuple[Selector, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Named, frozen=True):
    spec: ClassSpec = ClassSpec()


class TaintSelector(Model, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class_name: str = ""
    selectors: tuple[Selector, ...] = ()


class TaintRuleSpec(Model, frozen=True):
    taint: Taint
    device_selector: TaintSelector | None = None


class DeviceTaintRule(Named, frozen=True, kw_only=True):
    spec: TaintRuleSpec


class CapacityRequests(Model, frozen=True):
    requests: dict[str, Quantity] = {}


class ExactRequest(Model, frozen=True):
    """A request's `exactly`, or one entry of its `firstAvailable`. Only the latter has a name."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[Selector, ...] = ()
    allocation_mode: str = EXACT_COUNT
    count: int = 0
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequests | None = None


class Request(Model, frozen=True):
    name: str = ""
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()

    @property
    def alternatives(self) -> list[tuple[str, ExactRequest]]:
        """In order of preference, each with the name that an allocation gives it."""
        if self.exactly is not None:
            return [(self.name, self.exactly)]
        return [(f"{self.name}/{exact.name}", exact) for exact in self.first_available]


class Constraint(Model, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""

    @property
    def attribute(self) -> str:
        return self.match_attribute or self.distinct_attribute

    def __str__(self) -> str:
        return f"{'matchAttribute' if self.match_attribute else 'distinctAttribute'} {self.attribute}"


class DeviceClaim(Model, frozen=True):
    requests: tuple[Request, ...] = ()
    constraints: tuple[Constraint, ...] = ()


class ClaimSpec(Model, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class DeviceResult(Model, frozen=True, rename={"share_id": "shareID", "admin_access": "adminAccess",
                                               "consumed_capacity": "consumedCapacity"}):  # fmt: skip
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    share_id: str = ""
    consumed_capacity: dict[str, Quantity] = {}

    @property
    def device_id(self) -> DeviceId:
        return DeviceId(self.driver, self.pool, self.device)


class DeviceResults(Model, frozen=True):
    results: tuple[DeviceResult, ...] = ()


class Allocation(Model, frozen=True):
    devices: DeviceResults = DeviceResults()
    node_selector: NodeSelector | None = None

    def reaches(self, node: Node) -> bool:
        return self.node_selector is None or self.node_selector.matches(node.name, node.metadata.labels)


class Consumer(Model, frozen=True):
    name: str = ""
    uid: str = ""


class ClaimStatus(Model, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class Namespaced(Named, frozen=True):
    @property
    def full_name(self) -> str:
        return f"{self.metadata.namespace or 'default'}/{self.metadata.name}"


class ResourceClaim(Namespaced, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class TemplateSpec(Model, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class ResourceClaimTemplate(Namespaced, frozen=True):
    spec: TemplateSpec = TemplateSpec()


DraObject = DeviceClass | ResourceSlice | DeviceTaintRule | ResourceClaim | ResourceClaimTemplate
