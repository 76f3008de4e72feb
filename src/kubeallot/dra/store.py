"""A cluster's DRA objects, with indexes that follow each change and that forks share."""

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import copy
from types import MappingProxyType
from typing import Self

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.forkable import ForkableDict
from kubeallot.api.release import Gate, Release
from kubeallot.dra.gates import gates_missed
from kubeallot.dra.objects import (
    DraObject,
    Namespaced,
    ResourceClaim,
    ResourceClaimTemplate,
)
from kubeallot.dra.pools import Inventory
from kubeallot.dra.reading import KINDS, as_v1, read_object
from kubeallot.dra.tracker import DeviceTracker, Tombstone


class DeviceStore:
    """Built from `Snapshot.documents`, whose objects count as stored. `release` is the control plane's."""

    def __init__(
        self,
        release: Release,
        documents: Mapping[str, list[Document]] = MappingProxyType({}),
    ) -> None:
        self.release = release
        self.inventory = Inventory(release)
        self.tracker = DeviceTracker(sharing=release.enabled(Gate.DRA_CONSUMABLE_CAPACITY))
        # By `namespace/name`.
        self.claims: ForkableDict[str, ResourceClaim] = ForkableDict()
        self.templates: ForkableDict[str, ResourceClaimTemplate] = ForkableDict()
        # The keys of the claims that are reserved for a pod, by the pod's `namespace/name`.
        self._reserved_for: ForkableDict[str, tuple[str, ...]] = ForkableDict()
        # The disabled gates that an object uses, by its kind and key, and how many objects use each gate.
        self._gates_by_object: ForkableDict[tuple[str, str], set[Gate]] = ForkableDict()
        self._gates_missed: Counter[Gate] = Counter()
        # Warnings about a manifest's own objects, which every later answer repeats.
        self.manifest_warnings: tuple[str, ...] = ()
        for kind in KINDS:
            for document in documents.get(kind, ()):
                self.put_document(document)

    def fork(self) -> Self:
        """Return an equal object. From now on, a change to either leaves the other as it is."""
        twin = copy(self)
        twin.inventory, twin.tracker = self.inventory.fork(), copy(self.tracker)
        twin.claims, twin.templates = self.claims.fork(), self.templates.fork()
        twin._reserved_for, twin._gates_by_object = self._reserved_for.fork(), self._gates_by_object.fork()
        return twin

    def put_document(self, document: Document) -> None:
        """Add or replace an object of a DRA kind, as the API server has stored it."""
        self.put(self.read(document))

    def read(self, document: Document) -> DraObject:
        """Decode an object, and note the disabled feature gates that it uses."""
        plain = as_v1(document.kind, document.plain)
        try:
            item = read_object(document.kind, plain)
        except InputError as error:
            raise error.within(file=document.file) from None
        key = item.full_name if isinstance(item, Namespaced) else item.name
        self._note_gates((document.kind, key), gates_missed(document.kind, plain, self.release))
        return item

    def _note_gates(self, key: tuple[str, str], gates: set[Gate]) -> None:
        before = self._gates_by_object.get(key, set())
        if gates == before:
            return
        # This makes a new counter, because forks share the old one.
        self._gates_missed = self._gates_missed + Counter(gates) - Counter(before)
        if gates:
            self._gates_by_object[key] = gates
        else:
            del self._gates_by_object[key]

    def put(self, item: DraObject) -> None:
        """Store an object as it is."""
        if isinstance(item, ResourceClaim):
            key = item.full_name
            self._index_reservations(key, self.claims.get(key), item)
            self.claims[key] = item
            self.tracker.on_add(item)
        elif isinstance(item, ResourceClaimTemplate):
            self.templates[item.full_name] = item
        else:
            self.inventory.put(item)

    def remove(self, kind: str, name: str, namespace: str = "") -> None:
        """Take an object's deletion. One that is not stored is ignored."""
        is_namespaced = kind in ("ResourceClaim", "ResourceClaimTemplate")
        key = f"{namespace or 'default'}/{name}" if is_namespaced else name
        self._note_gates((kind, key), set())
        if kind == "ResourceClaim":
            self._index_reservations(key, self.claims.pop(key, None), None)
            self.tracker.on_delete(Tombstone(key))
        elif kind == "ResourceClaimTemplate":
            self.templates.pop(key, None)
        else:
            self.inventory.remove(kind, name)

    def _index_reservations(self, key: str, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        before, after = _reserving_pods(old), _reserving_pods(new)
        for pod in after - before:
            self._reserved_for[pod] = (*self._reserved_for.get(pod, ()), key)
        for pod in before - after:
            if others := tuple(each for each in self._reserved_for[pod] if each != key):
                self._reserved_for[pod] = others
            else:
                del self._reserved_for[pod]

    def gate_warnings(self) -> Iterator[str]:
        for gate in sorted(self._gates_missed):
            yield (
                f"The input uses {gate}, which is taken to be off in {self.release}. "
                f"If the cluster has it on, add --feature-gates {gate}=true."
            )


def _reserving_pods(claim: ResourceClaim | None) -> set[str]:
    if claim is None:
        return set()
    return {f"{claim.metadata.namespace or 'default'}/{each.name}" for each in claim.status.reserved_for}
