"""The Pending pods of a cluster, which compete for whatever a remedy frees."""

from collections.abc import Iterable

from kubeallot.api.pod import Pod
from kubeallot.simulation import placement
from kubeallot.simulation.state import ClusterState


def pending_pods(state: ClusterState) -> list[Pod]:
    """Return the pods that wait for a node, in the order of the scheduler's queue."""
    return placement.in_queue_order(state.objects.pods_on(""))


def offer_node(state: ClusterState, node: str, pods: Iterable[Pod]) -> list[Pod]:
    """Schedule the Pending pods that the node can now take, and return the pods that they preempt."""
    victims: list[Pod] = []
    for pod in pods:
        scheduler = state.objects.scheduler
        priority = pod.spec.priority or 0
        if not scheduler.filter(pod, [node])[node].refusal or (
            any((each.spec.priority or 0) < priority for each in state.objects.pods_on(node))
            and scheduler.schedule(pod, [node]).victims
        ):
            victims += placement.schedule(state, pod).victims
    return victims


def invites_preemption(before: ClusterState, after: ClusterState, node: str) -> bool:
    """Say whether a change to the node lets a Pending pod preempt a pod that it would have left alone."""
    victims = {each.uid for each in offer_node(after.fork(), node, pending_pods(after))}
    if victims:
        victims -= {each.uid for each in offer_node(before.fork(), node, pending_pods(before))}
    return bool(victims)
