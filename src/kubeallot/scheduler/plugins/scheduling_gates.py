"""Keeps a pod out of the scheduling queue while it has scheduling gates."""

from kubeallot.scheduler.framework import SKIP, Figures, Plugin, PluginStatus, unresolvable
from kubeallot.scheduler.node_info import NodeInfo

# The API server writes this into the PodScheduled condition. The scheduler reports nothing of such a pod.
_GATED = unresolvable("Scheduling is blocked due to non-empty scheduling gates")


class SchedulingGates(Plugin):
    name = "SchedulingGates"

    def pre_filter(self) -> PluginStatus | None:
        return _GATED if self.pod.spec.scheduling_gates else SKIP

    def figures(self, info: NodeInfo) -> Figures:
        return {"gates": ", ".join(gate.name for gate in self.pod.spec.scheduling_gates)}
