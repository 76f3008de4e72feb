"""Reads `--node-files` and `--kube-version` as what nodes come back with, and not as what they are now."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from kubeallot.inputs.nodes.node_files import add_node_files
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.node_changes import NodeUpgrade
from kubeallot.simulation.snapshot import NodeFiles, Snapshot


def read_upgrades(
    cluster: Cluster, nodes: Collection[str], node_files: Sequence[str], version: str | None
) -> tuple[Cluster, dict[str, NodeUpgrade], list[str]]:
    """Return the cluster before the upgrade of these nodes, what each comes back with, and warnings.

    The files describe any other node as it is now. The control plane is upgraded before the nodes are.
    """
    snapshot = cluster.snapshot
    # Among a snapshot's own files, a pool's folder would only fill in what is unknown.
    new = Snapshot(nodes=snapshot.nodes)
    add_node_files(new, node_files)
    described = replace(snapshot, node_files=dict(snapshot.node_files), warnings=[])
    add_node_files(described, node_files)
    others = {name: files for name, files in described.node_files.items() if name not in nodes}
    before = replace(
        snapshot, node_files=snapshot.node_files | others, server_version=version or snapshot.server_version
    )
    upgrades = {
        name: NodeUpgrade(new.node_files.get(name, NodeFiles()), version)
        for name in nodes
        if version or name in new.node_files
    }
    if not (node_files or version):
        return cluster, upgrades, []
    changed = Cluster(
        before,
        version=None if version else cluster.version,
        gates=cluster.gates,
        scheduler_config=cluster.scheduler_config,
    )
    return changed, upgrades, new.warnings
