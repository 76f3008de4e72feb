"""Keeps a pod off nodes that lack the resources that it requests."""

from msgspec.structs import asdict

from kubeallot.api.pod import CPU, MEMORY
from kubeallot.kubelet.node_info import PODS, demand
from kubeallot.kubelet.predicates import Shortage
from kubeallot.scheduler.framework import Figures, Plugin, Status, unschedulable
from kubeallot.scheduler.node_info import NodeInfo

# Upstream lists the rest in a map's random order; here they go by name.
_LISTED_FIRST = {PODS: 0, CPU: 1, MEMORY: 2, "ephemeral-storage": 3}


class NodeResourcesFit(Plugin):
    name = "NodeResourcesFit"

    def pre_filter(self) -> Status | None:
        asked = {PODS: 1, **demand(self.pod)}
        order = sorted(asked, key=lambda each: (_LISTED_FIRST.get(each, len(_LISTED_FIRST)), each))
        self._asked = tuple((each, asked[each]) for each in order if asked[each] > 0)
        return None

    def shortages(self, info: NodeInfo) -> list[Shortage]:
        allocatable, requested = info.allocatable, info.requested
        return [
            Shortage(resource, amount, requested.get(resource, 0), allocatable.get(resource, 0))
            for resource, amount in self._asked
            if amount > allocatable.get(resource, 0) - requested.get(resource, 0)
        ]

    def filter(self, info: NodeInfo) -> Status | None:
        short = [each.resource for each in self.shortages(info)]
        reasons = ["Too many pods" if each == PODS else f"Insufficient {each}" for each in short]
        return unschedulable(*reasons) if reasons else None

    def figures(self, info: NodeInfo) -> Figures:
        """The message lists every resource that is short. The figures are those of the first."""
        return asdict(self.shortages(info)[0])
