"""JSON patch (RFC 6902), with the API server's departures from it.

There, `replace`, `copy` and `test` take a missing key for null, and an index may count from the end.
"""

import json
import re
from typing import Any

from kubeallot.apiserver.refusals import PatchError

_INDEX = re.compile(r"[-+]?[0-9]{1,18}")
_REJECTED = "the server rejected our request due to an error in our request"
_MOST_OPERATIONS = 10_000
# The limit on all of one patch's copies together. Copying an object into itself doubles it each time.
_MOST_COPIED_BYTES = 3 * 1024 * 1024


class PatchTooLarge(PatchError):
    """The patch is over one of the API server's limits, whichever fields it names."""


class JsonPatcher:
    """Applies the operations of one patch to `document`, in place."""

    def __init__(self, document: dict[str, Any], operation_count: int) -> None:
        if operation_count > _MOST_OPERATIONS:
            raise PatchTooLarge(
                "Request entity too large: The allowed maximum operations in a JSON patch is "
                f"{_MOST_OPERATIONS}, got {operation_count}"
            )
        self._document = document
        self._copied_bytes = 0

    def apply(self, operation: dict[str, Any]) -> None:
        try:
            _apply(self._document, operation, self._value_of(operation))
        except LookupError as error:
            detail = f"{operation.get('op')} {operation.get('path')}: {error.args[0]}"
            raise PatchError(_REJECTED, detail) from None
        except RecursionError:
            raise PatchTooLarge(_REJECTED, "the patched pod is nested too deep") from None

    def _value_of(self, operation: dict[str, Any]) -> Any:
        """Return the value that the operation writes or tests for. It shares nothing with the patch."""
        kind = operation.get("op")
        if kind not in ("move", "copy"):
            return json.loads(_as_json(operation.get("value")))
        source, key = _locate(self._document, operation.get("from"))
        if kind == "move":
            return _remove(source, key)
        copied = _as_json(_get(source, key))
        self._copied_bytes += len(copied)
        if self._copied_bytes > _MOST_COPIED_BYTES:
            raise PatchTooLarge(_REJECTED, f"the patch's copies add up to over {_MOST_COPIED_BYTES} bytes")
        return json.loads(copied)


def _as_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def _is_same(left: Any, right: Any) -> bool:
    """The API server compares scalars by their JSON text, so true, 1 and 1.0 all differ."""
    return json.dumps(left, sort_keys=True) == json.dumps(right, sort_keys=True)


def _apply(document: dict[str, Any], operation: dict[str, Any], value: Any) -> None:
    kind = operation.get("op")
    parent, key = _locate(document, operation.get("path"))
    match kind:
        case "add" | "move" | "copy" if isinstance(parent, list):
            parent.insert(len(parent) if key == "-" else _index(key, len(parent) + 1), value)
        case "add" | "move" | "copy" | "replace":
            parent[_index(key, len(parent)) if isinstance(parent, list) else key] = value
        case "remove":
            _remove(parent, key)
        case "test":
            if not _is_same(_get(parent, key), value):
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
