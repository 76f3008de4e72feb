"""Keeps a pod off nodes where one of its host ports is taken."""

from kubeallot.scheduler.framework import SKIP, Figures, Plugin, PluginStatus, unschedulable
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet

_TAKEN = unschedulable("node(s) didn't have free ports for the requested pod ports")


class NodePorts(Plugin):
    name = "NodePorts"

    def pre_filter(self) -> PluginStatus | None:
        self._ports = tuple(self.pod.spec.host_ports)
        return None if self._ports else SKIP

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        return _TAKEN if self.figures(info) else None

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        return self.context.cache.remember((self.name, self._ports), nodes, self.filter)

    def figures(self, info: NodeInfo) -> Figures:
        for port in self._ports:
            for neighbour in info.pods:
                if any(map(port.collides_with, neighbour.spec.host_ports)):
                    return {"port": port.host_port, "holder": neighbour.full_name}
        return {}
