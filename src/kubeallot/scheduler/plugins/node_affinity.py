"""Applies a pod's node selector and node affinity."""

from kubeallot.scheduler.framework import Plugin, Status, unresolvable
from kubeallot.scheduler.node_info import NodeInfo

_NO_MATCH = unresolvable("node(s) didn't match Pod's node affinity/selector")


class NodeAffinity(Plugin):
    name = "NodeAffinity"

    def pre_filter(self) -> Status | None:
        return None

    def filter(self, info: NodeInfo) -> Status | None:
        return None if self.pod.spec.selects_node(info.name, info.labels) else _NO_MATCH
