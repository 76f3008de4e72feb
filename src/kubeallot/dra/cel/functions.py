"""Kubernetes' additions to CEL: quantities, versions, URLs, addresses, lists and regular expressions."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any, NamedTuple

from kubeallot.api.quantity import Quantity, QuantityError
from kubeallot.dra.cel import standard
from kubeallot.dra.cel.network import Cidr, Ip, Url, check_url, parse_cidr, parse_ip, parse_url
from kubeallot.dra.cel.values import CostCounter, EvaluationError, Opaque, equal
from kubeallot.dra.semver import Version, parse_version

_NANO = 10**9
_PARTS = re.compile(r"[+-]?([0-9]*)(?:\.([0-9]*))?(.*)")
# What Kubernetes trusts to fit an int64, counting three digits for each power of 1024.
_MOST_BINARY_DIGITS = 14
_MOST_DECIMAL_DIGITS = 18


class Function(NamedTuple):
    name: str
    # Type names. A member function's first parameter is its receiver.
    parameters: tuple[str, ...]
    result: str
    run: Callable[..., Any]
    is_member: bool = True
    # Whether `run` takes the evaluation's meter before its arguments.
    is_metered: bool = False


@dataclass(frozen=True)
class CelQuantity(Opaque):
    type_name = "kubernetes.Quantity"

    nano: int
    # Kubernetes holds `1000m`, `1.0`, `1.5Gi` and `100Ti` as decimals, which it never calls integers.
    is_integer: bool = field(compare=False)


@dataclass(frozen=True)
class Semver(Opaque):
    type_name = "kubernetes.Semver"

    version: Version


@lru_cache(maxsize=1024)
def parse_quantity(text: str) -> CelQuantity:
    try:
        nano = Quantity.parse(text).nano
    except QuantityError:
        nano = None
    parts = _PARTS.fullmatch(text)
    # Unlike a manifest's, this text is not trimmed first.
    if nano is None or parts is None or text != text.strip():
        raise EvaluationError(f'"{text}" is not a quantity')
    whole, fraction, suffix = parts[1].lstrip("0") or "0", parts[2] or "", parts[3]
    if suffix.endswith("i"):
        is_integer = not fraction and len(whole) + 3 * " KMGTPE".index(suffix[0]) <= _MOST_BINARY_DIGITS
    else:
        last_digit = Quantity.parse(f"1{suffix}").nano // 10 ** len(fraction)
        is_integer = last_digit >= _NANO and len(whole + fraction) <= _MOST_DECIMAL_DIGITS
    return CelQuantity(nano, is_integer and _fits_int64(nano))


def _fits_int64(nano: int) -> bool:
    return -(2**63) <= nano // _NANO < 2**63


def _as_integer(quantity: CelQuantity) -> int:
    if not quantity.is_integer:
        raise EvaluationError("cannot convert value to integer")
    return quantity.nano // _NANO


def _add(left: CelQuantity, right: CelQuantity | int, sign: int = 1) -> CelQuantity:
    other = CelQuantity(right * _NANO, True) if isinstance(right, int) else right
    nano = left.nano + sign * other.nano
    is_integer = all(each.is_integer or not each.nano for each in (left, other))
    return CelQuantity(nano, is_integer and _fits_int64(nano))


def parse_semver(text: str, normalize: bool = False) -> Semver:
    version = parse_version(text, normalize)
    if version is None:
        raise EvaluationError(f'"{text}" is not a semantic version')
    return Semver(version)


def _compare(left: Any, right: Any) -> int:
    one, other = (x.nano if isinstance(x, CelQuantity) else x.version.precedence for x in (left, right))
    return int(one > other) - int(one < other)


def _succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    def test(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except EvaluationError:
            return False
        return True

    return test


def _find_all(meter: CostCounter, text: str, pattern: str, most: int = -1) -> list[str]:
    """Match with RE2, as Go does. The library can only replace, so each match is put between markers."""
    marker = next(chr(code) for code in range(0xE000, 0x110000) if chr(code) not in text)
    marked = standard.call_library("regex.replace", False, [text, pattern, rf"{marker}\0{marker}"], meter)
    found: list[str] = marked.split(marker)[1::2]
    return found if most < 0 else found[:most]


def _positions(meter: CostCounter, items: list[Any], wanted: Any) -> list[int]:
    return [index for index, item in enumerate(items) if equal(item, wanted, meter)] or [-1]


def _is_sorted(meter: CostCounter, items: list[Any]) -> bool:
    return not any(standard.compare("_>_", a, b, meter) for a, b in pairwise(items))


def _sum(meter: CostCounter, items: list[Any]) -> Any:
    return reduce(lambda a, b: standard.FUNCTIONS["_+_"](meter, a, b), items) if items else 0


def _extreme(name: str, beats: str) -> Callable[[CostCounter, list[Any]], Any]:
    def find(meter: CostCounter, items: list[Any]) -> Any:
        if not items:
            raise EvaluationError(f"{name} called on empty list")
        return reduce(lambda best, item: item if standard.compare(beats, item, best, meter) else best, items)

    return find


_QUANTITY, _SEMVER = CelQuantity.type_name, Semver.type_name
_URL, _IP, _CIDR = Url.type_name, Ip.type_name, Cidr.type_name
_SUMMABLE = ("int", "uint", "double", "duration")
_COMPARABLE = (*_SUMMABLE, "bool", "timestamp", "string", "bytes")


def _global(name: str, parameters: tuple[str, ...], result: str, run: Callable[..., Any]) -> Function:
    return Function(name, parameters, result, run, is_member=False)


def _metered(name: str, parameters: tuple[str, ...], result: str, run: Callable[..., Any]) -> Function:
    return Function(name, parameters, result, run, is_metered=True)


FUNCTIONS = (
    _global("quantity", ("string",), _QUANTITY, parse_quantity),
    _global("isQuantity", ("string",), "bool", _succeeds(parse_quantity)),
    _global("sign", (_QUANTITY,), "int", lambda q: (q.nano > 0) - (q.nano < 0)),
    Function("isInteger", (_QUANTITY,), "bool", lambda q: q.is_integer),
    Function("asInteger", (_QUANTITY,), "int", _as_integer),
    Function("asApproximateFloat", (_QUANTITY,), "double", lambda q: q.nano / _NANO),
    *(Function("add", (_QUANTITY, other), _QUANTITY, _add) for other in (_QUANTITY, "int")),
    *(Function("sub", (_QUANTITY, x), _QUANTITY, lambda a, b: _add(a, b, -1)) for x in (_QUANTITY, "int")),
    *(
        function
        for kind in (_QUANTITY, _SEMVER)
        for function in (
            Function("compareTo", (kind, kind), "int", _compare),
            Function("isLessThan", (kind, kind), "bool", lambda a, b: _compare(a, b) < 0),
            Function("isGreaterThan", (kind, kind), "bool", lambda a, b: _compare(a, b) > 0),
        )
    ),
    _global("semver", ("string",), _SEMVER, parse_semver),
    _global("semver", ("string", "bool"), _SEMVER, parse_semver),
    _global("isSemver", ("string",), "bool", _succeeds(parse_semver)),
    _global("isSemver", ("string", "bool"), "bool", _succeeds(parse_semver)),
    Function("major", (_SEMVER,), "int", lambda v: v.version.major),
    Function("minor", (_SEMVER,), "int", lambda v: v.version.minor),
    Function("patch", (_SEMVER,), "int", lambda v: v.version.patch),
    _global("url", ("string",), _URL, parse_url),
    _global("isURL", ("string",), "bool", _succeeds(check_url)),
    Function("getScheme", (_URL,), "string", lambda url: url.scheme),
    Function("getHost", (_URL,), "string", lambda url: url.host),
    Function("getHostname", (_URL,), "string", Url.hostname),
    Function("getPort", (_URL,), "string", Url.port),
    Function("getEscapedPath", (_URL,), "string", lambda url: url.escaped_path),
    Function("getQuery", (_URL,), "map of list of string", Url.query_values),
    _global("ip", ("string",), _IP, parse_ip),
    _global("isIP", ("string",), "bool", _succeeds(parse_ip)),
    _global("ip.isCanonical", ("string",), "bool", lambda text: str(parse_ip(text)) == text),
    Function("family", (_IP,), "int", lambda ip: ip.address.version),
    Function("isUnspecified", (_IP,), "bool", lambda ip: ip.address.is_unspecified),
    Function("isLoopback", (_IP,), "bool", lambda ip: ip.address.is_loopback),
    Function("isLinkLocalUnicast", (_IP,), "bool", lambda ip: ip.address.is_link_local),
    Function("isLinkLocalMulticast", (_IP,), "bool", Ip.is_link_local_multicast),
    Function("isGlobalUnicast", (_IP,), "bool", Ip.is_global_unicast),
    _global("cidr", ("string",), _CIDR, parse_cidr),
    _global("isCIDR", ("string",), "bool", _succeeds(parse_cidr)),
    Function("containsIP", (_CIDR, _IP), "bool", Cidr.contains_ip),
    Function("containsIP", (_CIDR, "string"), "bool", lambda cidr, x: cidr.contains_ip(parse_ip(x))),
    Function("containsCIDR", (_CIDR, _CIDR), "bool", Cidr.contains_cidr),
    Function("containsCIDR", (_CIDR, "string"), "bool", lambda cidr, x: cidr.contains_cidr(parse_cidr(x))),
    Function("ip", (_CIDR,), _IP, lambda cidr: cidr.ip),
    Function("masked", (_CIDR,), _CIDR, Cidr.masked),
    Function("prefixLength", (_CIDR,), "int", lambda cidr: cidr.prefix_length),
    *(_global("string", (kind,), "string", str) for kind in (_IP, _CIDR)),
    _metered("find", ("string", "string"), "string", lambda *given: "".join(_find_all(*given)[:1])),
    _metered("findAll", ("string", "string"), "list of string", _find_all),
    _metered("findAll", ("string", "string", "int"), "list of string", _find_all),
    *(_metered("isSorted", (f"list of {kind}",), "bool", _is_sorted) for kind in _COMPARABLE),
    *(_metered("sum", (f"list of {kind}",), kind, _sum) for kind in _SUMMABLE),
    *(_metered("min", (f"list of {kind}",), kind, _extreme("min", "_<_")) for kind in _COMPARABLE),
    *(_metered("max", (f"list of {kind}",), kind, _extreme("max", "_>_")) for kind in _COMPARABLE),
    _metered("indexOf", ("list of dyn", "dyn"), "int", lambda *given: _positions(*given)[0]),
    _metered("lastIndexOf", ("list of dyn", "dyn"), "int", lambda *given: _positions(*given)[-1]),
)
