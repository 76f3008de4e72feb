"""The NUMA maps that go with a plan."""

from kubeallot.questions.plan.results import Plan
from kubeallot.questions.status.answer import NodeState, status
from kubeallot.simulation.cluster import Cluster


def mapped_nodes(cluster: Cluster, plan: Plan) -> list[NodeState]:
    """Those of the plan's nodes whose hardware is known, as they are before it."""
    names = [
        each.name
        for each in plan.nodes
        if cluster.files(each.name).machine or cluster.objects.topology_report(each.name)
    ]
    return status(cluster, names).nodes if names else []
