"""A device in its slice, with what is worked out once and kept until the slice changes."""

from typing import NamedTuple

from kubeallot.api.node import Node
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.selectors import Taint
from kubeallot.dra.cel.interface import SelectorError
from kubeallot.dra.objects import AttributeValue, Device, DeviceId, Reach, ResourceSlice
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


class Offer:
    __slots__ = ("_release", "_verdicts", "counters", "device", "id", "is_shared", "source", "taints")

    def __init__(self, source: ResourceSlice, device: Device, release: Release) -> None:
        self.id = DeviceId(source.spec.driver, source.spec.pool.name, device.name)
        self.source = source
        self.device = device
        self.is_shared = device.allow_multiple_allocations and release.enabled(Gate.DRA_CONSUMABLE_CAPACITY)
        # The slice's own; the inventory adds those of DeviceTaintRules.
        self.taints: tuple[Taint, ...] = device.taints
        # What an allocation of the device draws, in billionths.
        self.counters = {
            CounterKey(counter_scope(source, release), use.counter_set, name): counter.value.nano
            for use in device.consumes_counters
            for name, counter in use.counters.items()
        }
        self._release = release
        self._verdicts: dict[str, bool | SelectorError] = {}

    @property
    def reach(self) -> Reach:
        return self.device if self.source.spec.per_device_node_selection else self.source.spec

    def reaches(self, node: Node) -> bool:
        return self.reach.reaches(node)

    def verdict(self, expression: str) -> bool | SelectorError:
        """What a selector says of this device."""
        verdict = self._verdicts.get(expression)
        if verdict is None:
            program = compile_selector(expression, self._release)
            verdict = program if isinstance(program, SelectorError) else program(self.id.driver, self.device)
            self._verdicts[expression] = verdict
        return verdict

    def attribute(self, qualified_name: str) -> AttributeValue | None:
        """A name without a domain is in the driver's."""
        attribute = self.device.attributes.get(qualified_name)
        domain, _, name = qualified_name.partition("/")
        if attribute is None and domain == self.id.driver:
            attribute = self.device.attributes.get(name)
        return next(iter(attribute.values), None) if attribute else None
