"""The DaemonSet controller: which nodes get a pod next, and which pods are deleted."""

from collections.abc import Container, Mapping, Sequence

from kubeallot.api.node import Node
from kubeallot.api.pod import Pod, PodSpec
from kubeallot.api.readiness import is_available, scaled
from kubeallot.api.selectors import first_untolerated
from kubeallot.api.workload import Workload
from kubeallot.controllers.ownership import is_active
from kubeallot.controllers.stateful_set import has_revision, rolling_update, updates_on_delete


def may_stay(spec: PodSpec, node: Node) -> bool:
    """Say whether a pod that is on the node is left there. `spec` has the controller's tolerations."""
    return (
        spec.node_name in ("", node.name)
        and spec.selects_node(node.name, node.metadata.labels)
        and not first_untolerated(node.spec.taints, spec.tolerations, ("NoExecute",))
    )


def should_run(spec: PodSpec, node: Node) -> bool:
    return may_stay(spec, node) and not first_untolerated(node.spec.taints, spec.tolerations, ("NoSchedule",))


def surge_and_unavailable(daemon_set: Workload, nodes: int) -> tuple[int, int]:
    """Return `maxSurge` and `maxUnavailable` as numbers of nodes. Unlike a Deployment's, both round up."""
    written = rolling_update(daemon_set)
    surge = scaled(written.max_surge or 0, nodes, round_up=True)
    limit = 1 if written.max_unavailable is None else written.max_unavailable
    return surge, scaled(limit, nodes, round_up=True) or int(not surge)


def next_step(
    daemon_set: Workload,
    revision: str,
    pods_by_node: Mapping[str, Sequence[Pod]],
    wanted: Container[str],
    limits: tuple[int, int],
) -> tuple[list[str], list[Pod]]:
    """Return the nodes to create pods for, and the pods to delete. The `wanted` nodes should run one.

    The real controller takes the nodes in no fixed order, and this takes them in that of `pods_by_node`.
    A node whose only pod is available affects no other node, so callers may leave such nodes out.
    """
    surge, unavailable = limits
    bare: list[str] = []
    doomed: list[Pod] = []
    # The nodes whose only pod is available and outdated, and the number of nodes that are being updated.
    outdated: list[tuple[str, Pod]] = []
    busy = 0
    is_rolling = not updates_on_delete(daemon_set)
    for node, all_pods in pods_by_node.items():
        doomed += (pod for pod in all_pods if pod.has_ended)
        pods = [pod for pod in all_pods if is_active(pod)]
        old = next((pod for pod in pods if not has_revision(pod, revision)), None)
        new = next((pod for pod in pods if has_revision(pod, revision)), None)
        doomed += (pod for pod in pods if pod is not old and pod is not new)
        if old and new:
            is_done = is_available(new) or not is_available(old)
            doomed += [old] if is_done else [] if surge else [new]
            busy += not is_available(new)
        elif old and is_rolling and is_available(old):
            outdated.append((node, old))
        elif old and is_rolling and surge and node in wanted:
            bare.append(node)
        elif old and is_rolling:
            doomed.append(old)
            busy += not surge
        elif node in wanted:
            # Without surge, a node's next pod waits until the last one is gone.
            bare += [node] if not (pods if surge else all_pods) else []
            busy += not (surge or (new and is_available(new)))
    for node, old in outdated[: max(0, (surge or unavailable) - busy)]:
        if surge and node in wanted:
            bare.append(node)
        else:
            doomed.append(old)
    return bare, doomed
