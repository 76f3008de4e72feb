"""Reads what `rollout` applies: manifests as `helm template` and `kubectl kustomize` write them."""

from collections.abc import Iterator, Sequence
from typing import Any

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.kinds import HORIZONTAL_AUTOSCALER, KINDS, known_kind
from kubeallot.inputs.formats.documents import read_documents
from kubeallot.inputs.formats.text import display_name
from kubeallot.inputs.objects.builder import SnapshotBuilder, describe
from kubeallot.inputs.objects.in_memory import IN_MEMORY, plain_objects
from kubeallot.inputs.objects.plain import add_plain
from kubeallot.inputs.snapshots.files import object_files
from kubeallot.questions.rollout.manifest import Manifest


def read_manifest(
    paths: Sequence[str], objects: Sequence[object] = (), *, namespace: str = "default"
) -> Manifest:
    """`objects` are already in memory, and `namespace` is for those that state none."""
    builder = SnapshotBuilder(namespace, is_strict=True)
    sources = {
        path: [(display_name(file), read_documents(file)) for file in object_files(path)] for path in paths
    }
    if objects:
        sources[IN_MEMORY] = [(IN_MEMORY, plain_objects(objects))]
    custom: list[Document] = []
    warnings: list[str] = []
    for path, files in sources.items():
        found = [each for file, values in files for each in _objects_in(values, file)]
        for file, values in files:
            add_plain(builder, values, file)
        if not found:
            hint = "give manifests, as from helm template or kubectl kustomize"
            raise InputError("holds no Kubernetes objects", file=display_name(path), hint=hint)
        custom += (_in_namespace(each, namespace) for each in found if _is_custom(each))
        warnings += filter(None, map(_outdated_version, found))
    read = builder.finish()
    return Manifest(
        [each for each in read.workloads if each.kind in KINDS],
        list(read.pods.values()),
        [each for listed in read.documents.values() for each in listed],
        custom,
        [*read.warnings, *warnings],
    )


def _objects_in(value: Any, file: str) -> Iterator[Document]:
    if isinstance(value, dict) and isinstance(value.get("items"), list):
        value = value["items"]
    if isinstance(value, list):
        for each in value:
            yield from _objects_in(each, file)
    elif isinstance(value, dict) and isinstance(value.get("kind"), str):
        has_metadata = isinstance(value.get("metadata"), dict)
        yield Document(value["kind"], value if has_metadata else value | {"metadata": {}}, file)


def _is_custom(document: Document) -> bool:
    version = str(document.plain.get("apiVersion") or "")
    group = version.rpartition("/")[0]
    is_built_in = "." not in group or (group.endswith(".k8s.io") and not group.startswith("gateway."))
    return not (is_built_in or known_kind(document.kind, version))


def _in_namespace(document: Document, namespace: str) -> Document:
    metadata = document.plain["metadata"] | {"namespace": document.namespace or namespace}
    return Document(document.kind, document.plain | {"metadata": metadata}, document.file)


def _outdated_version(document: Document) -> str:
    version = str(document.plain.get("apiVersion") or "")
    kind = known_kind(document.kind, version)
    if kind is None or kind.is_optional or version in ("", kind.api_version):
        return ""
    if kind is HORIZONTAL_AUTOSCALER and version == "autoscaling/v1":
        return ""
    return (
        f"{describe(kind.name, document.namespace, document.name)} is written as {version}, which no "
        "supported "
        f"release serves, so kubectl apply fails on it. It is read as {kind.api_version}."
    )
