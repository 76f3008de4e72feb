"""A cluster's objects other than its nodes and pods, by kind, namespace and name."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeVar

from kubeallot.api.codec import Model, from_plain
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.forkable import ForkableDict
from kubeallot.api.kinds import KINDS
from kubeallot.api.meta import Metadata
from kubeallot.api.spelling import check_if_hand_written
from kubeallot.api.workload import Workload


class ApiObject(Model, frozen=True):
    """The base of what the store decodes. A subclass is named after the kind that it reads."""

    metadata: Metadata = Metadata()

    @property
    def name(self) -> str:
        return self.metadata.name


A = TypeVar("A", bound=ApiObject)
T = TypeVar("T")


class _Entry:
    """One object, decoded when it is first needed, so that a faulty one spares questions about others."""

    __slots__ = ("document", "typed")

    def __init__(self, document: Document) -> None:
        self.document = document
        self.typed: Any = None

    def decoded(self, kind: type[A]) -> A:
        if type(self.typed) is not kind:
            document = self.document
            try:
                check_if_hand_written(document.plain, kind)
                self.typed = from_plain(document.plain, kind)
            except InputError as error:
                raise error.within(file=document.file, subject=f"{document.kind} {document.name}") from None
        typed: A = self.typed
        return typed


class _Collection:
    """The objects of one kind in one namespace. A change makes a new collection, so forks can share one."""

    __slots__ = ("entries", "listed")

    def __init__(self, entries: ForkableDict[str, _Entry]) -> None:
        self.entries = entries
        self.listed: dict[type, Sequence[Any]] = {}


class _Kind:
    """The objects of one kind, and what has been worked out from them. A change makes a new one too."""

    __slots__ = ("by_namespace", "derived")

    def __init__(self, by_namespace: ForkableDict[str, _Collection]) -> None:
        self.by_namespace = by_namespace
        self.derived: dict[Hashable, Any] = {}


class ObjectStore:
    """A fork costs a few references. Leave the namespace out for a kind that has none."""

    def __init__(
        self,
        documents: Mapping[str, Sequence[Document]] = MappingProxyType({}),
        workloads: Iterable[Workload] = (),
    ) -> None:
        self._kinds = {kind: _indexed(kind, listed) for kind, listed in documents.items()}
        self._listed = frozenset(documents)
        # By kind, namespace and name.
        self.workloads = ForkableDict({each.key: each for each in workloads})

    def fork(self) -> "ObjectStore":
        twin = ObjectStore.__new__(ObjectStore)
        twin._kinds, twin.workloads = self._kinds, self.workloads.fork()
        twin._listed = self._listed
        return twin

    def is_listed(self, kind: str) -> bool:
        """Say whether the input covers the kind. If it does not, an absent object may well exist."""
        return kind in self._listed

    def get(self, kind: type[A], name: str, namespace: str = "") -> A | None:
        entry = self._entry(kind.__name__, name, namespace)
        return entry.decoded(kind) if entry else None

    def document(self, kind: str, name: str, namespace: str = "") -> Document | None:
        entry = self._entry(kind, name, namespace)
        return entry.document if entry else None

    def of(self, kind: type[A], namespace: str = "") -> Sequence[A]:
        """Return the objects of one namespace, in order of name."""
        collection = self._collection(kind.__name__, namespace)
        if collection is None:
            return ()
        if kind not in collection.listed:
            entries = collection.entries.flattened()
            collection.listed[kind] = [entries[name].decoded(kind) for name in sorted(entries)]
        return collection.listed[kind]

    def kinds(self) -> list[str]:
        return list(self._kinds)

    def namespaces(self, kind: str) -> list[str]:
        """Return the namespaces that have objects of the kind, in order."""
        return sorted(self._kinds[kind].by_namespace) if kind in self._kinds else []

    def documents(self, kind: str) -> Iterator[Document]:
        """Yield the objects of all namespaces, in order of namespace and name."""
        for namespace in self.namespaces(kind):
            entries = self._kinds[kind].by_namespace[namespace].entries.flattened()
            yield from (entries[name].document for name in sorted(entries))

    def derived(self, kind: str, key: Hashable, build: Callable[[], T]) -> T:
        """Return an index over one kind's objects. It is built again after any of them has changed."""
        if kind not in self._kinds:
            return build()
        known = self._kinds[kind].derived
        if key not in known:
            known[key] = build()
        index: T = known[key]
        return index

    def put(self, document: Document, *, lists_kind: bool = True) -> None:
        """Without `lists_kind` the object is one that is new, and says nothing of others of its kind."""
        if lists_kind and document.kind not in self._listed:
            self._listed |= {document.kind}
        self._change(document.kind, document.name, _namespace_of(document), _Entry(document))

    def remove(self, kind: str, name: str, namespace: str = "") -> None:
        if self._entry(kind, name, namespace):
            self._change(kind, name, namespace, None)

    def _change(self, kind: str, name: str, namespace: str, entry: _Entry | None) -> None:
        old = self._collection(kind, namespace)
        entries: ForkableDict[str, _Entry] = old.entries.fork() if old else ForkableDict()
        if entry:
            entries[name] = entry
        else:
            del entries[name]
        by_namespace: ForkableDict[str, _Collection]
        by_namespace = self._kinds[kind].by_namespace.fork() if kind in self._kinds else ForkableDict()
        if entries:
            by_namespace[namespace] = _Collection(entries)
        else:
            del by_namespace[namespace]
        self._kinds = {**self._kinds, kind: _Kind(by_namespace)}

    def _collection(self, kind: str, namespace: str) -> _Collection | None:
        known = self._kinds.get(kind)
        return known.by_namespace.get(namespace) if known else None

    def _entry(self, kind: str, name: str, namespace: str) -> _Entry | None:
        collection = self._collection(kind, namespace)
        return collection.entries.get(name) if collection else None


def _namespace_of(document: Document) -> str:
    """A namespace on an object of a kind that has none is ignored, as the API server ignores it."""
    known = KINDS.get(document.kind)
    return "" if known and not known.namespaced else document.namespace or "default"


def _indexed(kind: str, documents: Sequence[Document]) -> _Kind:
    by_namespace: dict[str, dict[str, _Entry]] = {}
    for document in documents:
        by_namespace.setdefault(_namespace_of(document), {})[document.name] = _Entry(document)
    collections = {name: _Collection(ForkableDict(entries)) for name, entries in by_namespace.items()}
    return _Kind(ForkableDict(collections))
