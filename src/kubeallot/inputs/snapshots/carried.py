"""Reads what a snapshot folder or a bundle carries besides API objects: node files, and Insights' events."""

from collections.abc import Iterator
from typing import Any

from kubeallot.api import kinds
from kubeallot.api.codec import Model, from_plain
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.inputs.formats.documents import only_document, parse_documents
from kubeallot.inputs.formats.folders import Folder
from kubeallot.inputs.formats.text import as_utf8
from kubeallot.inputs.nodes.node_folder import NodeFolder, read_node_folder
from kubeallot.inputs.nodes.usage import StatsSummary
from kubeallot.inputs.snapshots.sources import InputFile
from kubeallot.simulation.snapshot import NodeFiles


class _CompactEvents(Model, frozen=True):
    items: tuple[dict[str, Any], ...] = ()


def carried_node_folders(source: InputFile, warnings: list[str]) -> Iterator[tuple[str, NodeFolder]]:
    """Nobody chose a bundle's files, so a faulty one is a warning, and an unknown one is not mentioned."""
    for name, folder in source.node_folders():
        if source.bundle is None:
            yield name, read_node_folder(folder)
            continue
        try:
            read = read_node_folder(folder, warn_of_unused=False)
        except InputError as error:
            warnings.append(f"The bundle's files of node {name} are left out: {error}")
            continue
        if not read.is_empty:
            yield name, read
    # A support bundle has each kubelet's stats/summary.
    for folder, name in source.files_in("node-metrics"):
        try:
            summary = from_plain(_document(folder, name), StatsSummary)
        except InputError as error:
            warnings.append(f"A file of the bundle is left out: {error.within(file=folder.path_of(name))}")
            continue
        if summary.usage:
            files = NodeFiles(memory_usage=summary.usage, cpu_usage=summary.cpu_usage)
            yield name.removesuffix(".json"), NodeFolder(folder.path_of(name), files)


def insights_events(source: InputFile, warnings: list[str]) -> Iterator[Document]:
    """Insights keeps an event's namespace, but neither its name nor the object that it is about."""
    for folder, name in source.files_in("events"):
        file = folder.path_of(name)
        try:
            events = from_plain(_document(folder, name), _CompactEvents).items
        except InputError as error:
            warnings.append(f"A file of the bundle is left out: {error.within(file=file)}")
            continue
        for number, event in enumerate(each for each in events if "namespace" in each):
            place = {"namespace": str(event["namespace"])}
            told = {key: event[key] for key in ("type", "reason", "message", "lastTimestamp") if key in event}
            named = {"metadata": place | {"name": f"insights.{number}"}, "involvedObject": place}
            yield Document(
                kinds.EVENT.name, {"apiVersion": "v1", "kind": kinds.EVENT.name} | named | told, file
            )


def _document(folder: Folder, name: str) -> Any:
    file = folder.path_of(name)
    return only_document(parse_documents(as_utf8(folder.read(name), file), file), file)
