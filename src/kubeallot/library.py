"""The library's questions that take plain manifests, which have to be read before they can be asked."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from kubeallot.api.errors import InputError, check_type
from kubeallot.api.pod import Pod
from kubeallot.api.selector_syntax import parse_label_selector
from kubeallot.inputs.changes.files import changes_of
from kubeallot.inputs.manifests import read_manifest
from kubeallot.inputs.nodes.upgrades import read_upgrades
from kubeallot.inputs.objects.in_memory import as_path, flattened
from kubeallot.inputs.snapshots.memory import snapshot_of
from kubeallot.questions.drain import answer as draining
from kubeallot.questions.drain.play import DrainOptions
from kubeallot.questions.drain.results import Drain
from kubeallot.questions.fit.answer import answer
from kubeallot.questions.fit.results import FitResult
from kubeallot.questions.plan import planner
from kubeallot.questions.plan.changes import Change
from kubeallot.questions.plan.results import Plan
from kubeallot.questions.rollout import answer as rolling
from kubeallot.questions.rollout.results import Rollout
from kubeallot.questions.targets import Target
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.snapshot import Snapshot
from kubeallot.simulation.state import ClusterState, cluster_of

_Manifest = Mapping[str, Any] | Pod


def fit(
    cluster: Cluster | ClusterState,
    pod: str | Cluster | _Manifest | Iterable[_Manifest],
    *,
    namespace: str | None = "default",
    node: str | None = None,
    selector: str | None = None,
    replicas: int | None = None,
) -> list[FitResult]:
    """Return one result for each node.

    `pod` is a name such as `web-0` or `deploy/web`, a manifest as dicts or as a Pod, or what `load` made of
    one. `node` binds the pod to that node, and `selector` picks nodes by their labels.
    """
    check_type(str | None, "text", namespace=namespace, node=node, selector=selector)
    check_type(int | None, "a whole number", replicas=replicas)
    asked: Target | Snapshot
    if isinstance(pod, str):
        asked = Target.parse(pod)
    elif isinstance(pod, Cluster):
        asked = pod.snapshot
    else:
        asked = snapshot_of(pod, namespace=namespace or "default")
    labels = parse_label_selector(selector) if selector else None
    return answer(
        cluster_of(cluster), asked, namespace=namespace, node=node, selector=labels, replicas=replicas
    ).results


def plan(
    cluster: Cluster | ClusterState,
    changes: _Manifest | Iterable[Change | _Manifest] = (),
    *,
    vpa: bool = False,
    namespace: str | None = None,
    all_namespaces: bool = False,
    selector: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    ignore_budgets: bool = False,
) -> Plan:
    """Order the changes, and with `vpa` also those of the cluster's own VerticalPodAutoscalers.

    A change is what `read_changes` gives, or an edited manifest or a VerticalPodAutoscaler as a dict.
    `namespace` narrows the plan, and is that of changes which name none; with `all_namespaces` those are
    looked for everywhere. `progress` is called with the number of pods that are done, and their total.
    With `ignore_budgets`, restarts that a PodDisruptionBudget does not allow are sent too, one at a time.
    """
    check_type(str | None, "text", namespace=namespace, selector=selector)
    return planner.plan(
        cluster_of(cluster),
        changes_of(changes),
        vpa=vpa,
        namespace=namespace,
        all_namespaces=all_namespaces,
        selector=selector,
        progress=progress,
        ignore_budgets=ignore_budgets,
    )


def drain(
    cluster: Cluster | ClusterState,
    nodes: str | Iterable[str] = (),
    *,
    selector: str | None = None,
    each: bool = False,
    most: bool = False,
    force: bool = False,
    delete_emptydir_data: bool = False,
    node_files: Sequence[str] = (),
    version: str | None = None,
) -> Drain:
    """Rehearse `kubectl drain` for the named nodes, or for those that `selector` picks.

    With `each` they are drained one after another, and come back with `node_files` and `version` applied.
    With `most` it finds those of them that can be removed together. Either takes all nodes by default.
    """
    names: list[Any] = list(flattened([nodes]))
    folders: list[Any] = [as_path(folder) for folder in flattened([node_files])]
    check_type(str | None, "text", selector=selector, version=version)
    for name in names:
        check_type(str, "names", nodes=name)
    for folder in folders:
        check_type(str, "paths", node_files=folder)
    if (each and most) or (names and selector):
        raise InputError("give either each or most, and either nodes or a selector")
    if not (names or selector or each or most):
        raise InputError("name a node, or give a selector")
    if (folders or version) and not each:
        raise InputError(
            "node_files and version need each", hint="to describe nodes as they are, give them to load"
        )
    given, options = cluster_of(cluster), DrainOptions(force, delete_emptydir_data)
    chosen = draining.chosen_nodes(given, names, parse_label_selector(selector) if selector else None)
    if not each:
        return (draining.drain_most if most else draining.drain)(given, chosen, options)
    given, upgrades, warnings = read_upgrades(given, set(chosen), folders, version)
    found = draining.drain(given, chosen, options, upgrades)
    found.warnings += warnings
    return found


def rollout(
    cluster: Cluster | ClusterState,
    manifest: str | os.PathLike[str] | _Manifest | Iterable[str | os.PathLike[str] | _Manifest],
    *,
    namespace: str = "default",
) -> Rollout:
    """Rehearse `kubectl apply` of a manifest, given as paths or as dicts.

    `namespace` is for the objects that state none.
    """
    check_type(str, "text", namespace=namespace)
    given = list(flattened([manifest]))
    paths = [path for each in given if (path := as_path(each)) is not None]
    objects = [each for each in given if as_path(each) is None]
    if not given:
        raise InputError("holds no Kubernetes objects", subject="manifest")
    return rolling.rollout(cluster_of(cluster), read_manifest(paths, objects, namespace=namespace))
