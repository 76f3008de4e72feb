"""The library's questions that take plain manifests, which have to be read before they can be asked."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kubeallot.api.errors import check_type
from kubeallot.api.pod import Pod
from kubeallot.api.selector_syntax import parse_label_selector
from kubeallot.inputs.changes.files import changes_of
from kubeallot.inputs.snapshots.memory import snapshot_of
from kubeallot.questions.fit.answer import answer
from kubeallot.questions.fit.results import FitResult
from kubeallot.questions.plan import planner
from kubeallot.questions.plan.changes import Change
from kubeallot.questions.plan.results import Plan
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
