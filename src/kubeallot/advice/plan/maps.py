"""The NUMA maps that go with a plan."""

from kubeallot.advice.plan.results import Plan
from kubeallot.advice.status import NodeState, status
from kubeallot.cluster.cluster import Cluster
from kubeallot.cluster.placing.placer import topology_reports


def mapped_nodes(cluster: Cluster, plan: Plan) -> list[NodeState]:
    """Those of the plan's nodes whose hardware is known, as they are before it."""
    reports = topology_reports(cluster)
    names = [each.name for each in plan.nodes if cluster.files(each.name).machine or each.name in reports]
    return status(cluster, names).nodes if names else []
