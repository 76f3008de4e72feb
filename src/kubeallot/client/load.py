"""The library's entry point: a Cluster from files, from objects in memory, or from a live cluster."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kubeallot.api.errors import InputError, check_type
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.client.live import read_cluster
from kubeallot.client.question import EVERYTHING
from kubeallot.inputs.objects.in_memory import as_path, flattened
from kubeallot.inputs.snapshots.files import read_snapshot
from kubeallot.simulation.cluster import Cluster

_Source = str | os.PathLike[str] | Mapping[str, Any] | Pod | Node


def load(
    *paths: _Source | Iterable[_Source],
    node_files: Sequence[str] = (),
    version: str | None = None,
    gates: Mapping[str, bool] | None = None,
    context: str | None = None,
    kubeconfig: str | None = None,
    scheduler_config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
) -> Cluster:
    """Read files and snapshot folders as `-f` does, and take objects that are already in memory.

    An object is a dict in the API's form, which may be a List, or a typed Pod or Node. Paths, objects and
    lists of either may be mixed. With no positional argument, the whole live cluster is read.
    `scheduler_config` is a KubeSchedulerConfiguration, as a file or as a dict.
    """
    folders = [_path(each, "node_files") for each in flattened([node_files or ()])]
    check_type(str | None, 'text such as "1.34"', version=version)
    check_type(str | None, "a name", context=context)
    _check(gates is None or _are_gates(gates), "gates", "a dict of names and True or False", gates)
    if paths:
        given = list(flattened(paths))
        files = [path for each in given if (path := as_path(each)) is not None]
        snapshot = read_snapshot(files, folders, objects=[each for each in given if as_path(each) is None])
    else:
        config = None if kubeconfig is None else _path(kubeconfig, "kubeconfig")
        snapshot = read_cluster(EVERYTHING, context=context, kubeconfig=config, node_files=folders)
    scheduler = None
    if scheduler_config is not None:
        from kubeallot.inputs.scheduler_config import read_scheduler_config

        scheduler = read_scheduler_config(
            scheduler_config
            if isinstance(scheduler_config, Mapping)
            else _path(scheduler_config, "scheduler_config")
        )
    return Cluster(snapshot, version=version, gates=gates, scheduler_config=scheduler)


def _path(value: object, argument: str) -> str:
    path = as_path(value)
    _check(path is not None, argument, "a path", value)
    return path or ""


def _are_gates(gates: object) -> bool:
    return isinstance(gates, Mapping) and all(
        isinstance(name, str) and isinstance(is_on, bool) for name, is_on in gates.items()
    )


def _check(is_right: bool, argument: str, expected: str, value: object) -> None:
    if not is_right:
        raise InputError(f"expected {expected}, found {value!r:.60}", subject=argument)
