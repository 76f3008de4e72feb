"""Applies OpenShift's KubeletConfig objects to the nodes of the MachineConfigPools that they select."""

from collections.abc import Iterator, Sequence
from typing import Any

from kubeallot.api.codec import Model
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.meta import Metadata
from kubeallot.api.node import Node
from kubeallot.api.selectors import LabelSelector
from kubeallot.api.spelling import misspelt_fields
from kubeallot.inputs.formats.lenient import from_typed
from kubeallot.inputs.nodes.kubelet_config import StatedConfig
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
    newest_first = sorted(read["KubeletConfig"], key=lambda each: each[0].metadata.creation_timestamp or "")[
        ::-1
    ]
    for config, document in newest_first:
        selector = config.spec.machine_config_pool_selector
        selected = [
            name for name, pool in pools.items() if selector and selector.matches(pool.metadata.labels)
        ]
        origin = f"KubeletConfig {config.metadata.name} ({document.file})"
        if own := [node for name in selected for node in nodes.pop(name, ())]:
            stated = StatedConfig.of(config.spec.kubelet_config, is_partial=True)
            faults = misspelt_fields(config.spec.kubelet_config, KubeletConfig)
            warnings = tuple(f"{fault.within(file=origin)}. It is ignored." for fault in faults)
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
