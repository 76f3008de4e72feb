"""Converts plain values that people typed: it forgives a wrong type of scalar."""

import re
from typing import Any, TypeVar

from msgspec import inspect

from kubeallot.api.codec import from_plain
from kubeallot.api.errors import InputError
from kubeallot.api.spelling import shape_of

T = TypeVar("T")

_WHOLE = re.compile(r"(-?[0-9]{1,19})(?:\.0*)?")
_BOOLEANS = {"true": True, "false": False}


def from_typed(plain: object, kind: type[T]) -> T:
    """Like `from_plain`, but reads `version: 2` as text and `replicas: "2"` as a number, as was meant."""
    try:
        return from_plain(plain, kind)
    except InputError:
        return from_plain(_as_meant(plain, shape_of(kind)), kind)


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
