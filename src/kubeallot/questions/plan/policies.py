"""What the API server's rules say of a pod by itself, and how much its quotas have left."""

from collections.abc import Sequence

from kubeallot.api.pod import Pod
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.store import ObjectStore
from kubeallot.apiserver.limit_range import LimitRange
from kubeallot.apiserver.quota import ResourceQuota
from kubeallot.apiserver.rules import PodRules
from kubeallot.simulation.cluster import Cluster


class Policies:
    def __init__(self, cluster: Cluster) -> None:
        documents = cluster.snapshot.documents
        self._cluster = cluster
        self._objects = cluster.objects.store
        self._without_quotas = ObjectStore(
            {kind: each for kind, each in documents.items() if kind != "ResourceQuota"}
        )
        self._quotas = cluster.objects.fork().rules(cluster.api_release("")).quotas
        self._by_release: dict[Release, PodRules] = {}
        self._by_node: dict[str, PodRules] = {}

    def rules(self, pod: Pod) -> PodRules:
        """They know of no quota and no node, so they answer alike for replicas and in any order."""
        node = pod.spec.node_name
        if node not in self._by_node:
            release = self._cluster.api_release(node)
            if release not in self._by_release:
                self._by_release[release] = PodRules(release, objects=self._without_quotas)
            self._by_node[node] = self._by_release[release]
        return self._by_node[node]

    def judges_alone(self, pod: Pod) -> bool:
        """Whether `rules` are all that the API server applies, and have nothing to assume.

        That is so where it looks at no quota and no node, and has no LimitRanges to choose between.
        """
        release = self.rules(pod).release
        reads_node = release.has(Behaviour.API_CHECKS_NODE_ON_RESIZE) or release.enabled(
            Gate.NODE_DECLARED_FEATURES
        )
        return not (reads_node or self._objects.of(ResourceQuota, pod.namespace) or len(self.ranges(pod)) > 1)

    def ranges(self, pod: Pod) -> Sequence[LimitRange]:
        return self._objects.of(LimitRange, pod.namespace)

    def quota_left(self, pod: Pod) -> dict[tuple[str, str], int]:
        return self._quotas.left(pod) if self._objects.is_listed("ResourceQuota") else {}
