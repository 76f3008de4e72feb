"""How close a node came to taking a pod, so that answers can lead with the most promising nodes."""

from kubeallot.api.errors import Refusal
from kubeallot.simulation.placement_results import NodeAnswer
from kubeallot.simulation.state import ClusterState

# These say that the pod is not meant for the node. The others can change as pods come and go.
_FIXED_FILTERS = ("NodeName", "NodeAffinity", "TaintToleration", "NodeDeclaredFeatures", "VolumeZone")

Distance = tuple[int, int, int, int, int, float]


def distance(state: ClusterState, answer: NodeAnswer) -> Distance:
    """Return a key that sorts nodes from the closest to the farthest.

    A node that lacks a kind of resource altogether is farthest, then one that the pod is not meant for, then
    one that is too small even when empty. Among the rest, fewer failing filters and a smaller shortage win.
    """
    if answer.admit_result:
        return int(answer.refusal is not None), 0, 0, 0, 0, 0.0
    filters = [each.figures["filter"] for each in answer.fit.filters]
    short = (
        state.objects.scheduler.shortages(answer.pod, answer.node) if "NodeResourcesFit" in filters else []
    )
    has_no_devices = answer.fit.devices.problem is not None and not _has_devices(state, answer.node)
    return (
        2,
        sum(not each.capacity for each in short) + has_no_devices,
        sum(map(_is_fixed, answer.fit.filters)),
        sum(each.requested > each.capacity for each in short),
        len(filters),
        sum(each.missing / each.requested for each in short),
    )


def _is_fixed(refusal: Refusal) -> bool:
    """A volume that is tied to other nodes stays where it is, too."""
    return refusal.figures["filter"] in _FIXED_FILTERS or "topology" in refusal.figures


def _has_devices(state: ClusterState, node: str) -> bool:
    objects = state.objects
    return any(pool.devices for pool in objects.devices.inventory.pools_on(objects.node(node)))
