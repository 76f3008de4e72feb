"""Topology domains: the groups of nodes that share the value of a label, such as a zone."""

from kubeallot.scheduler.cache import Cache
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet, union, within

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


class Topology:
    """The domains of one topology key. A node that lacks the label is in none, unless `default` names one."""

    def __init__(self, cache: Cache, key: str, default: str | None = None) -> None:
        self.key = key
        self._cache = cache
        self._default = default
        self._domains = cache.remember_of_nodes((Topology, key, default), self.domain_of)
        # The nodes that are in a domain.
        self.nodes = cache.nodes & ~self._domains.get(None, 0)
        # This holds for the hostname, and spares a pass over as many domains as there are nodes.
        self._is_one_node_each = len(self._domains) - (None in self._domains) == self.nodes.bit_count()

    def domain_of(self, info: NodeInfo) -> str | None:
        return info.labels.get(self.key, self._default)

    def peers(self, info: NodeInfo) -> NodeSet:
        """Return the nodes of this node's domain."""
        return self._domains.get(self.domain_of(info), 0) & self.nodes

    def count(self, nodes: NodeSet) -> int:
        """Count the domains that have at least one of these nodes."""
        nodes &= self.nodes
        if self._is_one_node_each:
            return nodes.bit_count()
        return sum(1 for domain in self._domains.values() if domain & nodes)

    def totals(self, counts: Groups[int]) -> dict[int, NodeSet]:
        """Group the nodes by the sum of the counts in their domain. A sum of 0 is left out."""
        counts = {count: nodes for count, nodes in within(counts, self.nodes).items() if count}
        if self._is_one_node_each:
            return counts
        counted = union(counts.values())
        domains = self._domains
        if counted.bit_count() < len(domains):
            domains = {name: domains[name] for name in map(self.domain_of, self._cache.infos(counted))}
        totals: dict[int, NodeSet] = {}
        for domain in domains.values():
            if domain & counted:
                total = sum([count * (nodes & domain).bit_count() for count, nodes in counts.items()])
                totals[total] = totals.get(total, 0) | domain
        return totals


def number_at(numbers: Groups[int], info: NodeInfo) -> int:
    """Return the number of the group that the node is in, or 0 if it is in none."""
    return next((number for number, nodes in numbers.items() if nodes >> info.position & 1), 0)
