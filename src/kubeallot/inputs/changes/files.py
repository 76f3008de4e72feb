"""Tells the kinds of file apart by what they hold."""

import os
import re
from collections.abc import Iterator, Mapping

from kubeallot.api.errors import InputError
from kubeallot.inputs.changes.krr import is_krr_report, krr_changes, without_log
from kubeallot.inputs.changes.objects import object_changes
from kubeallot.inputs.changes.table import has_header, table_changes
from kubeallot.inputs.formats.documents import looks_like_json, parse_documents
from kubeallot.inputs.formats.pastes import unpasted
from kubeallot.inputs.formats.text import STANDARD_INPUT, display_name, list_folder, read_bytes
from kubeallot.inputs.objects.in_memory import IN_MEMORY, as_path, flattened, plain_objects
from kubeallot.questions.plan.changes import Change

_TABLES = tuple(ending + packed for ending in (".csv", ".tsv") for packed in ("", ".gz"))
_DOCUMENTS = tuple(ending + packed for ending in (".json", ".yaml", ".yml") for packed in ("", ".gz"))
_YAML_OBJECT = re.compile(rb"""^[ -]*["']?(?:apiVersion|kind|scans)["']?:""", re.MULTILINE)


def read_changes(*paths: str | os.PathLike[str]) -> list[Change]:
    """The changes in files, folders or standard input (`-`), in the order written."""
    changes: list[Change] = []
    for given in flattened(paths):
        path = as_path(given)
        if path is None:
            hint = "plan() itself takes manifests that are in memory" * isinstance(given, Mapping)
            raise InputError(f"expected a path, found {type(given).__name__}", hint=hint)
        found = [change for file in _files(path) for change in _read(file)]
        if not found:
            hint = "give VerticalPodAutoscalers, KRR's JSON, manifests, or a CSV with a cpu or memory column"
            raise InputError("holds no changes", file=display_name(path), hint=hint)
        changes += found
    return changes


def changes_of(*objects: object) -> list[Change]:
    """Return the changes that manifests and VerticalPodAutoscalers in memory ask for.

    A Change among them is kept as it is, and comes before the rest.
    """
    given = list(flattened(objects))
    manifests = plain_objects(each for each in given if not isinstance(each, Change))
    found = list(object_changes(manifests, IN_MEMORY))
    if manifests and not found:
        raise InputError("none is a Pod, a workload or a VerticalPodAutoscaler", file=IN_MEMORY)
    return [each for each in given if isinstance(each, Change)] + found


def _files(path: str) -> list[str]:
    if path == STANDARD_INPUT or not os.path.isdir(path):
        return [path]
    named = (
        os.path.join(path, name) for name in list_folder(path) if name.lower().endswith(_TABLES + _DOCUMENTS)
    )
    return [file for file in named if not os.path.isdir(file)]


def _read(path: str) -> list[Change]:
    data, file = read_bytes(path), display_name(path)
    bare = without_log(unpasted(data))
    try:
        if _is_table(path, bare):
            return list(table_changes(bare.decode(), file))
        # Between YAML documents, a prompt or a fence has to become a separator.
        return list(_documents(bare if looks_like_json(bare) else data, file))
    except InputError as error:
        raise error.within(file=file) from None


def _is_table(path: str, data: bytes) -> bool:
    if looks_like_json(data):
        return False
    is_named_so = path.lower().endswith(_TABLES)
    if _YAML_OBJECT.search(data):
        # A cell of notes may quote a manifest.
        return is_named_so and has_header(data.decode())
    return is_named_so or has_header(data.decode())


def _documents(data: bytes, file: str) -> Iterator[Change]:
    documents = parse_documents(data, file)
    for each in filter(is_krr_report, documents):
        yield from krr_changes(each, file)
    yield from object_changes([each for each in documents if not is_krr_report(each)], file)
