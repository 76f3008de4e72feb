"""One profile of the scheduler: which plugins run, with which weights and arguments."""

from itertools import pairwise
from typing import Annotated, Literal

import msgspec

from kubeallot.api.affinity import NodeAffinity, TopologySpreadConstraint
from kubeallot.api.codec import Model
from kubeallot.api.pod import CPU, MEMORY

Percentage = Annotated[int, msgspec.Meta(ge=0, le=100)]

# The extension points that change where a pod lands.
PRE_ENQUEUE, FILTER, POST_FILTER, SCORE = "preEnqueue", "filter", "postFilter", "score"

# The default plugins in their order, each with its extension points and its weight.
DEFAULT_PLUGINS: dict[str, tuple[tuple[str, ...], int]] = {
    "SchedulingGates": ((PRE_ENQUEUE,), 1),
    "PrioritySort": ((), 1),
    "NodeUnschedulable": ((FILTER,), 1),
    "NodeName": ((FILTER,), 1),
    "TaintToleration": ((FILTER, SCORE), 3),
    "NodeAffinity": ((FILTER, SCORE), 2),
    "NodePorts": ((FILTER,), 1),
    "NodeResourcesFit": ((FILTER, SCORE), 1),
    "VolumeRestrictions": ((FILTER,), 1),
    "NodeVolumeLimits": ((FILTER,), 1),
    "VolumeBinding": ((FILTER, SCORE), 1),
    "VolumeZone": ((FILTER,), 1),
    "PodTopologySpread": ((FILTER, SCORE), 2),
    "InterPodAffinity": ((FILTER, SCORE), 2),
    "DynamicResources": ((FILTER, POST_FILTER, SCORE), 2),
    "DefaultPreemption": ((POST_FILTER,), 1),
    "NodeResourcesBalancedAllocation": ((SCORE,), 1),
    "ImageLocality": ((SCORE,), 1),
    "DefaultBinder": ((), 1),
    "NodeDeclaredFeatures": ((FILTER,), 1),
}


def _defaults_at(point: str) -> dict[str, int]:
    return {name: weight for name, (points, weight) in DEFAULT_PLUGINS.items() if point in points}


class ResourceWeight(Model, frozen=True):
    name: str
    # As upstream reads it, 0 stands for 1.
    weight: Percentage = 1


_CPU_AND_MEMORY = (ResourceWeight(CPU), ResourceWeight(MEMORY))


class ShapePoint(Model, frozen=True):
    utilization: Percentage = 0
    score: Annotated[int, msgspec.Meta(ge=0, le=10)] = 0


# A shape's scores go up to 10, and a plugin's up to 100.
_SHAPE_SCALE = 10


def on_shape(shape: tuple[ShapePoint, ...], utilization: int) -> int:
    """Interpolate between the shape's points, rounding towards the point on the left."""
    if utilization <= shape[0].utilization:
        return shape[0].score * _SHAPE_SCALE
    for left, right in pairwise(shape):
        if utilization <= right.utilization:
            rise = (right.score - left.score) * _SHAPE_SCALE * (utilization - left.utilization)
            return left.score * _SHAPE_SCALE + int(rise / (right.utilization - left.utilization))
    return shape[-1].score * _SHAPE_SCALE


class RequestedToCapacityRatio(Model, frozen=True):
    shape: tuple[ShapePoint, ...] = ()


class ScoringStrategy(Model, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[ResourceWeight, ...] = _CPU_AND_MEMORY
    requested_to_capacity_ratio: RequestedToCapacityRatio = RequestedToCapacityRatio()


class NodeResourcesFitArgs(Model, frozen=True):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = ScoringStrategy("LeastAllocated")


class BalancedAllocationArgs(Model, frozen=True):
    resources: tuple[ResourceWeight, ...] = _CPU_AND_MEMORY


class PodTopologySpreadArgs(Model, frozen=True):
    default_constraints: tuple[TopologySpreadConstraint, ...] = ()
    defaulting_type: Literal["System", "List"] = "System"


class InterPodAffinityArgs(Model, frozen=True):
    hard_pod_affinity_weight: Percentage = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class NodeAffinityArgs(Model, frozen=True):
    added_affinity: NodeAffinity = NodeAffinity()


class VolumeBindingArgs(Model, frozen=True):
    shape: tuple[ShapePoint, ...] = (ShapePoint(0, 10), ShapePoint(100, 0))
    # It is accepted, and changes no answer.
    bind_timeout_seconds: int = 600


class DefaultPreemptionArgs(Model, frozen=True):
    min_candidate_nodes_percentage: Percentage = 10
    min_candidate_nodes_absolute: Annotated[int, msgspec.Meta(ge=0)] = 100


class Profile(msgspec.Struct, frozen=True):
    """With no arguments, it is the default profile."""

    # The plugins at each extension point, in their order, each with its weight.
    plugins: dict[str, dict[str, int]] = msgspec.field(
        default_factory=lambda: {
            each: _defaults_at(each) for each in (PRE_ENQUEUE, FILTER, POST_FILTER, SCORE)
        }
    )
    # 0 lets the size of the cluster decide.
    percentage_of_nodes_to_score: int = 0
    node_resources_fit: NodeResourcesFitArgs = NodeResourcesFitArgs()
    balanced_allocation: BalancedAllocationArgs = BalancedAllocationArgs()
    pod_topology_spread: PodTopologySpreadArgs = PodTopologySpreadArgs()
    inter_pod_affinity: InterPodAffinityArgs = InterPodAffinityArgs()
    node_affinity: NodeAffinityArgs = NodeAffinityArgs()
    default_preemption: DefaultPreemptionArgs = DefaultPreemptionArgs()
    volume_binding: VolumeBindingArgs = VolumeBindingArgs()
    # What the configuration asks for and kubeallot lacks.
    assumptions: tuple[str, ...] = ()
