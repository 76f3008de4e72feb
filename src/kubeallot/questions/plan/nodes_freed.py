"""How many nodes could be removed before and after a plan, by the search of `drain --most`."""

from collections.abc import Sequence

from kubeallot.api.pod import Pod
from kubeallot.questions.drain.answer import chosen_nodes, drain_most
from kubeallot.questions.drain.play import DrainOptions
from kubeallot.questions.plan.outcome_state import state_after
from kubeallot.questions.plan.results import NodesFreed, Plan
from kubeallot.questions.plan.templates import Templates
from kubeallot.simulation.cluster import Cluster


def count_nodes_freed(
    cluster: Cluster, plan: Plan, templates: Templates, started: Sequence[Pod]
) -> NodesFreed:
    """`started` are the Pending pods that get a node during the plan.

    An evicted pod is replaced from its template, so the templates are taken to get the new sizes too.
    """
    state = state_after(cluster, plan, started)
    for change in templates.changes:
        if change.workload:
            for workload in (change.workload, *cluster.objects.index.replica_sets_of(change.key)):
                state.put(change.applied_to(workload))
    before, after = _removable(cluster), _removable(state.as_cluster())
    return NodesFreed(before=len(before), after=len(after), nodes=after)


def _removable(cluster: Cluster) -> list[str]:
    return drain_most(cluster, chosen_nodes(cluster, (), None), DrainOptions()).removable or []
