"""Reads objects that a program already holds: dicts, lists of them, and typed pods and nodes."""

import os
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from typing import Any

import msgspec

from kubeallot.api.codec import to_plain
from kubeallot.api.errors import InputError
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.inputs.formats.documents import MOST_DEPTH, check_depth, too_deep

# It stands where an error or a plan would name a file.
IN_MEMORY = "the given objects"

_FROM_PYTHON_CLIENT = "convert it with the kubernetes package's ApiClient().sanitize_for_serialization"


def flattened(values: Iterable[object], depth: int = 0) -> Iterator[object]:
    """Yield the values, with each list, tuple or iterator among them replaced by its items."""
    if depth > MOST_DEPTH:
        raise too_deep().within(file=IN_MEMORY)
    for value in values:
        if isinstance(value, list | tuple | ValuesView | Iterator):
            yield from flattened(value, depth + 1)
        else:
            yield value


def as_path(value: object) -> str | None:
    """Return None for a value that is not a path."""
    return os.fsdecode(value) if isinstance(value, str | os.PathLike) else None


def plain_objects(values: Iterable[object]) -> list[dict[str, Any]]:
    """Return copies in JSON's types, so that the caller may go on changing its own objects."""
    found = []
    for number, value in enumerate(flattened(values), start=1):
        try:
            found.append(_plain(value))
        except InputError as error:
            raise error.within(file=IN_MEMORY, subject=f"object {number}") from None
    return found


def _plain(value: object) -> dict[str, Any]:
    if isinstance(value, Pod | Node):
        return {"apiVersion": "v1", "kind": "Pod" if isinstance(value, Pod) else "Node", **_copied(value)}
    if not isinstance(value, Mapping):
        raise InputError(
            f"expected a dict, a Pod, a Node or a list of them, found {type(value).__name__}",
            hint=_FROM_PYTHON_CLIENT if hasattr(value, "attribute_map") else "",
        )
    if "api_version" in value:
        raise InputError("its keys are Python's names, not the API's", hint=_FROM_PYTHON_CLIENT)
    if not value.keys() & {"kind", "items", "serverVersion"}:
        raise InputError("the kind is missing", field="kind", hint="add kind: Pod, or whichever it is")
    fields = dict(value)
    if isinstance(items := fields.get("items"), list | tuple):
        fields["items"] = [_plain(each) if isinstance(each, Pod | Node) else each for each in items]
    return _copied(fields)


def _copied(value: object) -> dict[str, Any]:
    try:
        plain: dict[str, Any] = to_plain(value)
    except RecursionError:
        raise too_deep() from None
    except (TypeError, ValueError, OverflowError, msgspec.MsgspecError) as error:
        raise InputError(f"it cannot be written as JSON: {error}") from None
    check_depth(plain)
    return plain
