"""How the plugins that count a node's resources see an extended resource that DRA serves."""

from collections.abc import Iterable

from kubeallot.api.pod import Pod
from kubeallot.api.release import Behaviour, Gate
from kubeallot.scheduler.framework import Context
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.resource_scoring import ScoredResource


def served_by_dra(pod: Pod, context: Context) -> tuple[str, ...]:
    """Return the pod's extended resources that a DeviceClass serves on nodes without a device plugin."""
    if not (context.release.enabled(Gate.DRA_EXTENDED_RESOURCE) and pod.spec.extended_resources):
        return ()
    return tuple(context.devices().extended_resources_of(pod))


def scored_by_devices(pod: Pod, context: Context, scored: Iterable[ScoredResource]) -> list[str]:
    """Return the scored resources whose amounts depend on claims. The cache cannot remember such scores."""
    extended = [name for name, _, _ in scored if "/" in name]
    if not (extended and context.release.has(Behaviour.DRA_SCORES_EXTENDED_RESOURCES)):
        return []
    return [name for name in served_by_dra(pod, context) if name in extended]


def with_device_counts(info: NodeInfo, resources: Iterable[str], context: Context) -> NodeInfo:
    """Return the node with its devices as the allocatable, and the allocated ones as the requested amount."""
    counted = info.with_pods()
    for name in resources:
        devices, allocated = context.devices().extended_resource_counts(name, info.node)
        if devices:
            counted.allocatable = counted.allocatable | {name: devices}
            counted.requested[name] = allocated
    return counted
