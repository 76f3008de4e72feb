"""Finds the misspelt and misplaced fields of an object that a person wrote.

The typed objects have only the fields that bear on an answer, and skip all others. So an unknown key may
be a real field, or one of a later release. It is reported only if it looks meant for a field that we read:
it is a near miss of one, a shortened form of one, or one that belongs a level higher or lower.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

from msgspec import inspect

from kubeallot.api.affinity import Affinity, NodeAffinity, PodAffinity
from kubeallot.api.errors import InputError
from kubeallot.api.pod import HUGE_PAGES_PREFIX, RESIZABLE, Container, Pod, PodSpec, Resources
from kubeallot.api.quantity import Quantity
from kubeallot.api.selectors import LabelSelector, NodeSelector, NodeSelectorTerm

shape_of: Callable[[Any], inspect.Type] = cache(inspect.type_info)

# Real fields that are a near miss of another field of the same object.
_REAL_FIELDS = frozenset(
    ("podIP", "podIPs", "hostIP", "hostIPs", "podCIDR", "podCIDRs", "clusterIP", "clusterIPs")
) | {
    *("availableReplicas", "unavailableReplicas", "numberAvailable", "numberUnavailable"),
    *("minReplicas", "maxReplicas", "minAllowed", "maxAllowed", "bools", "ints", "strings", "versions"),
}
# Common wrong names that are no near miss of the right one.
_WRONG_NAMES = {
    "pvc": "persistentVolumeClaim",
    "replicacount": "replicas",
    "taint": "tolerations",
    "reservedcpu": "reservedSystemCPUs",
    "sidecar": "initContainers",
    "resourcerequest": "resources",
    "resourcelimit": "resources",
}
# Real fields that are not read, and that look like a shortened or a misplaced form of a field that is.
_REAL_LOOKALIKES = frozenset(("devices", "features", "metadata", "policies"))
# We read every field of these, so one that has only other keys would be taken for empty.
_READ_WHOLE = (LabelSelector, NodeSelector, NodeSelectorTerm, Affinity, NodeAffinity, PodAffinity)
_OF_POD_SPEC = frozenset(
    ("nodeSelector", "nodeName", "affinity", "tolerations", "topologySpreadConstraints", "initContainers")
) | {"priorityClassName", "runtimeClassName", "resourceClaims"}


def check_spelling(plain: object, kind: type) -> None:
    """Raise an InputError for the first field that looks misspelt or misplaced."""
    for error in misspelt_fields(plain, kind):
        raise error


def check_if_hand_written(plain: object, kind: type) -> None:
    """An API server drops unknown fields, so an object that it has stored needs no check."""
    metadata = plain.get("metadata") if isinstance(plain, dict) else None
    if not (isinstance(metadata, dict) and metadata.get("resourceVersion")):
        check_spelling(plain, kind)


def misspelt_fields(plain: object, kind: type) -> Iterator[InputError]:
    return _faults(plain, shape_of(kind), "")


@lru_cache(maxsize=1024)
def simplified(word: str) -> str:
    """Return what is left of a key or a kind without case, punctuation and a plural's ending."""
    letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", word)).lower()
    return letters[:-3] + "y" if letters.endswith("ies") else letters.removesuffix("s")


@lru_cache(maxsize=4096)
def nearest(word: str, known: tuple[str, ...]) -> str | None:
    """Return the known name that the word is a near miss of."""
    if word in _REAL_FIELDS:
        return None
    plain = simplified(word)
    if (meant := _WRONG_NAMES.get(plain)) and meant in known:
        return meant
    for edits in range(3):
        for name in known:
            # A slip in the ending can hide a plural, so the words are also compared as they are.
            pairs = (plain, simplified(name)), (word, name)
            if edits <= _edits_allowed(name) and any(_is_within(*pair, edits) for pair in pairs):
                return name
    return None


def _edits_allowed(name: str) -> int:
    return 0 if len(name) < 4 else 1 if len(name) < 8 else 2


def _is_within(one: str, other: str, edits: int) -> bool:
    """An edit adds, drops or changes a letter, or swaps two that are next to each other."""
    if one == other or edits == 0 or abs(len(one) - len(other)) > edits:
        return one == other
    same = next((index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), None)
    if same is None:
        return True
    one, other = one[same:], other[same:]
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[1::-1]:
        rests.append((one[2:], other[2:]))
    return any(_is_within(*rest, edits - 1) for rest in rests)


def _faults(
    plain: object, shape: inspect.Type, place: str, outer: tuple[str, ...] = ()
) -> Iterator[InputError]:
    """`outer` are the fields of the object one level higher."""
    match shape, plain:
        case inspect.UnionType(types=choices), _:
            for choice in choices:
                yield from _faults(plain, choice, place, outer)
        case inspect.CollectionType(item_type=item_shape), list() as items:
            for index, item in enumerate(items):
                yield from _faults(item, item_shape, f"{place}[{index}]")
        case inspect.DictType(value_type=inspect.CustomType(cls=kind)), dict() as amounts if kind is Quantity:
            for name in map(str, amounts.keys() - RESIZABLE):
                if meant := nearest(name, RESIZABLE):
                    yield InputError(
                        "unknown resource", field=f"{place}.{name}", hint=f"did you mean {meant}?"
                    )
        case inspect.StructType(cls=kind, fields=fields), dict() as entries:
            known = {field.encode_name: field.type for field in fields}
            for key, value in entries.items():
                field = f"{place}.{key}".lstrip(".")
                if key not in known:
                    hint = _correction(str(key), value, kind, tuple(known))
                    hint = hint or _lookalike(str(key), kind, outer)
                    if not hint and kind in _READ_WHOLE and known.keys().isdisjoint(entries):
                        hint = f"the fields here are {', '.join(known)}"
                    if hint:
                        yield InputError("unknown field", field=field, hint=hint)
                # The API server has its own message for an unknown resource, and an answer quotes that.
                elif not (kind is Resources and isinstance(value, dict)):
                    yield from _faults(value, known[key], field, tuple(known))


def _correction(key: str, value: object, kind: type, known: tuple[str, ...]) -> str:
    """Return the empty string for a key that may be a real field, which is just not read."""
    if meant := nearest(key, known):
        return f"did you mean {meant}?"
    if kind in (Container, PodSpec) and key in ("requests", "limits"):
        return "indent it under resources"
    if kind in (PodSpec, Resources) and key == "resizePolicy":
        return "it belongs in a container, beside resources"
    is_controller = "template" in known and "parallelism" in known
    if key in _OF_POD_SPEC and (kind in (Container, Pod) or is_controller):
        return "it belongs in the pod's spec, beside containers"
    if key == "resources" and (kind is Pod or is_controller):
        return "it belongs in a container"
    names = (key, *map(str, value)) if isinstance(value, dict) else (key,)
    if kind is Resources and any(map(_is_resource, names)):
        return "resources holds requests and limits"
    return (
        "it belongs in resources, under requests or limits" if kind is Container and key in RESIZABLE else ""
    )


@lru_cache(maxsize=4096)
def _lookalike(key: str, kind: type, outer: tuple[str, ...]) -> str:
    """Return a hint for a key that is a shortened field, or a field of the level above or below."""
    fields = _fields_of(shape_of(kind))
    if key not in _REAL_LOOKALIKES:
        if inner := next((name for name, shape in fields.items() if key in _fields_of(shape)), None):
            return f"indent it under {inner}"
        if key in outer:
            return "it belongs one level higher"
        if longer := [name for name in fields if _words(key) and _words(key) < _words(name)]:
            return f"did you mean {' or '.join(longer[:2])}?"
    return ""


def _fields_of(shape: inspect.Type) -> dict[str, inspect.Type]:
    """Return nothing unless the shape is an object, or an optional one."""
    choices = shape.types if isinstance(shape, inspect.UnionType) else (shape,)
    objects = (each for each in choices if isinstance(each, inspect.StructType))
    return {field.encode_name: field.type for each in objects for field in each.fields}


def _words(name: str) -> set[str]:
    return {simplified(word) for word in re.findall(r"[A-Z]{2,}s?(?![a-z])|[A-Za-z][a-z0-9]*", name)}


def _is_resource(name: str) -> bool:
    return (
        name.lower() in (*RESIZABLE, "ephemeral-storage") or name.startswith(HUGE_PAGES_PREFIX) or "/" in name
    )
