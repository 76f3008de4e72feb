"""Converts plain values that people typed, where YAML took text for a number or a boolean."""

from typing import Any, TypeVar

from msgspec import inspect

from kubeallot.api.codec import from_plain
from kubeallot.api.errors import InputError

T = TypeVar("T")


def from_typed(plain: object, kind: type[T]) -> T:
    """Like `from_plain`, but reads `version: 2` or `full-pcpus-only: true` as the text that was meant."""
    try:
        return from_plain(plain, kind)
    except InputError:
        return from_plain(_with_text(plain, inspect.type_info(kind)), kind)


def _with_text(plain: Any, shape: inspect.Type) -> Any:
    match shape, plain:
        case inspect.StrType(), bool():
            return str(plain).lower()
        case inspect.StrType(), int() | float():
            return str(plain)
        case inspect.UnionType(types=(only, inspect.NoneType())), _:
            return _with_text(plain, only)
        case inspect.DictType(value_type=value_shape), dict():
            return {key: _with_text(value, value_shape) for key, value in plain.items()}
        case inspect.CollectionType(item_type=item_shape), list():
            return [_with_text(item, item_shape) for item in plain]
        case inspect.StructType(fields=fields), dict():
            known = (field for field in fields if field.encode_name in plain)
            return plain | {
                each.encode_name: _with_text(plain[each.encode_name], each.type) for each in known
            }
    return plain
