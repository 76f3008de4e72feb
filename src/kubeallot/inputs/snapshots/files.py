"""Reads a Snapshot from files, folders and standard input."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kubeallot.api.errors import InputError
from kubeallot.api.kinds import POD_METRICS
from kubeallot.inputs.formats.text import STANDARD_INPUT, Progress, display_name, list_folder
from kubeallot.inputs.nodes.usage import add_metrics
from kubeallot.inputs.objects.builder import SnapshotBuilder
from kubeallot.inputs.objects.coverage import compare_with_checkpoints, note_hidden_pods
from kubeallot.inputs.objects.dump import add_file
from kubeallot.inputs.objects.in_memory import IN_MEMORY, plain_objects
from kubeallot.inputs.objects.odd_objects import settle_odd_objects
from kubeallot.inputs.objects.plain import add_plain
from kubeallot.simulation.snapshot import Snapshot

NODES_FOLDER = "nodes"
_ENDINGS = tuple(ending + packed for ending in (".json", ".yaml", ".yml") for packed in ("", ".gz"))


def read_snapshot(
    paths: Sequence[str],
    node_files: Sequence[str] = (),
    *,
    namespace: str = "default",
    progress: Progress | None = None,
    with_node_folders: bool = True,
    objects: Sequence[object] = (),
    is_manifest: bool = False,
) -> Snapshot:
    """Read a dump, a saved snapshot or a manifest. `namespace` is for objects that state none.

    Each of `node_files` is `[NODE|LABEL=VALUE:]FOLDER`. `progress` is called with the bytes of the
    files that are done, and their total. `objects` are already in memory, and are added after the files.
    """
    builder = SnapshotBuilder(namespace, is_manifest=is_manifest)
    files = {path: object_files(path) for path in paths}
    overall = _OverallProgress([file for listed in files.values() for file in listed], progress)
    node_folders = [each for path in paths if with_node_folders for each in _node_folders(path).items()]
    with collector_paused():
        for path, listed in files.items():
            before = builder.count
            for file in listed:
                overall.read(builder, file)
            if builder.count == before and not _node_folders(path):
                raise _nothing_in(path)
        add_plain(builder, plain_objects(objects), IN_MEMORY)
        if builder.faults and not builder.used:
            raise builder.faults[0]
        snapshot = builder.finish()
        if node_folders or node_files:
            from kubeallot.inputs.nodes.node_files import add_node_files

            add_node_files(snapshot, node_files, node_folders)
        add_metrics(snapshot, snapshot.documents.pop(POD_METRICS.name, ()))
        snapshot.assumptions += (
            f"{file} is one page of a longer list; the objects on other pages are taken not to exist."
            for file in dict.fromkeys(builder.paged_files)
        )
        (compare_with_checkpoints if builder.was_collected else note_hidden_pods)(snapshot)
        if with_node_folders and not is_manifest:
            settle_odd_objects(snapshot)
    return snapshot


@contextmanager
def collector_paused() -> Iterator[None]:
    """Reading makes millions of objects and no cycles, so collections would only cost time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if not gc.get_freeze_count():
                # This moves the new objects to the oldest generation, which saves two collections of them.
                gc.freeze()
                gc.unfreeze()
            gc.enable()


class _OverallProgress:
    """Turns progress within each file into progress over all of them."""

    def __init__(self, files: list[str], progress: Progress | None) -> None:
        self._progress = progress
        # The size of a pipe is unknown until it has been read.
        self._sizes = {file: os.path.getsize(file) if os.path.isfile(file) else 1 << 20 for file in files}
        self._total = sum(self._sizes[file] for file in files)
        self._done = 0

    def read(self, builder: SnapshotBuilder, file: str) -> None:
        size = self._sizes[file]
        add_file(builder, file, lambda done, total: self._report(self._done + size * done // total))
        self._done += size
        self._report(self._done)

    def _report(self, done: int) -> None:
        if self._progress:
            self._progress(done, self._total)


def object_files(path: str) -> list[str]:
    """The files of API objects that an argument of `-f` stands for."""
    if path == STANDARD_INPUT or not os.path.isdir(path):
        return [path]
    named = (os.path.join(path, name) for name in list_folder(path) if name.lower().endswith(_ENDINGS))
    return [file for file in named if not os.path.isdir(file)]


def _node_folders(path: str) -> dict[str, str]:
    parent = os.path.join(path, NODES_FOLDER)
    if path == STANDARD_INPUT or not os.path.isdir(parent):
        return {}
    folders = {name: os.path.join(parent, name) for name in list_folder(parent)}
    return {name: folder for name, folder in folders.items() if os.path.isdir(folder)}


def _nothing_in(path: str) -> InputError:
    if os.path.isdir(path):
        hint = "only *.json, *.yaml and *.yml directly in the folder are read"
    else:
        hint = "give JSON or YAML, as from kubectl get nodes,pods -A -o json"
    return InputError("holds no Kubernetes objects", file=display_name(path), hint=hint)
