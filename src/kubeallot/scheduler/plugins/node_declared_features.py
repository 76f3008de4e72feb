"""Keeps a pod off nodes whose kubelets do not declare a feature that it needs."""

from collections.abc import Iterator

from kubeallot.api.node_features import features_to_schedule
from kubeallot.api.release import Gate
from kubeallot.scheduler.framework import SKIP, Figures, Plugin, PluginStatus, unresolvable
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet

_UNDECLARED = unresolvable("node(s) didn't match Pod's required features")


class NodeDeclaredFeatures(Plugin):
    name = "NodeDeclaredFeatures"

    def pre_filter(self) -> PluginStatus | None:
        release = self.context.release
        is_on = release.enabled(Gate.NODE_DECLARED_FEATURES)
        self._needed = features_to_schedule(self.pod.spec, release) if is_on else ()
        return None if self._needed else SKIP

    def _missing(self, info: NodeInfo) -> list[str]:
        return [each for each in self._needed if each not in info.node.status.declared_features]

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        return _UNDECLARED if self._missing(info) else None

    def filter_all(self, nodes: NodeSet) -> Groups[PluginStatus | None]:
        return self.context.cache.remember_of_nodes((self.name, self._needed), self.filter)

    def figures(self, info: NodeInfo) -> Figures:
        return {"features": ", ".join(self._missing(info))}

    def assumptions(self) -> Iterator[str]:
        cache = self.context.cache
        if self._needed and not any(info.node.status.declared_features for info in cache.infos(cache.nodes)):
            yield (
                f"The pod needs the node feature {' and '.join(self._needed)}. No node lists any declared "
                "features, so none is taken to have it."
            )
