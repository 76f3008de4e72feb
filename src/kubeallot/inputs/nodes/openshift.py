"""Works out the kubelet configuration of OpenShift's nodes from the cluster's own objects.

A node's rendered MachineConfig has the very files that the node runs with. Where the input lacks it, a
KubeletConfig object counts for the nodes of the MachineConfigPools that it selects.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from kubeallot.api.codec import Model
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.meta import Metadata
from kubeallot.api.node import Node
from kubeallot.api.selectors import LabelSelector
from kubeallot.inputs.formats.lenient import from_typed
from kubeallot.inputs.nodes.config_spelling import warnings_on
from kubeallot.inputs.nodes.kubelet_config import StatedConfig
from kubeallot.inputs.nodes.machine_config import rendered_configurations
from kubeallot.inputs.nodes.node_folder import NodeFolder
from kubeallot.simulation.snapshot import NodeFiles, Snapshot

_BUILT_IN_POOLS = ("master", "worker")


class _Spec(Model, frozen=True):
    node_selector: LabelSelector | None = None
    machine_config_pool_selector: LabelSelector | None = None
    kubelet_config: dict[str, Any] = {}


class _Object(Model, frozen=True):
    """The fields of both kinds."""

    metadata: Metadata = Metadata()
    spec: _Spec = _Spec()


def pool_configurations(
    documents: Sequence[Document], snapshot: Snapshot
) -> Iterator[tuple[list[Node], NodeFolder]]:
    """Yield groups of nodes, each with the configuration that its nodes share."""
    rendered = [each for each in documents if each.kind == "MachineConfig"]
    configured: set[str] = set()
    for nodes, folder in rendered_configurations(rendered, snapshot):
        configured.update(node.name for node in nodes)
        yield nodes, folder
    others = [each for each in documents if each.kind != "MachineConfig"]
    for nodes, folder in _selected_configurations(others, snapshot):
        yield [node for node in nodes if node.name not in configured], folder


def _selected_configurations(
    documents: Sequence[Document], snapshot: Snapshot
) -> Iterator[tuple[list[Node], NodeFolder]]:
    """Yield each pool's nodes with the one KubeletConfig in force for them, which is the newest."""
    read: dict[str, list[tuple[_Object, Document]]] = {"KubeletConfig": [], "MachineConfigPool": []}
    for document in documents:
        try:
            typed = from_typed(document.plain, _Object)
            StatedConfig.of(typed.spec.kubelet_config)
            read[document.kind].append((typed, document))
        except InputError as error:
            snapshot.warnings.append(
                f"An object is left out: {error.within(file=document.file, subject=document.kind)}"
            )
    pools = {name: _built_in(name) for name in _BUILT_IN_POOLS}
    pools |= {pool.metadata.name: pool for pool, _ in read["MachineConfigPool"]}
    nodes: dict[str | None, list[Node]] = {}
    for node in snapshot.nodes.values():
        nodes.setdefault(_pool_of(node, pools), []).append(node)
    oldest_first = sorted(read["KubeletConfig"], key=lambda each: each[0].metadata.creation_timestamp or "")
    for config, document in reversed(oldest_first):
        selector = config.spec.machine_config_pool_selector
        selected = [
            name for name, pool in pools.items() if selector and selector.matches(pool.metadata.labels)
        ]
        origin = f"KubeletConfig {config.metadata.name} ({document.file})"
        if own := [node for name in selected for node in nodes.pop(name, ())]:
            stated = StatedConfig.of(config.spec.kubelet_config, is_partial=True)
            warnings = tuple(warnings_on(config.spec.kubelet_config, origin))
            yield own, NodeFolder(origin, NodeFiles(stated.config), stated=stated, warnings=warnings)
        else:
            snapshot.warnings.append(
                f"{origin} is not used: no node of the input is in a pool that it selects, or a newer one "
                "selects that pool. To apply it anyway, give its folder with --node-files."
            )


def _built_in(name: str) -> _Object:
    labels = {f"pools.operator.machineconfiguration.openshift.io/{name}": ""}
    return _Object(
        Metadata(name, labels=labels), _Spec(LabelSelector({f"node-role.kubernetes.io/{name}": ""}))
    )


def _pool_of(node: Node, pools: dict[str, _Object]) -> str | None:
    """A node is in one pool: master before a custom pool, and that before worker."""
    selectors = {name: pool.spec.node_selector for name, pool in pools.items()}
    matching = [
        name for name, selector in selectors.items() if selector and selector.matches(node.metadata.labels)
    ]
    return min(matching, key=lambda name: (name != "master", name == "worker", name), default=None)
