"""Gathers objects from any number of files or replies into one Snapshot."""

from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import Model
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.kinds import DOCUMENTS, KINDS, Kind
from kubeallot.api.meta import Metadata
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.workload import Workload
from kubeallot.apiserver.stored_pod import as_stored
from kubeallot.inputs.annotations.fleet import NODE_BLOCK
from kubeallot.simulation.snapshot import NodeFiles, Snapshot

_MOST_NAMED = 3


class Notes(Model, frozen=True):
    """What `collect` knew beyond the objects, which it saves as one more object."""

    KIND: ClassVar[str] = "KubeallotNotes"
    server_version: str = ""
    assumptions: tuple[str, ...] = ()
    node_assumptions: dict[str, tuple[str, ...]] = {}
    # The kinds of which the cluster is known to have no object.
    empty_kinds: tuple[str, ...] = ()


class _Stored(msgspec.Struct):
    metadata: Metadata
    document: Document


class SnapshotBuilder:
    """An object that comes twice is kept once: see `_supersedes`."""

    def __init__(self, namespace: str = "default", *, is_strict: bool = False) -> None:
        self.snapshot = Snapshot()
        # Whether a faulty object is an error, and is not left out with a warning.
        self.is_strict = is_strict
        # How many objects were added, and the kind of each one that was passed over.
        self.used = 0
        self.unused_kinds: list[str] = []
        # The faults of the objects that were skipped.
        self.faults: list[InputError] = []
        # OpenShift's objects that configure kubelets. They become node files once the nodes are known.
        self.openshift_objects: list[Document] = []
        # How many objects were seen, including those of kinds that are skipped.
        self.count = 0
        # The pod that was last decoded from a dump. The next one may share parts of it.
        self.last_pod: Pod | None = None
        # The files whose list has a continue token, and so is one page of several.
        self.paged_files: list[str] = []
        # Whether `collect` saved the input. Its Notes say what is missing, so that need not be guessed.
        self.was_collected = False
        self._namespace = namespace
        self._workloads: dict[str, Workload] = {}
        self._documents: dict[str, _Stored] = {}
        self._conflicts: list[str] = []
        self._generated = 0
        self._node_assumptions: dict[str, tuple[str, ...]] = {}

    @property
    def workloads(self) -> list[Workload]:
        return list(self._workloads.values())

    def documents(self, kind: str) -> list[Document]:
        return [stored.document for stored in self._documents.values() if stored.document.kind == kind]

    def may_be_edited(self, metadata: Metadata) -> bool:
        """Say whether a person may have typed in an object. A manifest often starts as a dump."""
        return self.is_strict or not metadata.resource_version

    def add_node(self, node: Node) -> None:
        self.used += 1
        if not node.name:
            node = replace(node, metadata=self._completed(node.metadata, namespaced=False))
        name = node.name
        stored = self.snapshot.nodes.get(name)
        if stored is None or (
            stored != node and self._supersedes(node.metadata, stored.metadata, f"Node {name}")
        ):
            self.snapshot.nodes[name] = node

    def add_pod(self, pod: Pod) -> None:
        metadata = pod.metadata
        if not (metadata.namespace and metadata.name):
            metadata = self._completed(metadata)
            pod = replace(pod, metadata=metadata)
        pod = as_stored(pod)
        self.used += 1
        key = f"{metadata.namespace}/{metadata.name}"
        stored = self.snapshot.pods.setdefault(key, pod)
        if stored is not pod and stored != pod and self._supersedes(metadata, stored.metadata, f"Pod {key}"):
            self.snapshot.pods[key] = pod

    def add_workload(self, workload: Workload) -> None:
        metadata = self._completed(workload.metadata)
        workload = replace(workload, metadata=metadata)
        self.used += 1
        key = describe(workload.kind, metadata.namespace, metadata.name)
        stored = self._workloads.get(key)
        if stored is None or (stored != workload and self._supersedes(metadata, stored.metadata, key)):
            self._workloads[key] = workload

    def add_document(self, kind: str, metadata: Metadata, plain: dict[str, Any], file: str) -> None:
        metadata = self._completed(metadata, namespaced=KINDS[kind].namespaced)
        self.used += 1
        names = {"name": metadata.name} | ({"namespace": metadata.namespace} if metadata.namespace else {})
        plain = plain | {"kind": kind, "metadata": plain["metadata"] | names}
        key = describe(kind, metadata.namespace, metadata.name)
        stored = self._documents.get(key)
        if stored is None or (
            stored.document.plain != plain and self._supersedes(metadata, stored.metadata, key)
        ):
            self._documents[key] = _Stored(metadata, Document(kind, plain, file))

    def mark_listed(self, kind: Kind) -> None:
        """Record that the input covers the kind, so that an absent object is known not to exist."""
        if kind in DOCUMENTS:
            self.snapshot.documents.setdefault(kind.name, [])

    def add_notes(self, notes: Notes) -> None:
        self.was_collected = True
        self.used += 1
        self.snapshot.server_version = notes.server_version
        for assumption in notes.assumptions:
            self.assume(assumption)
        self.snapshot.documents |= {kind: [] for kind in notes.empty_kinds}
        self._node_assumptions |= notes.node_assumptions

    def skip(self, kind: str, namespace: str, name: str, fault: InputError) -> None:
        """Leave an object out. Its fault becomes an error again if a question is about it."""
        self.faults.append(fault)
        namespaced = kind not in KINDS or KINDS[kind].namespaced
        self.snapshot.skipped[kind, (namespace or self._namespace) if namespaced else "", name] = str(fault)

    def assume(self, assumption: str) -> None:
        if assumption not in self.snapshot.assumptions:
            self.snapshot.assumptions.append(assumption)

    def finish(self) -> Snapshot:
        snapshot = self.snapshot
        snapshot.workloads = self.workloads
        if self.was_collected:
            # A saved template is only a part of the real one, so it must not be compared as a whole.
            snapshot.workloads = [replace(each, template_json=b"") for each in snapshot.workloads]
        for stored in self._documents.values():
            snapshot.documents.setdefault(stored.document.kind, []).append(stored.document)
        snapshot.warnings += (f"An object is left out: {fault}" for fault in self.faults[:_MOST_NAMED])
        if len(self.faults) > _MOST_NAMED:
            snapshot.warnings.append(f"{len(self.faults) - _MOST_NAMED:,} more faulty objects are left out.")
        if self._conflicts:
            snapshot.warnings.append(
                f"The input has differing copies of {name_some(self._conflicts)}. "
                "The cluster's newest is used, or else the last one read."
            )
        if any(NODE_BLOCK in node.metadata.annotations for node in snapshot.nodes.values()):
            # It brings the resource managers with it, which most commands do not need.
            from kubeallot.inputs.annotations.fleet_nodes import add_fleet_nodes

            add_fleet_nodes(snapshot)
        for name, assumptions in self._node_assumptions.items():
            snapshot.node_files[name] = snapshot.node_files.get(name, NodeFiles()).assuming(*assumptions)
        return snapshot

    def _completed(self, metadata: Metadata, *, namespaced: bool = True) -> Metadata:
        if not metadata.name:
            if not metadata.generate_name:
                raise InputError("a name is required", field="metadata.name")
            self._generated += 1
            metadata = replace(metadata, name=f"{metadata.generate_name}{self._generated:05}")
        if namespaced and not metadata.namespace:
            return replace(metadata, namespace=self._namespace)
        return metadata

    def _supersedes(self, later: Metadata, earlier: Metadata, subject: str) -> bool:
        """The higher resourceVersion wins, so a dumped object beats its manifest. On a tie the later wins."""
        later_version, earlier_version = _version(later), _version(earlier)
        if later_version == earlier_version or not (later_version and earlier_version):
            self._conflicts.append(subject)
        return later_version >= earlier_version


def describe(kind: str, namespace: str, name: str) -> str:
    return f"{kind} {namespace}/{name}" if namespace else f"{kind} {name}".rstrip()


def name_some(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _MOST_NAMED
    return ", ".join(distinct[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _version(metadata: Metadata) -> int:
    text = metadata.resource_version
    return int(text) if text.isdecimal() and len(text) <= 40 else 0
