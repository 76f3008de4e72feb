"""The topology manager's policies: from the resources' hints to one affinity, or to none."""

from collections.abc import Collection, Sequence

from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.release import Release
from kubeallot.topology.hints import Hints, Mask, TopologyHint, mask_of, nodes_of, of_width
from kubeallot.topology.machine import Machine
from kubeallot.topology.merge import merge_preferred, merge_unpreferred
from kubeallot.topology.options import parse_topology_options

BEST_EFFORT, RESTRICTED, SINGLE_NUMA_NODE = "best-effort", "restricted", "single-numa-node"
POLICIES = ("none", BEST_EFFORT, RESTRICTED, SINGLE_NUMA_NODE)
SCOPES = ("container", "pod")


class Alignment:
    """Any policy but `none`, with its scope and options, on one machine."""

    def __init__(self, machine: Machine, config: KubeletConfig, release: Release) -> None:
        options = parse_topology_options(config.topology_manager_policy_options, release)
        self._nodes = [node.id for node in machine.numa_nodes]
        if len(self._nodes) > options.max_allowable_numa_nodes:
            raise InputError(
                f"unsupported on machines with more than {options.max_allowable_numa_nodes} NUMA Nodes",
                field="topologyManagerPolicy",
                hint="raise the option max-allowable-numa-nodes",
            )
        self._policy = config.topology_manager_policy
        self.is_per_pod = config.topology_manager_scope == "pod"
        by_distance = options.prefer_closest_numa_nodes and self._policy != SINGLE_NUMA_NODE
        self.lacks_distances = by_distance and not all(node.distances for node in machine.numa_nodes)
        self._distances: dict[int, dict[int, int]] = {}
        if by_distance and not self.lacks_distances:
            for node in machine.numa_nodes:
                self._distances[node.id] = dict(zip(self._nodes, node.distances, strict=True))

    def decide(self, lists: Sequence[Hints]) -> TopologyHint | None:
        """Where to allocate; None if the policy turns the pod away."""
        if self._policy == SINGLE_NUMA_NODE:
            return self._single_node(lists)
        affinity = merge_preferred(lists, self._nodes, self._tie_break)
        if affinity is None and self._policy == BEST_EFFORT:
            return merge_unpreferred(lists, self._nodes, self._tie_break)
        return affinity

    def _single_node(self, lists: Sequence[Hints]) -> TopologyHint | None:
        narrowed = [Hints(hints.resource, hints.masks, of_width(hints.preferred, 1)) for hints in lists]
        affinity = merge_preferred(narrowed, self._nodes, min)
        return (
            TopologyHint(preferred=True) if affinity and affinity.mask == mask_of(self._nodes) else affinity
        )

    def _tie_break(self, masks: Collection[Mask]) -> Mask:
        # The masks are equally wide, so their total distances rank as their mean distances do.
        return min(sorted(masks), key=self._total_distance) if self._distances else min(masks)

    def _total_distance(self, mask: Mask) -> int:
        nodes = nodes_of(mask)
        return sum(self._distances[one][other] for one in nodes for other in nodes)


def alignment(machine: Machine, config: KubeletConfig, release: Release) -> Alignment | None:
    """None for the policy `none`. Raises InputError for a configuration that the kubelet refuses."""
    # An empty field gets its default.
    policy, scope = config.topology_manager_policy or "none", config.topology_manager_scope or "container"
    if policy not in POLICIES:
        known = " ".join(f'"{name}"' for name in POLICIES)
        raise InputError(f'"{policy}" must be one of: [{known}]', field="topologyManagerPolicy")
    if scope not in SCOPES:
        raise InputError(f'"{scope}" must be one of: "container", or "pod"', field="topologyManagerScope")
    return None if policy == "none" else Alignment(machine, config, release)
