"""JSON patch (RFC 6902), with the API server's departures from it.

There, `replace`, `copy` and `test` take a missing key for null, and an index may count from the end.
"""

import copy
import re
from typing import Any

from kubeallot.apiserver.refusals import PatchError

_INDEX = re.compile(r"[-+]?[0-9]{1,18}")
_REJECTED = "the server rejected our request due to an error in our request"
# Repeated copies of an object into itself double it each time.
_MOST_COPIED_CHARACTERS = 3 * 1024 * 1024


def apply_operation(document: dict[str, Any], operation: dict[str, Any]) -> None:
    """Changes `document` in place."""
    path = operation.get("path")
    try:
        _apply(document, operation)
    except LookupError as error:
        raise PatchError(_REJECTED, f"{operation.get('op')} {path}: {error.args[0]}") from None


def _apply(document: dict[str, Any], operation: dict[str, Any]) -> None:
    kind, value = operation.get("op"), copy.deepcopy(operation.get("value"))
    if kind in ("move", "copy"):
        source, key = _locate(document, operation.get("from"))
        value = _remove(source, key) if kind == "move" else copy.deepcopy(_get(source, key))
        if len(repr(document)) > _MOST_COPIED_CHARACTERS:
            raise LookupError("the copies are too large")
    parent, key = _locate(document, operation.get("path"))
    match kind:
        case "add" | "move" | "copy" if isinstance(parent, list):
            parent.insert(len(parent) if key == "-" else _index(key, len(parent) + 1), value)
        case "add" | "move" | "copy" | "replace":
            parent[_index(key, len(parent)) if isinstance(parent, list) else key] = value
        case "remove":
            _remove(parent, key)
        case "test":
            if _get(parent, key) != value:
                raise LookupError("the value differs")
        case _:
            raise LookupError("no such operation")


def _locate(document: dict[str, Any], pointer: object) -> tuple[Any, str]:
    """The object or list that holds the place, and the key in it."""
    if not isinstance(pointer, str) or "/" not in pointer:
        raise LookupError("a path such as /spec/containers/0 is needed")
    *steps, last = (step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])
    parent: Any = document
    for step in steps:
        parent = _get(parent, step)
        if not isinstance(parent, dict | list):
            raise LookupError(f"the pod has no {step} there")
    return parent, last


def _get(parent: Any, key: str) -> Any:
    return parent[_index(key, len(parent))] if isinstance(parent, list) else parent.get(key)


def _remove(parent: Any, key: str) -> Any:
    if isinstance(parent, list):
        return parent.pop(_index(key, len(parent)))
    if key not in parent:
        raise LookupError(f"the pod has no {key} there")
    return parent.pop(key)


def _index(key: str, length: int) -> int:
    if not _INDEX.fullmatch(key) or not -length <= int(key) < length:
        raise LookupError(f"the list has no item {key}")
    return int(key) % length
