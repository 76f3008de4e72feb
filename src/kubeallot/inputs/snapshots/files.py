"""Reads a Snapshot from files, folders, archives and standard input."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kubeallot.api import kinds
from kubeallot.api.errors import InputError
from kubeallot.inputs.formats.text import Progress
from kubeallot.inputs.nodes.usage import add_metrics
from kubeallot.inputs.objects.builder import SnapshotBuilder, name_some
from kubeallot.inputs.objects.coverage import compare_with_checkpoints, note_hidden_pods
from kubeallot.inputs.objects.dump import add_bytes, add_file
from kubeallot.inputs.objects.in_memory import IN_MEMORY, plain_objects
from kubeallot.inputs.objects.odd_objects import settle_odd_objects
from kubeallot.inputs.objects.plain import add_plain
from kubeallot.inputs.snapshots.bundles import NODES_FOLDER as NODES_FOLDER
from kubeallot.inputs.snapshots.sources import InputFile, ObjectFile, open_source
from kubeallot.simulation.snapshot import Snapshot

_KUBELET_KINDS = {"KubeletConfiguration", "NodeConfig"}
_USE_NODE_FILES = "give a node's files with --node-files, or in a snapshot folder's nodes/NAME"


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
    """Read dumps, saved snapshots, bundles or manifests. `namespace` is for objects that state none.

    Each of `node_files` is `[NODE|LABEL=VALUE:]FOLDER`. `progress` is called with the bytes of the
    files that are done, and their total. `objects` are already in memory, and are added after the files.

    A dump's faulty objects are left out with a warning. They are errors in a manifest, and also without
    node folders, which is how checkpoints are repaired: there a pod that was left out would count as gone.
    """
    builder = SnapshotBuilder(namespace, is_strict=is_manifest or not with_node_folders)
    sources = [open_source(path) for path in dict.fromkeys(paths)]
    reader = _Reader(builder, sources, progress)
    with collector_paused():
        for source in sources:
            reader.read(source)
        add_plain(builder, plain_objects(objects), IN_MEMORY)
        if builder.faults and not builder.used:
            raise builder.faults[0]
        snapshot = builder.finish()
        if not builder.is_strict:
            reader.warn_of_unused_files(node_files)
        if with_node_folders:
            _add_node_files(snapshot, sources, node_files, builder)
        add_metrics(snapshot, snapshot.documents.pop(kinds.POD_METRICS.name, ()))
        snapshot.assumptions += (
            f"{file} is one page of a longer list; the objects on other pages are taken not to exist."
            for file in dict.fromkeys(builder.paged_files)
        )
        knows_gaps = builder.was_collected or any(each.bundle and each.bundle.layout.gap for each in sources)
        (compare_with_checkpoints if knows_gaps else note_hidden_pods)(snapshot)
        if not builder.is_strict:
            settle_odd_objects(snapshot)
    return snapshot


def object_files(path: str) -> list[str]:
    """Return the files of API objects that an argument of `-f` stands for."""
    return [file.path for file in open_source(path).files] if os.path.isdir(path) else [path]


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


class _Reader:
    """Reads the sources' objects, reporting progress over all of them and noting the files of no use."""

    def __init__(self, builder: SnapshotBuilder, sources: list[InputFile], progress: Progress | None) -> None:
        self._builder = builder
        self._progress = progress
        self._total = sum(file.size for source in sources for file in source.files)
        self._done = 0
        self._unused: list[str] = []
        self._for_a_kubelet: list[str] = []

    def read(self, source: InputFile) -> None:
        builder = self._builder
        seen, kinds_before = builder.count + len(builder.faults), len(builder.unused_kinds)
        pods_before = len(builder.snapshot.pods)
        for file in source.files:
            if source.bundle:
                self._read_from_bundle(file)
            else:
                self._read_given(file)
        if source.bundle:
            pods = list(builder.snapshot.pods.values())[pods_before:]
            for assumption in source.bundle.assumptions(source.path, sorted({pod.namespace for pod in pods})):
                builder.assume(assumption)
        self._unused += source.unread()
        is_empty = builder.count + len(builder.faults) == seen and len(builder.unused_kinds) == kinds_before
        if is_empty and not source.node_folders():
            raise _nothing_in(source)

    def warn_of_unused_files(self, node_files: Sequence[str]) -> None:
        """A file in a folder that is also given for node files is used there."""
        also_given = {os.path.abspath(each.rpartition(":")[2]) for each in node_files}
        unused, for_a_kubelet = (
            [
                path
                for path in paths
                if also_given.isdisjoint((os.path.abspath(path), os.path.dirname(os.path.abspath(path))))
            ]
            for paths in (self._unused, self._for_a_kubelet)
        )
        warnings = self._builder.snapshot.warnings
        if for_a_kubelet:
            warnings.append(
                f"The kubelet configuration in {name_some(for_a_kubelet)} is not used: {_USE_NODE_FILES}."
            )
        if unused:
            warnings.append(
                f"Nothing in {name_some(unused)} is used. -f reads the kinds that bear on an answer, from "
                f"the JSON and YAML files directly in a folder; {_USE_NODE_FILES}."
            )

    def _read_given(self, file: ObjectFile) -> None:
        builder = self._builder
        seen, used, kinds_before = (
            builder.count,
            builder.used + len(builder.faults),
            len(builder.unused_kinds),
        )
        self._read(file)
        passed_over = set(builder.unused_kinds[kinds_before:])
        if "KubeSchedulerConfiguration" in passed_over:
            builder.snapshot.warnings.append(
                f"The scheduler's configuration in {file.path} is not used: give it with --scheduler-config."
            )
        elif passed_over & _KUBELET_KINDS:
            self._for_a_kubelet.append(file.path)
        elif builder.used + len(builder.faults) == used and (passed_over or builder.count == seen):
            self._unused.append(file.path)

    def _read_from_bundle(self, file: ObjectFile) -> None:
        """Only the nodes and the pods of a bundle must be readable."""
        try:
            self._read(file)
        except InputError as error:
            if file.kind in (kinds.NODE, kinds.POD):
                raise
            self._builder.snapshot.warnings.append(f"A file of the bundle is left out: {error}")

    def _read(self, file: ObjectFile) -> None:
        size = file.size

        def report(done: int, total: int) -> None:
            if self._progress and self._total:
                self._progress(self._done + size * done // total, self._total)

        if file.data is None:
            add_file(self._builder, file.path, report, file.kind)
        else:
            add_bytes(self._builder, file.data, file.path, report, file.kind)
        report(1, 1)
        self._done += size


def _add_node_files(
    snapshot: Snapshot, sources: list[InputFile], arguments: Sequence[str], builder: SnapshotBuilder
) -> None:
    if not (
        arguments or builder.openshift_objects or any(each.bundle or each.node_folders() for each in sources)
    ):
        return
    # These bring the resource managers with them, which a snapshot without node files does not need.
    from kubeallot.inputs.nodes.node_files import add_node_files
    from kubeallot.inputs.nodes.openshift import pool_configurations
    from kubeallot.inputs.snapshots.carried import carried_node_folders, insights_events

    own = [each for source in sources for each in carried_node_folders(source, snapshot.warnings)]
    add_node_files(snapshot, arguments, own, pools=pool_configurations(builder.openshift_objects, snapshot))
    if events := [event for source in sources for event in insights_events(source, snapshot.warnings)]:
        snapshot.documents.setdefault(kinds.EVENT.name, []).extend(events)


def _nothing_in(source: InputFile) -> InputError:
    if source.folder:
        hint = "only *.json, *.yaml and *.yml directly in the folder are read, unless it is a bundle"
    else:
        hint = f"give JSON or YAML, as from kubectl get nodes,pods -A -o json; {_USE_NODE_FILES}"
    return InputError("holds no Kubernetes objects", file=source.path, hint=hint)
