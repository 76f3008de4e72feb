"""Converts plain values that people typed: it forgives a wrong type of scalar, but not a misspelt key."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from msgspec import inspect

from kubeallot.api.codec import from_plain
from kubeallot.api.errors import InputError
from kubeallot.api.pod import HUGE_PAGES_PREFIX, RESIZABLE, Container, Resources

T = TypeVar("T")

_WHOLE = re.compile(r"(-?[0-9]{1,19})(?:\.0*)?")
_BOOLEANS = {"true": True, "false": False}
_shape: Callable[[type], inspect.Type] = cache(inspect.type_info)


def from_typed(plain: object, kind: type[T]) -> T:
    """Like `from_plain`, but reads `version: 2` as text and `replicas: "2"` as a number, as was meant."""
    try:
        return from_plain(plain, kind)
    except InputError:
        return from_plain(_as_meant(plain, _shape(kind)), kind)


def check_spelling(plain: object, kind: type) -> None:
    """Unknown keys are skipped, so `request:` for `requests:` would give a wrong answer in silence."""
    _check_keys(plain, _shape(kind), "")


def simplified(word: str) -> str:
    """What is left of a key or a kind without case, punctuation and a plural's ending."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", word)).lower().removesuffix("s")


def _as_meant(plain: Any, shape: inspect.Type) -> Any:
    match shape, plain:
        case inspect.StrType(), bool():
            return str(plain).lower()
        case inspect.StrType(), int() | float():
            return str(plain)
        case inspect.IntType(), str() | float() if whole := _WHOLE.fullmatch(str(plain)):
            return int(whole[1])
        case inspect.BoolType(), str():
            return _BOOLEANS.get(plain.lower(), plain)
        case inspect.UnionType(types=(only, inspect.NoneType())), _:
            return _as_meant(plain, only)
        case inspect.DictType(value_type=value_shape), dict():
            return {key: _as_meant(value, value_shape) for key, value in plain.items()}
        case inspect.CollectionType(item_type=item_shape), list():
            return [_as_meant(item, item_shape) for item in plain]
        case inspect.StructType(fields=fields), dict():
            known = (field for field in fields if field.encode_name in plain)
            return plain | {each.encode_name: _as_meant(plain[each.encode_name], each.type) for each in known}
    return plain


def _check_keys(plain: object, shape: inspect.Type, place: str) -> None:
    match shape, plain:
        case inspect.UnionType(types=(only, inspect.NoneType())), _:
            _check_keys(plain, only, place)
        case inspect.CollectionType(item_type=item_shape), list() as items:
            for index, item in enumerate(items):
                _check_keys(item, item_shape, f"{place}[{index}]")
        case inspect.StructType(cls=kind, fields=fields), dict() as entries:
            known = {field.encode_name: field.type for field in fields}
            for key, value in entries.items():
                field = f"{place}.{key}".lstrip(".")
                if key in known:
                    _check_keys(value, known[key], field)
                elif hint := _correction(key, value, kind, list(known)):
                    raise InputError("unknown field", field=field, hint=hint)


def _correction(key: str, value: object, kind: type, known: list[str]) -> str:
    """Empty for a key that may be a real field, which is just not read."""
    if meant := next((name for name in known if simplified(name) == simplified(key)), None):
        return f"did you mean {meant}?"
    if kind is Container and key in ("requests", "limits"):
        return "indent it under resources"
    names = (key, *value) if isinstance(value, dict) else (key,)
    return (
        "resources holds requests and limits" if kind is Resources and any(map(_is_resource, names)) else ""
    )


def _is_resource(name: str) -> bool:
    return (
        name.lower() in (*RESIZABLE, "ephemeral-storage") or name.startswith(HUGE_PAGES_PREFIX) or "/" in name
    )
