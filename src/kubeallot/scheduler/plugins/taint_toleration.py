"""Keeps a pod off nodes whose taints it does not tolerate, and prefers nodes with few such taints."""

from kubeallot.api.selectors import Taint, first_untolerated
from kubeallot.scheduler.framework import Figures, Plugin, Status, unresolvable
from kubeallot.scheduler.node_info import NodeInfo


class TaintToleration(Plugin):
    name = "TaintToleration"

    def pre_filter(self) -> Status | None:
        return None

    def _blocking(self, info: NodeInfo) -> Taint | None:
        return first_untolerated(
            info.node.spec.taints, self.pod.spec.tolerations, ("NoSchedule", "NoExecute")
        )

    def filter(self, info: NodeInfo) -> Status | None:
        return unresolvable("node(s) had untolerated taint(s)") if self._blocking(info) else None

    def figures(self, info: NodeInfo) -> Figures:
        taint = self._blocking(info)
        return {"taint": taint.key, "value": taint.value, "effect": taint.effect} if taint else {}
