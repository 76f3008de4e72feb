"""Notices a YAML dump that is cut short. Unlike JSON, most of what is left of one still parses.

kubectl sorts keys, so its lists end in `kind: List`. Other lists, and files of several documents, have no
such end. There the sign is a last object that lacks a field which an API server always fills in. A cut
exactly between two objects leaves no sign.
"""

import re
from typing import Any

from kubeallot.api.errors import InputError
from kubeallot.inputs.formats.paths import value_at

_SORTED_LIST = re.compile(rb"[\s-]*apiVersion: \S+\s+items:")
_HEAD = frozenset(("apiVersion", "kind", "metadata"))
_STAMPS = ("resourceVersion", "creationTimestamp", "managedFields")
_QOS_CLASSES = ("Guaranteed", "Burstable", "BestEffort")
# Fields that all objects of a kind have if some have them, in the order in which they are written.
_ALWAYS_STATED = (
    *("metadata.name", "spec", "status", "status.phase", "status.qosClass"),
    *("status.nodeInfo.kubeletVersion", "status.nodeInfo.osImage", "status.nodeInfo.systemUUID"),
)


def check_not_cut(documents: list[Any], data: bytes) -> None:
    if any(map(_lacks_its_kind, documents)):
        raise _list_without_kind()
    if problem := _unfinished_end(documents, ends_inside_line=not data.rstrip(b" ").endswith(b"\n")):
        raise InputError(f"the file is cut short: {problem}", subject=_last_line(data), hint="dump it again")


def as_cut(error: InputError, data: bytes) -> InputError:
    """Return a better error for a syntax error in a dump's last line, and any other error as it is."""
    last = data.count(b"\n") + 1
    if not error.subject.startswith((f"line {last},", f"line {last + 1},")):
        return error
    if _SORTED_LIST.match(data) and b"\nkind: " not in data:
        return _list_without_kind().within(subject=error.subject)
    if b" resourceVersion: " in data:
        return InputError("the file is cut short", subject=_last_line(data), hint="dump it again")
    return error


def _last_line(data: bytes) -> str:
    number = data.rstrip().count(b"\n") + 1
    return f"line {number}"


def _lacks_its_kind(document: object) -> bool:
    if not (isinstance(document, dict) and {"apiVersion", "items"} <= document.keys()):
        return False
    kind = document.get("kind")
    return kind is None or (list(document)[-1] == "kind" and not str(kind).endswith("List"))


def _list_without_kind() -> InputError:
    hint = "kubectl writes `kind: List` after the items, and it is missing; dump it again"
    return InputError("the list is cut short", hint=hint)


def _unfinished_end(documents: list[Any], *, ends_inside_line: bool) -> str:
    """Say what the last object lacks. Return the empty string if it looks whole."""
    if not documents:
        return ""
    end = documents[-1]
    if isinstance(end, dict) and "items" in end:
        if list(end)[-1] != "items":
            return ""
        # An API server writes an empty list as `items: []`.
        if end["items"] is None and ends_inside_line:
            return "its list has no items"
    objects = [each for document in documents for each in _objects_in(document)]
    dumped = [each for each in objects[:-1] if _is_stamped(each) or value_at(each, "status")]
    if not dumped:
        return ""
    last = objects[-1]
    if not isinstance(last, dict) or _is_only_a_beginning(last):
        return "its last object has no name"
    # A node that is still joining may have no status, and a manifest may follow a dump.
    if last.get("kind") == "Node" and (
        last.get("status") == {} or not (ends_inside_line or "status" in last)
    ):
        return ""
    if "spec" in last and not (_is_stamped(last) or "status" in last):
        return ""
    missing = _missing_field(last, [each for each in dumped if each.get("kind") == last.get("kind")])
    return f"its last object has no {missing}" if missing else ""


def _is_only_a_beginning(last: dict[str, Any]) -> bool:
    return bool(last) and last.keys() <= _HEAD and not value_at(last, "metadata.name")


def _missing_field(last: dict[str, Any], earlier: list[dict[str, Any]]) -> str | None:
    """`earlier` are the dumped objects of the same kind."""
    if last.get("kind") == "Pod" and _is_stamped(last) and not value_at(last, "status.phase"):
        return "status.phase"
    if value_at(last, "status.qosClass") not in (None, *_QOS_CLASSES):
        return "whole status.qosClass"
    stated = (path for path in _ALWAYS_STATED if all(value_at(each, path) is not None for each in earlier))
    return next((path for path in stated if earlier and value_at(last, path) is None), None)


def _objects_in(document: object) -> list[Any]:
    items = document.get("items") if isinstance(document, dict) else document
    return items if isinstance(items, list) else [document]


def _is_stamped(plain: object) -> bool:
    return any(value_at(plain, f"metadata.{field}") for field in _STAMPS)
