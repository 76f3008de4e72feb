"""Keeps one node's faulty files from ending a question about the whole cluster."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from msgspec.structs import replace

from kubeallot.answers.words import listing
from kubeallot.api.errors import InputError
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.unknowns import UnusableNode


class _Warns(Protocol):
    warnings: list[str]


A = TypeVar("A", bound=_Warns)


def despite_unusable_nodes(cluster: Cluster, ask: Callable[[Cluster], A]) -> A:
    """Files with which no kubelet would run cannot be true of a running node, so they are left out."""
    try:
        return ask(cluster)
    except UnusableNode as error:
        fault = str(error)
        unusable = sorted(name for name in cluster.snapshot.node_files if _is_unusable(cluster, name))
        if not unusable:
            raise
    files = {name: each for name, each in cluster.snapshot.node_files.items() if name not in unusable}
    snapshot = replace(cluster.snapshot, node_files=files)
    answer = ask(
        Cluster(
            snapshot, version=cluster.version, gates=cluster.gates, scheduler_config=cluster.scheduler_config
        )
    )
    answer.warnings.append(
        f"The files of {listing(unusable)} cannot be used, so only totals are checked there. {fault}"
    )
    return answer


def _is_unusable(cluster: Cluster, name: str) -> bool:
    try:
        _ = cluster.objects.restore(name).resource_managers
    except InputError as error:
        return isinstance(error, UnusableNode)
    return False
