"""What the API server's rules say of a pod by itself, and how much its quotas have left."""

from collections.abc import Sequence
from functools import cache

from kubeallot.api.pod import Pod
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.api.store import ObjectStore
from kubeallot.apiserver.limit_range import LimitRange
from kubeallot.apiserver.quota import ResourceQuota
from kubeallot.apiserver.rules import PodRules
from kubeallot.questions.plan.ordering import Amounts, SharedCapacity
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
        self._have_scopes = cache(self._quotas.have_scopes)
        # By namespace, where all its pods have the same quotas.
        self._left: dict[str, Amounts] = {}

    def rules(self, pod: Pod) -> PodRules:
        """Return rules that know of no quota and no node, and so answer alike in any order."""
        node = pod.spec.node_name
        if node not in self._by_node:
            release = self._cluster.api_release(node)
            if release not in self._by_release:
                self._by_release[release] = PodRules(release, objects=self._without_quotas)
            self._by_node[node] = self._by_release[release]
        return self._by_node[node]

    def judges_alone(self, pod: Pod) -> bool:
        """Say whether the API server accepts each resize that `rules` accept, unless a quota runs out.

        That is so where it looks at no node, has nothing to assume, and no quota objects to the pod's form.
        A resize removes no value, so it cannot give a quota such a cause.
        """
        release = self.rules(pod).release
        if release.has(Behaviour.API_CHECKS_NODE_ON_RESIZE) or release.enabled(Gate.NODE_DECLARED_FEATURES):
            return False
        quotas = self._objects.of(ResourceQuota, pod.namespace)
        if quotas and (self._have_scopes(pod.namespace) or self._quotas.faults(pod, pod)):
            return False
        return all(each.status.hard for each in quotas) and len(self.ranges(pod)) < 2

    def ranges(self, pod: Pod) -> Sequence[LimitRange]:
        return self._objects.of(LimitRange, pod.namespace)

    def quota_left(self, pod: Pod) -> Amounts:
        """Return what the quotas that cover the pod have left. Do not change the result."""
        namespace = pod.namespace
        if namespace in self._left:
            return self._left[namespace]
        left = {
            SharedCapacity(f"{namespace}/{name}", key, is_quota=True): amount
            for (name, key), amount in self._quotas.left(pod).items()
        }
        if not self._have_scopes(namespace):
            self._left[namespace] = left
        return left
