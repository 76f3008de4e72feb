"""Reads the kubelet's files out of the rendered MachineConfig that an OpenShift node runs with."""

import base64
from collections.abc import Iterator, Sequence

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.node import Node
from kubeallot.inputs.formats.documents import only_document, parse_documents
from kubeallot.inputs.formats.paths import value_at
from kubeallot.inputs.formats.text import as_utf8
from kubeallot.inputs.nodes.kubelet_config import Settings, StatedConfig, merged_settings
from kubeallot.inputs.nodes.node_folder import NodeFolder
from kubeallot.simulation.snapshot import NodeFiles, Snapshot

_CURRENT = "machineconfiguration.openshift.io/currentConfig"
_FILE = "/etc/kubernetes/kubelet.conf"
_DROP_INS = "/etc/openshift/kubelet.conf.d/"


def rendered_configurations(
    machine_configs: Sequence[Document], snapshot: Snapshot
) -> Iterator[tuple[list[Node], NodeFolder]]:
    """Yield the nodes of each MachineConfig that is in force and has a kubelet.conf, with that file."""
    nodes: dict[str | None, list[Node]] = {}
    for node in snapshot.nodes.values():
        nodes.setdefault(node.metadata.annotations.get(_CURRENT), []).append(node)
    for document in machine_configs:
        name = str(value_at(document.plain, "metadata.name"))
        origin = f"MachineConfig {name} ({document.file})"
        try:
            stated = _configuration(document) if name in nodes else None
        except InputError as error:
            snapshot.warnings.append(f"An object is left out: {error.within(subject=origin)}")
            continue
        if stated:
            yield nodes.pop(name), NodeFolder(origin, NodeFiles(stated.config), stated=stated)


def _configuration(machine_config: Document) -> StatedConfig | None:
    """Return None if the files were left out, as they are in an Insights archive."""
    listed = value_at(machine_config.plain, "spec.config.storage.files")
    files = {str(value_at(each, "path")): each for each in listed} if isinstance(listed, list) else {}
    if _FILE not in files:
        return None
    drop_ins = sorted(path for path in files if path.startswith(_DROP_INS) and path.endswith(".conf"))
    settings = merged_settings(
        _settings(files[_FILE], _FILE), [_settings(files[path], path) for path in drop_ins], {}
    )
    # It is partial, since each node works out its own systemReserved when it boots.
    return StatedConfig.of(settings, is_partial=True)


def _settings(file: object, path: str) -> Settings:
    """Ignition holds a file as a data URL. The content may be compressed, which `as_utf8` undoes."""
    from urllib.parse import unquote_to_bytes

    header, _, payload = str(value_at(file, "contents.source")).partition(",")
    if not header.startswith("data:"):
        raise InputError("its content is not in the object", file=path)
    data = unquote_to_bytes(payload)
    try:
        data = base64.b64decode(data) if header.endswith(";base64") else data
    except ValueError:
        raise InputError("not valid base64", file=path) from None
    settings = only_document(parse_documents(as_utf8(data, path), path), path)
    if not isinstance(settings, dict):
        raise InputError("expected a KubeletConfiguration", file=path)
    return settings
