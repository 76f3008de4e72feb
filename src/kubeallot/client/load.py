"""The library's way in: a Cluster from files, or from the current kubectl context."""

import os
from collections.abc import Mapping, Sequence

from kubeallot.client.live import read_cluster
from kubeallot.client.question import EVERYTHING
from kubeallot.inputs.snapshots.files import read_snapshot
from kubeallot.simulation.cluster import Cluster


def load(
    *paths: str | os.PathLike[str],
    node_files: Sequence[str] = (),
    version: str | None = None,
    gates: Mapping[str, bool] | None = None,
    context: str | None = None,
    kubeconfig: str | None = None,
) -> Cluster:
    """Read files and snapshot folders as `-f` does; without any, the whole live cluster."""
    if paths:
        snapshot = read_snapshot([os.fspath(path) for path in paths], node_files)
    else:
        snapshot = read_cluster(EVERYTHING, context=context, kubeconfig=kubeconfig, node_files=node_files)
    return Cluster(snapshot, version=version, gates=gates)
