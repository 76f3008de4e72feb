"""The policy objects of a snapshot, typed when a question first needs them."""

from collections.abc import Mapping
from typing import Generic, TypeVar

from kubeallot.api.codec import Model, from_plain
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.meta import Metadata


class Policy(Model, frozen=True):
    metadata: Metadata = Metadata()

    @property
    def name(self) -> str:
        return self.metadata.name


P = TypeVar("P", bound=Policy)


class Catalogue(Generic[P]):
    """The objects of one kind, which its class is named after. A fault in one namespace spares the others."""

    def __init__(self, kind: type[P], documents: Mapping[str, list[Document]], *, namespaced: bool) -> None:
        self.is_listed = kind.__name__ in documents
        self._kind = kind
        self._plain: dict[str, list[Document]] = {}
        self._typed: dict[str, list[P]] = {}
        for document in documents.get(kind.__name__, ()):
            namespace = (_metadata(document, "namespace") or "default") if namespaced else ""
            self._plain.setdefault(namespace, []).append(document)

    def of(self, namespace: str = "") -> list[P]:
        """By name."""
        if namespace not in self._typed:
            typed = map(self._decode, self._plain.get(namespace, ()))
            self._typed[namespace] = sorted(typed, key=lambda each: each.name)
        return self._typed[namespace]

    def named(self, name: str) -> P | None:
        return next((each for each in self.of() if each.name == name), None)

    def _decode(self, document: Document) -> P:
        try:
            return from_plain(document.plain, self._kind)
        except InputError as error:
            subject = f"{document.kind} {_metadata(document, 'name')}"
            raise error.within(file=document.file, subject=subject) from None


def _metadata(document: Document, field: str) -> str:
    return str((document.plain.get("metadata") or {}).get(field) or "")
