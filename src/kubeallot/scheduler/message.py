"""The message of a pod that fits on no node."""

from collections import Counter

from kubeallot.scheduler.framework import PluginStatus
from kubeallot.scheduler.node_sets import Groups, NodeSet


def no_nodes_available(nodes: NodeSet, refusals: Groups[PluginStatus] | PluginStatus) -> str:
    """Count the nodes for each reason, or give the status with which a pre-filter refused them all."""
    opening = f"0/{nodes.bit_count()} nodes are available:"
    if isinstance(refusals, PluginStatus):
        return f"{opening} {refusals.message}."
    reasons: Counter[str] = Counter()
    for status, group in refusals.items():
        for reason in status.reasons:
            reasons[reason] += group.bit_count()
    # Upstream sorts the finished strings, so "10 Insufficient cpu" comes before "2 Insufficient memory".
    listed = sorted(f"{count} {reason}" for reason, count in reasons.items() if count)
    return f"{opening} {', '.join(listed)}."
