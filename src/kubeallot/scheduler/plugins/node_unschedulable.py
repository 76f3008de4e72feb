"""Keeps pods off a cordoned node, unless they tolerate the cordon's taint."""

from kubeallot.api.node import CORDON_TAINT
from kubeallot.scheduler.framework import SKIP, Plugin, PluginStatus, unresolvable
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet

_CORDONED = unresolvable("node(s) were unschedulable")


class NodeUnschedulable(Plugin):
    name = "NodeUnschedulable"

    def pre_filter(self) -> PluginStatus | None:
        return SKIP if any(each.tolerates(CORDON_TAINT) for each in self.pod.spec.tolerations) else None

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        return _CORDONED if info.node.spec.unschedulable else None

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        return self.context.cache.remember_of_nodes(self.name, self.filter)
