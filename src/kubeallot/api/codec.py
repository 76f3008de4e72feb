"""Conversion between plain JSON values and the typed objects."""

import re
from typing import Any, TypeVar

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.api.quantity import Quantity

T = TypeVar("T")

_PLACE = re.compile(r"(.*) - at `\$\.?(.*)`", re.DOTALL)


class Model(msgspec.Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    """Base of the API objects: immutable, with only the fields that a decision reads.

    Their dicts are shared between copies, so nothing may change one in place.
    """


def decode_quantity(kind: type, written: object) -> Quantity:
    """The `dec_hook` for msgspec; Quantity is the only custom type in the objects."""
    return Quantity.parse(written)


def without_nulls(plain: Any) -> Any:
    """Kubernetes reads a null field as an absent one."""
    if isinstance(plain, dict):
        # Most values are strings, and looking at them here saves a call for each.
        return {
            key: value if type(value) is str else without_nulls(value)
            for key, value in plain.items()
            if value is not None
        }
    if isinstance(plain, list):
        return [without_nulls(item) for item in plain if item is not None]
    return plain


def from_plain(plain: object, kind: type[T]) -> T:
    """Build a typed object, or raise an InputError that names the field."""
    try:
        return msgspec.convert(without_nulls(plain), kind, dec_hook=decode_quantity)
    except msgspec.ValidationError as error:
        raise field_error(error) from None


def field_error(error: msgspec.ValidationError) -> InputError:
    """Restate msgspec's complaint. A bad quantity stays a QuantityError."""
    placed = _PLACE.fullmatch(str(error))
    problem, field = placed.groups() if placed else (str(error), "")
    field = field.replace("[...]", "")
    if isinstance(error.__cause__, InputError):
        return error.__cause__.within(field=field)
    return InputError(problem[0].lower() + problem[1:].replace("`", ""), field=field)


def to_plain(typed: object) -> Any:
    """Dicts, lists and scalars, as `json.loads` would give them."""
    return msgspec.json.decode(to_json(typed))


def to_json(typed: object) -> bytes:
    return _ENCODER.encode(typed)


def _encode_quantity(value: object) -> str:
    if not isinstance(value, Quantity):
        raise TypeError(f"{type(value).__name__} has no JSON form")
    return str(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_encode_quantity)
