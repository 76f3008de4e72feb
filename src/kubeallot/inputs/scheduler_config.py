"""Reads a KubeSchedulerConfiguration, from its own file or from the ConfigMap that holds it."""

from collections.abc import Iterator, Mapping
from typing import Any

from kubeallot.api.errors import InputError
from kubeallot.inputs.formats.documents import parse_documents, read_documents
from kubeallot.inputs.formats.text import display_name
from kubeallot.scheduler.config import SchedulerConfig, scheduler_config

_KIND = "KubeSchedulerConfiguration"


def read_scheduler_config(source: str | Mapping[str, Any]) -> SchedulerConfig:
    """`source` is a path, or the configuration itself."""
    file = display_name(source) if isinstance(source, str) else ""
    documents = read_documents(source) if isinstance(source, str) else [dict(source)]
    found = [each for document in documents for each in _configurations(document, file)]
    if len(found) != 1:
        raise InputError(f"expected one {_KIND}, found {len(found)}", file=file)
    return scheduler_config(found[0], file)


def _configurations(document: object, file: str) -> Iterator[dict[str, Any]]:
    if not isinstance(document, dict):
        return
    if document.get("kind") == _KIND or ("kind" not in document and "profiles" in document):
        yield document
    elif document.get("kind") == "ConfigMap" and isinstance(data := document.get("data"), dict):
        for text in data.values():
            if isinstance(text, str) and _KIND in text:
                for each in parse_documents(text.encode(), file):
                    yield from _configurations(each, file)
