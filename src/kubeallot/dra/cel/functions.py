"""Kubernetes' additions to CEL: quantities, versions, and its list and regular-expression functions.

The library has no opaque values at run time, so quantities and versions travel as tagged bytes. Equal
values have equal bytes, and none holds a NUL, at which the library would cut them.
"""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from kubeallot.api.quantity import Quantity, QuantityError
from kubeallot.dra.cel.source import AS_WRITTEN
from kubeallot.dra.semver import Version, parse_version

NO_OVERLOAD = "no such overload"
_NANO = 10**9
_PARTS = re.compile(r"[+-]?([0-9]*)(?:\.([0-9]*))?(.*)")
# What Kubernetes trusts to fit an int64, counting three digits for each power of 1024.
_MOST_BINARY_DIGITS = 14
_MOST_DECIMAL_DIGITS = 18
_NO_INTEGER = b"q1"


class Function(NamedTuple):
    name: str
    # A member function's first parameter is its receiver.
    parameters: tuple[str, ...]
    result: str
    run: Callable[..., Any]
    is_member: bool = True


def encode_quantity(nano: int) -> bytes:
    return b"q%d" % nano


def encode_version(text: str, normalize: bool = False) -> bytes:
    version = parse_version(text, normalize)
    if version is None:
        raise ValueError(f'"{text}" is not a semantic version')
    return f"v{version}".encode()


def _nano(encoded: bytes | int) -> int:
    if isinstance(encoded, int):
        return encoded * _NANO
    if not encoded.startswith(b"q"):
        raise ValueError(NO_OVERLOAD)
    return int(encoded[1:])


def _version(encoded: bytes) -> Version:
    version = parse_version(encoded[1:].decode()) if encoded.startswith(b"v") else None
    if version is None:
        raise ValueError(NO_OVERLOAD)
    return version


def _quantity(text: str) -> bytes:
    # Unlike a manifest's, this text is not trimmed first.
    if not _is_quantity(text):
        raise ValueError(f'"{text}" is not a quantity')
    return encode_quantity(Quantity.parse(text).nano)


def _quantity_as_written(text: str) -> bytes:
    """Kubernetes holds `1000m`, `1.0`, `1.5Gi` and `100Ti` as decimals, which it never calls integers."""
    encoded, parts = _quantity(text), _PARTS.fullmatch(text)
    assert parts is not None
    whole, fraction, suffix = parts[1].lstrip("0") or "0", parts[2] or "", parts[3]
    if suffix.endswith("i"):
        is_integer = not fraction and len(whole) + 3 * " KMGTPE".index(suffix[0]) <= _MOST_BINARY_DIGITS
    else:
        last_digit = Quantity.parse(f"1{suffix}").nano // 10 ** len(fraction)
        is_integer = last_digit >= _NANO and len(whole + fraction) <= _MOST_DECIMAL_DIGITS
    return encoded if is_integer else _NO_INTEGER


def _is_quantity(text: str) -> bool:
    try:
        Quantity.parse(text)
    except QuantityError:
        return False
    return text == text.strip()


def _is_integer(encoded: bytes) -> bool:
    whole, rest = divmod(_nano(encoded), _NANO)
    return rest == 0 and -(2**63) <= whole < 2**63


def _as_integer(encoded: bytes) -> int:
    if not _is_integer(encoded):
        raise ValueError("cannot convert value to integer")
    return _nano(encoded) // _NANO


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)


def _compare(left: bytes, right: bytes) -> int:
    if left.startswith(b"q"):
        return _sign(_nano(left) - _nano(right))
    one, other = _version(left).precedence, _version(right).precedence
    return (one > other) - (one < other)


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    found = [match[0] for match in re.finditer(pattern, text, re.ASCII)]
    return found if most < 0 else found[:most]


def _positions(items: list[Any], wanted: Any) -> list[int]:
    return [index for index, item in enumerate(items) if item == wanted] or [-1]


def _is_semver(text: str, normalize: bool = False) -> bool:
    return parse_version(text, normalize) is not None


FUNCTIONS = (
    Function("quantity", ("string",), "quantity", _quantity, is_member=False),
    Function(AS_WRITTEN, ("string",), "quantity", _quantity_as_written, is_member=False),
    Function("isQuantity", ("string",), "bool", _is_quantity, is_member=False),
    Function("sign", ("quantity",), "int", lambda q: _sign(_nano(q)), is_member=False),
    Function("isInteger", ("quantity",), "bool", _is_integer),
    Function("asInteger", ("quantity",), "int", _as_integer),
    Function("asApproximateFloat", ("quantity",), "double", lambda q: _nano(q) / _NANO),
    *(
        function
        for other in ("quantity", "int")
        for function in (
            Function(
                "add", ("quantity", other), "quantity", lambda a, b: encode_quantity(_nano(a) + _nano(b))
            ),
            Function(
                "sub", ("quantity", other), "quantity", lambda a, b: encode_quantity(_nano(a) - _nano(b))
            ),
        )
    ),
    *(
        function
        for kind in ("quantity", "semver")
        for function in (
            Function("compareTo", (kind, kind), "int", _compare),
            Function("isLessThan", (kind, kind), "bool", lambda a, b: _compare(a, b) < 0),
            Function("isGreaterThan", (kind, kind), "bool", lambda a, b: _compare(a, b) > 0),
        )
    ),
    Function("semver", ("string",), "semver", encode_version, is_member=False),
    Function("semver", ("string", "bool"), "semver", encode_version, is_member=False),
    Function("isSemver", ("string",), "bool", _is_semver, is_member=False),
    Function("isSemver", ("string", "bool"), "bool", _is_semver, is_member=False),
    Function("major", ("semver",), "int", lambda v: _version(v).major),
    Function("minor", ("semver",), "int", lambda v: _version(v).minor),
    Function("patch", ("semver",), "int", lambda v: _version(v).patch),
    Function("find", ("string", "string"), "string", lambda s, p: "".join(_find_all(s, p, 1))),
    Function("findAll", ("string", "string"), "strings", _find_all),
    Function("findAll", ("string", "string", "int"), "strings", _find_all),
    Function("isSorted", ("list",), "bool", lambda items: all(a <= b for a, b in pairwise(items))),
    Function("sum", ("list",), "dyn", sum),
    Function("min", ("list",), "dyn", min),
    Function("max", ("list",), "dyn", max),
    Function("indexOf", ("list", "dyn"), "int", lambda items, item: _positions(items, item)[0]),
    Function("lastIndexOf", ("list", "dyn"), "int", lambda items, item: _positions(items, item)[-1]),
)
