"""Keeps a pod off nodes whose taints it does not tolerate, and prefers nodes with few such taints."""

from collections.abc import Iterator

from kubeallot.api.release import Behaviour, Gate
from kubeallot.api.selectors import COMPARISONS, Taint, first_untolerated
from kubeallot.scheduler.framework import MAX_SCORE, Figures, Plugin, PluginStatus, normalised, unresolvable
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet, regroup, within

_UNTOLERATED = unresolvable("node(s) had untolerated taint(s)")
_BLOCKING = ("NoSchedule", "NoExecute")


class TaintToleration(Plugin):
    name = "TaintToleration"

    def pre_filter(self) -> PluginStatus | None:
        self._compares = self.context.release.may_be_enabled(Gate.TOLERATION_COMPARISONS)
        return None

    def _untolerated(self, taints: tuple[Taint, ...], effects: tuple[str, ...]) -> Taint | None:
        return first_untolerated(taints, self.pod.spec.tolerations, effects, compares=self._compares)

    def _by_taints(self) -> Groups[tuple[Taint, ...]]:
        return self.context.cache.remember_of_nodes(self.name, lambda info: info.node.spec.taints)

    def _judge(self, taints: tuple[Taint, ...]) -> PluginStatus | None:
        taint = self._untolerated(taints, _BLOCKING) if taints else None
        if taint and self.context.release.has(Behaviour.SCHEDULER_MESSAGE_NAMES_TAINT):
            return unresolvable(f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}")
        return _UNTOLERATED if taint else None

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        return self._judge(info.node.spec.taints)

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        return regroup(self._by_taints(), self._judge)

    def figures(self, info: NodeInfo) -> Figures:
        taint = self._untolerated(info.node.spec.taints, _BLOCKING)
        return {"taint": taint.key, "value": taint.value, "effect": taint.effect} if taint else {}

    def score(self, feasible: NodeSet) -> Groups[int]:
        def untolerated(taints: tuple[Taint, ...]) -> int:
            return sum(1 for taint in taints if self._untolerated((taint,), ("PreferNoSchedule",)))

        by_taints = self._by_taints()
        if not any(by_taints):
            return {MAX_SCORE: feasible}
        return normalised(regroup(within(by_taints, feasible), untolerated), reverse=True)

    def assumptions(self) -> Iterator[str]:
        gate = Gate.TOLERATION_COMPARISONS
        if self.context.release.enabled(gate):
            return
        if any(each.operator in COMPARISONS for each in self.pod.spec.tolerations):
            if self._compares:
                yield f"The pod has a Gt or Lt toleration, so the gate {gate} is taken to be on."
            else:
                yield f"Without the gate {gate}, the pod's Gt and Lt tolerations tolerate nothing."
