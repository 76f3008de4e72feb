"""Binds pods to nodes one at a time, as the scheduler does, and gives them their devices."""

from collections import Counter
from typing import NamedTuple

from kubeallot.api.node import Node
from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.api.release import Behaviour
from kubeallot.dra.cluster_devices import ClusterDevices, DeviceFit
from kubeallot.dra.problem import Failure
from kubeallot.kubelet.node_info import NodeInfo, demand
from kubeallot.simulation.filters import first_refusal, offered

# Up to here the scheduler weighs every node. Beyond, it weighs a sample that moves on with each pod.
MOST_NODES_WEIGHED = 100


class Binding(NamedTuple):
    """`node` is None, and `message` says why, for a pod that is unschedulable."""

    node: str | None
    message: str | None = None
    warnings: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()


class Scheduler:
    def __init__(self, devices: ClusterDevices) -> None:
        self.devices = devices
        self.nodes: dict[str, Node] = {}
        self._ledgers: dict[str, NodeInfo] = {}
        self._order: list[str] = []
        self._next = 0

    def put_node(self, node: Node) -> None:
        if node.name not in self.nodes:
            self._order.append(node.name)
        self.nodes[node.name] = node

    def schedule(self, pod: Pod) -> Binding:
        """The pod needs a UID. One that names its node bypasses the scheduler, and so gets no devices."""
        if pod.spec.node_name:
            self._ledger(pod.spec.node_name).put(pod)
            return Binding(pod.spec.node_name)
        if not self.nodes:
            return Binding(None, "no nodes available to schedule pods")
        if isinstance(claims := self.devices.claims_of(pod), Failure):
            return Binding(None, self._summary(claims.message))
        feasible = self._filter(pod)
        if isinstance(feasible, Binding):
            return feasible
        name, *others = feasible
        if others:
            name = min(feasible, key=lambda name: self._rank(pod, name, feasible[name]))
        fit = feasible[name]
        self.devices.hold(pod, fit)
        self._ledger(name).put(pod)
        doubt = f"Several nodes had room; {name} is taken, and the scheduler may take another."
        return Binding(name, None, fit.warnings, (*fit.assumptions, *([doubt] if others else [])))

    def remove(self, pod: Pod, node: str) -> None:
        self._ledger(node).drop(pod.uid)
        self.devices.release_pod(pod)

    def _filter(self, pod: Pod) -> dict[str, DeviceFit] | Binding:
        """The nodes that have room, at least one; in a large cluster only the next such node."""
        feasible = {}
        reasons: Counter[str] = Counter()
        warnings: dict[str, None] = {}
        for _ in self._order:
            name = self._order[self._next]
            self._next = (self._next + 1) % len(self._order)
            if refusal := first_refusal(pod, self.nodes[name], self._ledger(name)):
                reasons.update(refusal.message.split(", "))
                continue
            fit = self.devices.fit(pod, self.nodes[name])
            if refusal := fit.refusal:
                if fit.is_error:
                    return Binding(None, refusal.message, fit.warnings)
                reasons[refusal.message] += 1
                warnings.update(dict.fromkeys(fit.warnings))
                continue
            feasible[name] = fit
            if len(self._order) > MOST_NODES_WEIGHED:
                break
        listed = ", ".join(sorted(f"{nodes} {reason}" for reason, nodes in reasons.items()))
        return feasible or Binding(None, self._summary(listed), tuple(warnings))

    def _summary(self, reasons: str) -> str:
        return f"0/{len(self.nodes)} nodes are available: {reasons}."

    def _rank(self, pod: Pod, name: str, fit: DeviceFit) -> tuple[int, float, str]:
        """Lowest wins: the earliest `firstAvailable` choices where they count, then the emptiest node."""
        scores_choices = self.devices.release.has(Behaviour.DRA_SCORES_SUBREQUESTS)
        asked, ledger = demand(pod), self._ledger(name)
        load = sum(
            (ledger.totals.get(resource, 0) + asked.get(resource, 0))
            / (offered(self.nodes[name], resource) or 1)
            for resource in (CPU, MEMORY)
        )
        return _fallbacks(fit) if scores_choices else 0, load, name

    def _ledger(self, node: str) -> NodeInfo:
        if node not in self._ledgers:
            self._ledgers[node] = NodeInfo(self.devices.release)
        return self._ledgers[node]


def _fallbacks(fit: DeviceFit) -> int:
    """How many preferred choices were passed over."""
    return sum(
        rank
        for claim in fit.claims
        if (allocation := fit.decided.get(claim.full_name))
        for request in claim.spec.devices.requests
        for rank, (name, _) in enumerate(request.asks)
        if any(result.request == name for result in allocation.devices.results)
    )
