"""The plugins that filter and score. A profile says which of them run, and in which order."""

from kubeallot.scheduler.framework import Plugin
from kubeallot.scheduler.plugins.dynamic_resources import DynamicResources
from kubeallot.scheduler.plugins.image_locality import ImageLocality
from kubeallot.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from kubeallot.scheduler.plugins.node_affinity import NodeAffinityPlugin
from kubeallot.scheduler.plugins.node_declared_features import NodeDeclaredFeatures
from kubeallot.scheduler.plugins.node_name import NodeName
from kubeallot.scheduler.plugins.node_ports import NodePorts
from kubeallot.scheduler.plugins.node_resources_balanced_allocation import NodeResourcesBalancedAllocation
from kubeallot.scheduler.plugins.node_resources_fit import NodeResourcesFit
from kubeallot.scheduler.plugins.node_unschedulable import NodeUnschedulable
from kubeallot.scheduler.plugins.node_volume_limits import NodeVolumeLimits
from kubeallot.scheduler.plugins.pod_topology_spread import PodTopologySpread
from kubeallot.scheduler.plugins.scheduling_gates import SchedulingGates
from kubeallot.scheduler.plugins.taint_toleration import TaintToleration
from kubeallot.scheduler.plugins.volume_binding import VolumeBinding
from kubeallot.scheduler.plugins.volume_restrictions import VolumeRestrictions
from kubeallot.scheduler.plugins.volume_zone import VolumeZone

PLUGINS: tuple[type[Plugin], ...] = (
    SchedulingGates,
    NodeUnschedulable,
    NodeName,
    TaintToleration,
    NodeAffinityPlugin,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    DynamicResources,
    NodeResourcesBalancedAllocation,
    ImageLocality,
    NodeDeclaredFeatures,
)
