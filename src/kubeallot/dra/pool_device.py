"""A device of a ResourceSlice, with derived values that are kept until the slice changes."""

from typing import NamedTuple

from kubeallot.api.node import Node
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.selectors import Taint
from kubeallot.dra.cel.interface import SelectorError
from kubeallot.dra.objects import AttributeValue, Device, DeviceId, NodeSelection, ResourceSlice
from kubeallot.dra.selectors import compile_selector


class CounterKey(NamedTuple):
    # The slice or the pool within which the set's name means one set.
    scope: str
    counter_set: str
    counter: str


def counter_scope(source: ResourceSlice, release: Release) -> str:
    return str(source.pool_id) if release.has(Behaviour.DRA_COUNTERS_SPAN_POOL) else source.name


def taint_text(taint: Taint) -> str:
    """As kubectl writes it."""
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"


class PoolDevice:
    __slots__ = ("_release", "_verdicts", "counters", "id", "is_shared", "source", "spec", "taints")

    def __init__(self, source: ResourceSlice, spec: Device, release: Release) -> None:
        self.id = DeviceId(source.spec.driver, source.spec.pool.name, spec.name)
        self.source = source
        self.spec = spec
        self.is_shared = spec.allow_multiple_allocations and release.enabled(Gate.DRA_CONSUMABLE_CAPACITY)
        # The taints in the slice. The inventory adds those of DeviceTaintRules.
        self.taints: tuple[Taint, ...] = spec.taints
        # What an allocation of the device draws, in billionths.
        self.counters = {
            CounterKey(counter_scope(source, release), use.counter_set, name): counter.value.nano
            for use in spec.consumes_counters
            for name, counter in use.counters.items()
        }
        self._release = release
        self._verdicts: dict[str, bool | SelectorError] = {}

    @property
    def node_selection(self) -> NodeSelection:
        return self.spec if self.source.spec.per_device_node_selection else self.source.spec

    def reaches(self, node: Node) -> bool:
        return self.node_selection.reaches(node)

    def verdict(self, expression: str) -> bool | SelectorError:
        """What a selector says of this device."""
        verdict = self._verdicts.get(expression)
        if verdict is None:
            program = compile_selector(expression, self._release)
            verdict = program if isinstance(program, SelectorError) else program(self.id.driver, self.spec)
            self._verdicts[expression] = verdict
        return verdict

    def attribute(self, qualified_name: str) -> AttributeValue | None:
        """Look up an attribute. In a slice, a name without a domain is in the driver's domain."""
        attribute = self.spec.attributes.get(qualified_name)
        domain, _, name = qualified_name.partition("/")
        if attribute is None and domain == self.id.driver:
            attribute = self.spec.attributes.get(name)
        return next(iter(attribute.values), None) if attribute else None
