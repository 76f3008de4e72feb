"""The whole cluster as a plan leaves it, for the questions that are asked after the plan."""

from collections.abc import Sequence

from kubeallot.api.pod import Pod
from kubeallot.questions.plan.results import Plan
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.state import ClusterState


def state_after(cluster: Cluster, plan: Plan, started: Sequence[Pod]) -> ClusterState:
    """`started` are the Pending pods that get a node during the plan."""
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
    if victims:
        # Their replacements need a node too.
        state.settle()
    return state
