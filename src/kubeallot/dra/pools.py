"""The cluster's classes and slices, and the pools that they make as seen from one node."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from kubeallot.api.forkable import ForkableDict
from kubeallot.api.node import Node
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.dra.extended_resources import classes_by_resource
from kubeallot.dra.gates import taint_rule_gates_missed
from kubeallot.dra.objects import DeviceClass, DeviceTaintRule, PoolId, ResourceSlice, TaintSelector
from kubeallot.dra.pool_device import CounterKey, PoolDevice, counter_scope

K = TypeVar("K")
V = TypeVar("V")


class Pool(msgspec.Struct, frozen=True):
    """The newest generation of a pool."""

    id: PoolId
    generation: int
    slices_seen: int
    slices_declared: int
    # The devices in the slices that reach the node, in the order of the search: slices by name, then as
    # listed.
    devices: list[PoolDevice]
    # The devices that consume from `counters`, whichever node they serve.
    counter_consumers: list[PoolDevice]
    counters: dict[CounterKey, int]
    # Why the pool is invalid, if it is.
    fault: str

    @property
    def is_complete(self) -> bool:
        return self.slices_seen == self.slices_declared


@dataclass(slots=True)
class _PoolCache:
    """The pools worked out from one state of an inventory. Forks share it until they change."""

    by_node: dict[str, tuple[Node, list[Pool]]] = field(default_factory=dict)
    broken_with_counters: list[Pool] | None = None


class Inventory:
    """The DeviceClasses, ResourceSlices and DeviceTaintRules of a cluster.

    Forks share their containers and caches, so a change replaces a container instead of editing it.
    """

    def __init__(self, release: Release) -> None:
        self.release = release
        self.classes: Mapping[str, DeviceClass] = {}
        self.taint_rules: Mapping[str, DeviceTaintRule] = {}
        # The name of the class that serves each extended resource. It is empty while the gate is off.
        self.extended_resources: Mapping[str, str] = {}
        self.slices: ForkableDict[str, ResourceSlice] = ForkableDict()
        # Slices by name, under their node's name; under "" if they are not tied to one.
        self._by_node: ForkableDict[str, dict[str, ResourceSlice]] = ForkableDict()
        self._by_pool: ForkableDict[PoolId, dict[str, ResourceSlice]] = ForkableDict()
        # By the slice's name. An entry counts only for the very slice that it was made from.
        self._devices: dict[str, tuple[ResourceSlice, list[PoolDevice]]] = {}
        self._cache = _PoolCache()

    def fork(self) -> "Inventory":
        twin = copy(self)
        twin.slices = self.slices.fork()
        twin._by_node, twin._by_pool = self._by_node.fork(), self._by_pool.fork()
        return twin

    def put(self, item: DeviceClass | ResourceSlice | DeviceTaintRule) -> None:
        if isinstance(item, ResourceSlice):
            self._remove_slice(item.name)
            self.slices[item.name] = item
            self._by_node[item.spec.node_name] = self._by_node.get(item.spec.node_name, {}) | {
                item.name: item
            }
            self._by_pool[item.pool_id] = self._by_pool.get(item.pool_id, {}) | {item.name: item}
        elif isinstance(item, DeviceClass):
            self._set_classes_and_rules({**self.classes, item.name: item}, self.taint_rules)
        else:
            self._set_classes_and_rules(self.classes, {**self.taint_rules, item.name: item})

    def remove(self, kind: str, name: str) -> None:
        if kind == "ResourceSlice":
            self._remove_slice(name)
        elif kind == "DeviceClass":
            self._set_classes_and_rules(_without(self.classes, name), self.taint_rules)
        elif kind == "DeviceTaintRule":
            self._set_classes_and_rules(self.classes, _without(self.taint_rules, name))

    def _set_classes_and_rules(
        self, classes: Mapping[str, DeviceClass], rules: Mapping[str, DeviceTaintRule]
    ) -> None:
        # A rule may select by class, so either kind can change which devices are tainted.
        if rules or self.taint_rules:
            self._devices, self._cache = {}, _PoolCache()
        if classes is not self.classes and self.release.enabled(Gate.DRA_EXTENDED_RESOURCE):
            self.extended_resources = classes_by_resource(classes.values())
        self.classes, self.taint_rules = classes, rules

    def _remove_slice(self, name: str) -> None:
        self._cache = _PoolCache()
        if old := self.slices.get(name):
            del self.slices[name]
            self._devices.pop(name, None)
            _remove_from_group(self._by_node, old.spec.node_name, name)
            _remove_from_group(self._by_pool, old.pool_id, name)

    def all_pools(self) -> list[Pool]:
        """Whole pools, whichever nodes they serve."""
        groups = (_newest(slices.values()) for _, slices in sorted(self._by_pool.flattened().items()))
        return [self._pool(slices, slices) for slices in groups]

    def pools_on(self, node: Node) -> list[Pool]:
        """In the order of the search: by name, with those that have binding conditions last."""
        view = self._cache.by_node.get(node.name)
        if view is None or view[0] is not node:
            pools = {pool.id: pool for pool in self._gather(node)}
            if self.release.has(Behaviour.DRA_COUNTER_SLICES_REACH_EVERY_NODE):
                pools = {pool.id: pool for pool in self._broken_with_counters()} | pools
            ordered = sorted(pools.values(), key=lambda pool: (_has_binding_conditions(pool), pool.id))
            view = self._cache.by_node[node.name] = node, ordered
        return view[1]

    def devices_of_class(self, class_name: str, node: Node) -> list[PoolDevice]:
        """Return the class's devices that the node can use, whether they are free or not."""
        expressions = [each.cel.expression for each in self.classes[class_name].spec.selectors]
        return [
            device
            for pool in self.pools_on(node)
            for device in pool.devices
            if device.reaches(node) and all(device.verdict(each) is True for each in expressions)
        ]

    def _gather(self, node: Node) -> Iterator[Pool]:
        by_pool: dict[PoolId, list[ResourceSlice]] = {}
        for group in {node.name, ""}:
            for each in self._by_node.get(group, {}).values():
                if self._reaches(each, node):
                    by_pool.setdefault(each.pool_id, []).append(each)
        for pool_id, slices in by_pool.items():
            local = whole = _newest(slices)
            declared = local[0].spec.pool
            if len(local) != declared.resource_slice_count and self.release.has(
                Behaviour.DRA_POOLS_SPAN_NODES
            ):
                whole = _newest(self._by_pool[pool_id].values())
            if whole[0].spec.pool.generation == declared.generation:
                yield self._pool(local, whole)

    def _reaches(self, each: ResourceSlice, node: Node) -> bool:
        spec = each.spec
        is_counter_slice = bool(spec.shared_counters) and self.release.has(Behaviour.DRA_COUNTERS_SPAN_POOL)
        needs_gate = spec.per_device_node_selection or is_counter_slice
        if needs_gate and not self.release.enabled(Gate.DRA_PARTITIONABLE_DEVICES):
            return False
        if spec.per_device_node_selection:
            return any(device.reaches(node) for device in spec.devices)
        return spec.reaches(node)

    def _broken_with_counters(self) -> list[Pool]:
        """Return the unusable pools that have counters, without their devices.

        In some releases these make a request for all devices fail on every node.
        """
        if self._cache.broken_with_counters is None:
            pools = self.all_pools() if self.release.enabled(Gate.DRA_PARTITIONABLE_DEVICES) else []
            self._cache.broken_with_counters = [
                msgspec.structs.replace(pool, devices=[], counter_consumers=[])
                for pool in pools
                if pool.counters and (pool.fault or not pool.is_complete)
            ]
        return self._cache.broken_with_counters

    def _pool(self, local: list[ResourceSlice], whole: list[ResourceSlice]) -> Pool:
        declared = local[0].spec.pool
        devices = [device for each in local for device in self._devices_of(each)]
        counter_consumers = [device for each in whole for device in self._devices_of(each) if device.counters]
        counters = {
            CounterKey(counter_scope(each, self.release), counter_set.name, name): counter.value.nano
            for each in whole
            for counter_set in each.spec.shared_counters
            for name, counter in counter_set.counters.items()
        }
        fault = _repeated("device name", (device.id.device for device in devices))
        pooled = self.release.has(Behaviour.DRA_COUNTERS_SPAN_POOL)
        if pooled and len(whole) != declared.resource_slice_count:
            fault = ""  # An incomplete pool is not judged.
        elif pooled and self.release.enabled(Gate.DRA_PARTITIONABLE_DEVICES):
            fault = fault or _counter_fault(whole, counter_consumers, counters)
        seen = len(whole), declared.resource_slice_count
        return Pool(local[0].pool_id, declared.generation, *seen, devices, counter_consumers, counters, fault)

    def _devices_of(self, source: ResourceSlice) -> list[PoolDevice]:
        cached = self._devices.get(source.name)
        if cached is None or cached[0] is not source:
            devices = [PoolDevice(source, each, self.release) for each in source.spec.devices]
            rules = {} if taint_rule_gates_missed(self.release) else self.taint_rules
            for _, rule in sorted(rules.items()):
                for device in devices:
                    if self._selects(rule.spec.device_selector, device):
                        device.taints += (rule.spec.taint,)
            cached = self._devices[source.name] = source, devices
        return cached[1]

    def _selects(self, selector: TaintSelector | None, device: PoolDevice) -> bool:
        """Return whether a DeviceTaintRule applies to the device. A CEL selector that fails does not."""
        if selector is None:
            return self.release.has(Behaviour.DRA_TAINT_RULE_WITHOUT_SELECTOR_TAINTS_ALL)
        named = (selector.driver, selector.pool, selector.device)
        if any(wanted not in ("", actual) for wanted, actual in zip(named, device.id, strict=True)):
            return False
        selectors = selector.selectors
        if selector.device_class_name:
            if selector.device_class_name not in self.classes:
                return False
            selectors += self.classes[selector.device_class_name].spec.selectors
        return all(device.verdict(each.cel.expression) is True for each in selectors)


def _without(objects: Mapping[str, V], name: str) -> dict[str, V]:
    return {key: each for key, each in objects.items() if key != name}


def _remove_from_group(groups: ForkableDict[K, dict[str, ResourceSlice]], key: K, name: str) -> None:
    if others := _without(groups[key], name):
        groups[key] = others
    else:
        del groups[key]


def _newest(slices: Iterable[ResourceSlice]) -> list[ResourceSlice]:
    by_name = sorted(slices, key=lambda each: each.name)
    generation = max(each.spec.pool.generation for each in by_name)
    return [each for each in by_name if each.spec.pool.generation == generation]


def _has_binding_conditions(pool: Pool) -> bool:
    return any(device.spec.binding_conditions for device in pool.devices)


def _repeated(what: str, names: Iterable[str]) -> str:
    return next((f"duplicate {what} {name}" for name, count in Counter(names).items() if count > 1), "")


def _counter_fault(
    slices: list[ResourceSlice], counter_consumers: list[PoolDevice], counters: dict[CounterKey, int]
) -> str:
    sets = [counter_set.name for each in slices for counter_set in each.spec.shared_counters]
    for key in (key for device in counter_consumers for key in device.counters if key not in counters):
        if key.counter_set in sets:
            return f"counter {key.counter} not found in counter set {key.counter_set}"
        return f"counter set {key.counter_set} not found"
    return _repeated("counter set name", sets)
