"""How many nodes could be removed before and after a plan, by the search of `drain --most`."""

from collections.abc import Sequence

from kubeallot.api.pod import Pod
from kubeallot.questions.drain.answer import chosen_nodes, drain_most
from kubeallot.questions.drain.play import DrainOptions
from kubeallot.questions.plan.results import NodesFreed, Plan
from kubeallot.questions.plan.templates import Templates
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.state import ClusterState


def count_nodes_freed(
    cluster: Cluster, plan: Plan, templates: Templates, started: Sequence[Pod]
) -> NodesFreed:
    """`started` are the Pending pods that get a node during the plan.

    An evicted pod is replaced from its template, so the templates are taken to get the new sizes too.
    """
    state = ClusterState(cluster)
    for step in plan.steps:
        if step.send:
            state.resize(f"{step.namespace}/{step.pod}", step.patch)
            state.recount_quotas()
    victims = [pod for each in plan.pending_pods for name in each.preempts if (pod := state.get(name))]
    for pod in victims:
        state.delete(pod)
    for pod in started:
        state.put(pod)
    for change in templates.changes:
        if change.workload:
            for workload in (change.workload, *cluster.objects.index.replica_sets_of(change.key)):
                state.put(change.applied_to(workload))
    if victims:
        # Their replacements need a node too.
        state.settle()
    before, after = _removable(cluster), _removable(state.as_cluster())
    return NodesFreed(before=len(before), after=len(after), nodes=after)


def _removable(cluster: Cluster) -> list[str]:
    return drain_most(cluster, chosen_nodes(cluster, (), None), DrainOptions()).removable or []
