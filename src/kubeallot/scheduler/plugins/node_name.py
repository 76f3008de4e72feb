"""Keeps a pod that names its node off every other node."""

from kubeallot.scheduler.framework import SKIP, Plugin, PluginStatus, unresolvable
from kubeallot.scheduler.node_info import NodeInfo

_OTHER_NODE = unresolvable("node(s) didn't match the requested node name")


class NodeName(Plugin):
    name = "NodeName"

    def pre_filter(self) -> PluginStatus | None:
        return None if self.pod.spec.node_name else SKIP

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        return None if info.name == self.pod.spec.node_name else _OTHER_NODE
