"""NodeResourceTopology: amounts for each NUMA node, and what the topology manager would make of them."""

import copy
import re
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import Model, from_plain
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import CPU, Container, Pod
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.release import Release
from kubeallot.api.requests import Amounts
from kubeallot.topology.hints import Hints, TopologyHint, counted_hints, fewest_nodes, nodes_of
from kubeallot.topology.machine import Machine, NumaNode
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.memory_policy import is_memory
from kubeallot.topology.outcome import Admission, Demand
from kubeallot.topology.pinning import asked, init_container_names, may_be_pinned, whole_cpus

_ZONE_NUMBER = re.compile(r"(?:.*\D)?([0-9]{1,3})")
_OLD_POLICIES = {
    "SingleNUMANode": "single-numa-node",
    "Restricted": "restricted",
    "BestEffort": "best-effort",
}


class _Attribute(Model, frozen=True):
    name: str
    value: str | int | bool = ""


class _Resource(Model, frozen=True):
    name: str
    capacity: Quantity = ZERO
    allocatable: Quantity = ZERO
    available: Quantity = ZERO


class _Zone(Model, frozen=True):
    name: str
    type: str = "Node"
    resources: tuple[_Resource, ...] = ()


class _Report(Model, frozen=True):
    zones: tuple[_Zone, ...] = ()
    attributes: tuple[_Attribute, ...] = ()
    topology_policies: tuple[str, ...] = ()


class Stock(msgspec.Struct, frozen=True):
    """Of one resource, by NUMA node, in whole CPUs, bytes or devices."""

    capacity: dict[int, int]
    allocatable: dict[int, int]
    free: dict[int, int]


class Zones:
    """A hint provider that counts. `config`, where the kubelet's is known, stands above the object."""

    def __init__(self, document: Document, config: KubeletConfig | None, release: Release) -> None:
        self._release = release
        try:
            report = from_plain(document.plain, _Report)
            zones = _numbered(report)
            self.numa_nodes = sorted(zones)
            self.stocks = _stocks(zones)
            self.config = config or _reported_settings(report)
            machine = Machine((), tuple(map(NumaNode, self.numa_nodes)))
            self._managers = ResourceManagers(machine, _topology_settings(self.config), release)
        except InputError as error:
            subject = f"{document.kind} {document.plain['metadata']['name']}"
            raise error.within(file=document.file, subject=subject) from None
        self._managers.add_hint_provider(self)
        # By pod UID, then container: where the topology manager put it.
        self.chosen: dict[str, dict[str, tuple[int, ...]]] = {}

    def copy(self) -> "Zones":
        twin = copy.copy(self)
        twin.chosen = {uid: dict(containers) for uid, containers in self.chosen.items()}
        machine = Machine((), tuple(map(NumaNode, self.numa_nodes)))
        twin._managers = ResourceManagers(machine, _topology_settings(self.config), self._release)
        twin._managers.add_hint_provider(twin)
        return twin

    def admit(self, pod: Pod) -> Admission:
        before = self.stocks
        admission = self._managers.admit(pod, ())
        if admission.refusal is None:
            return admission
        name = admission.facts.container
        container = next((each for each in pod.spec.all_containers if each.name == name), None)
        facts = replace(admission.facts, demands=tuple(self._demands(pod, container)))
        self.stocks = before
        return replace(admission, facts=facts)

    def hints(self, pod: Pod, container: Container | None) -> Iterator[Hints]:
        for resource, need in self._needs(pod, container).items():
            stock = self.stocks[resource]
            yield counted_hints(resource, need, stock.free, self._installed(resource), 0)

    def allocate(self, pod: Pod, container: Container, affinity: TopologyHint) -> None:
        """What an init container takes is left for the others to reuse."""
        needs = self._needs(pod, container)
        if not needs or container.name in init_container_names(pod):
            return
        nodes = nodes_of(affinity.mask or 0)
        self.chosen.setdefault(pod.uid, {})[container.name] = nodes
        for resource, need in needs.items():
            free = dict(self.stocks[resource].free)
            for node in (*nodes, *self.numa_nodes):
                taken = min(need, free[node])
                free[node], need = free[node] - taken, need - taken
            self.stocks = {**self.stocks, resource: replace(self.stocks[resource], free=free)}

    def _demands(self, pod: Pod, container: Container | None) -> Iterator[Demand]:
        for resource, need in self._needs(pod, container).items():
            yield Demand(
                resource, need, self.stocks[resource].free, fewest_nodes(need, self._installed(resource))
            )

    def _installed(self, resource: str) -> dict[int, int]:
        """What the minimum width goes by: reserved CPUs count, and reserved memory does not."""
        stock = self.stocks[resource]
        return stock.allocatable if is_memory(resource) else stock.capacity

    def _needs(self, pod: Pod, container: Container | None) -> Amounts:
        def amounts(each: Container) -> Amounts:
            sizes = {name: size.value for name, size in each.resources.requests.items()}
            return sizes | {CPU: whole_cpus(each)}

        needs = asked(pod, container, amounts)
        return {name: need for name, need in needs.items() if need and self._is_aligned(pod, name)}

    def _is_aligned(self, pod: Pod, resource: str) -> bool:
        if resource not in self.stocks:
            return False
        if resource == CPU:
            is_managed = self.config.cpu_manager_policy == "static"
        elif is_memory(resource):
            is_managed = self.config.memory_manager_policy == "Static"
        else:
            return "/" in resource
        return is_managed and may_be_pinned(pod, self._release)


def _numbered(report: _Report) -> dict[int, _Zone]:
    zones = {}
    for zone in (each for each in report.zones if each.type == "Node"):
        match = _ZONE_NUMBER.fullmatch(zone.name)
        if match is None or int(match[1]) in zones:
            raise InputError(
                f'"{zone.name}" names no NUMA node of its own', field="zones", hint="write node-0"
            )
        zones[int(match[1])] = zone
    if not zones:
        raise InputError("lists no zone of type Node", field="zones")
    return dict(sorted(zones.items()))


def _stocks(zones: dict[int, _Zone]) -> dict[str, Stock]:
    stocks: dict[str, Stock] = {}
    for number, zone in zones.items():
        for each in zone.resources:
            stock = stocks.setdefault(each.name, Stock(*(dict.fromkeys(zones, 0) for _ in range(3))))
            allocatable = each.allocatable.milli // 1000 or each.capacity.milli // 1000
            stock.capacity[number] = max(each.capacity.milli // 1000, allocatable)
            stock.allocatable[number] = allocatable
            stock.free[number] = max(each.available.milli // 1000, 0)
    return stocks


def _topology_settings(config: KubeletConfig) -> KubeletConfig:
    return KubeletConfig(
        topology_manager_policy=config.topology_manager_policy,
        topology_manager_scope=config.topology_manager_scope,
        topology_manager_policy_options=config.topology_manager_policy_options,
    )


def _reported_settings(report: _Report) -> KubeletConfig:
    """It names no CPU or memory policy, so whatever the zones list is taken to be pinned."""
    stated = {each.name: str(each.value) for each in report.attributes}
    old = next(iter(report.topology_policies), "")
    policy = next((new for prefix, new in _OLD_POLICIES.items() if old.startswith(prefix)), "none")
    return KubeletConfig(
        cpu_manager_policy="static",
        memory_manager_policy="Static",
        kube_reserved={CPU: Quantity.parse(1)},
        topology_manager_policy=stated.get("topologyManagerPolicy", policy),
        topology_manager_scope=stated.get(
            "topologyManagerScope", "pod" if "PodLevel" in old else "container"
        ),
        # A kubelet that runs has a limit that allows its machine.
        topology_manager_policy_options={"max-allowable-numa-nodes": str(max(len(report.zones), 8))},
    )
