"""The API server's estimate of what a selector costs at worst.

An operation costs by the size of its operands. The estimate knows the size of a literal, and the largest
size that a ResourceSlice allows for a value that is reached from `device` by plain selection and indexing.
Any other string, list or opaque value is taken to be endless. That is why a selector as short as
`device.attributes["d"].?x == optional.of("a")` is too complex for the API server.
"""

from collections.abc import Mapping
from math import ceil, inf
from typing import NamedTuple

from kubeallot.dra.cel.functions import CelQuantity, Semver
from kubeallot.dra.cel.network import Cidr, Ip, Url
from kubeallot.dra.cel.syntax import (
    OPTIONAL,
    Aggregate,
    Call,
    Comprehension,
    Expression,
    Identifier,
    Literal,
    Select,
    Type,
)
from kubeallot.dra.cel.values import STRING_COST, size_of


class SizeRange(NamedTuple):
    least: float
    most: float

    def union(self, other: "SizeRange") -> "SizeRange":
        return SizeRange(min(self.least, other.least), max(self.most, other.most))


UNKNOWN = SizeRange(0, inf)
_ONE = SizeRange(1, 1)


class Bounds(NamedTuple):
    """What a ResourceSlice allows for the value at one place in `device`."""

    most: int
    keys: "Bounds | None" = None
    values: "Bounds | None" = None
    fields: Mapping[str, "Bounds"] = {}
    # What selecting any other field gives. Upstream knows this for attributes, but not for capacities.
    any_field: "Bounds | None" = None


_ATTRIBUTE, _NAME, _DOMAIN = Bounds(64), Bounds(32), Bounds(63)
_DEVICE = Bounds(
    0,
    fields={
        "driver": Bounds(63),
        "allowMultipleAllocations": Bounds(1),
        "attributes": Bounds(32, _DOMAIN, Bounds(32, _NAME, _ATTRIBUTE, any_field=_ATTRIBUTE)),
        "capacity": Bounds(32, _DOMAIN, Bounds(32, _NAME, Bounds(0))),
    },
)


class Entries(NamedTuple):
    """The sizes of the keys and values of a list or map that was built from literals."""

    keys: SizeRange
    values: SizeRange


class CostEstimate(NamedTuple):
    cost: float
    type: Type
    # None where nothing is known beyond the type.
    known_size: SizeRange | None = None
    bounds: Bounds | None = None
    entries: Entries | None = None

    @property
    def size(self) -> SizeRange:
        if self.known_size:
            return self.known_size
        if self.bounds:
            return SizeRange(0, self.bounds.most)
        return _ONE if _is_scalar(self.type) else UNKNOWN


Scope = Mapping[str, CostEstimate]

_LIST_COST, _MAP_COST = 10, 30
_SCALARS = ("bool", "int", "uint", "double", "duration", "timestamp")


def _is_scalar(kind: Type) -> bool:
    return _is_scalar(kind.parameters[0]) if kind.name == OPTIONAL else kind.name in _SCALARS


def _times(left: float, right: float) -> float:
    """Multiply and round up. Nothing times an endless amount is nothing."""
    product = left * right if left and right else 0
    return inf if product >= 2**64 else ceil(product)


def _reading(size: float) -> float:
    return _times(size, STRING_COST)


def _union(left: Entries | None, right: Entries | None) -> Entries | None:
    return Entries(left.keys.union(right.keys), left.values.union(right.values)) if left and right else None


def estimate_cost(tree: Expression) -> float:
    return _estimate(tree, {"device": CostEstimate(0, tree.type, bounds=_DEVICE)}).cost


def _estimate(node: Expression, scope: Scope) -> CostEstimate:
    match node:
        case Literal():
            return CostEstimate(0, node.type, SizeRange(size_of(node.value), size_of(node.value)))
        case Identifier():
            variable = scope.get(node.name, CostEstimate(0, node.type))
            size = None if variable.bounds or _is_scalar(node.type) else variable.known_size
            return CostEstimate(1, node.type, size, variable.bounds, variable.entries)
        case Select():
            operand = _estimate(node.operand, scope)
            if node.is_test:
                return CostEstimate(operand.cost, node.type)
            bounds = operand.bounds and operand.bounds.fields.get(node.field, operand.bounds.any_field)
            is_charged = operand.type.name in ("map", "kubernetes.DRADevice")
            return CostEstimate(operand.cost + is_charged, node.type, bounds=bounds)
        case Aggregate():
            return _aggregate(node, scope)
        case Call():
            return _call(node, [_estimate(each, scope) for each in node.arguments])
    assert isinstance(node, Comprehension)
    return _loop(node, scope)


def _aggregate(node: Aggregate, scope: Scope) -> CostEstimate:
    def span(parts: list[CostEstimate]) -> SizeRange:
        sizes = [each.size for each in parts] or [SizeRange(0, 0)]
        return SizeRange(min(each.least for each in sizes), max(each.most for each in sizes))

    keys = [_estimate(each.key, scope) for each in node.elements if each.key]
    values = [_estimate(each.value, scope) for each in node.elements]
    cost = sum(each.cost for each in keys + values) + (_MAP_COST if node.is_map else _LIST_COST)
    entries = Entries(span(keys) if node.is_map else _ONE, span(values))
    return CostEstimate(cost, node.type, SizeRange(len(values), len(values)), entries=entries)


def _loop(node: Comprehension, scope: Scope) -> CostEstimate:
    source, initial = _estimate(node.source, scope), _estimate(node.initial, scope)
    outer = {**scope, node.accumulator: initial._replace(known_size=initial.size)}
    result = _estimate(node.result, outer)
    cost = source.cost + initial.cost + result.cost
    if node.is_binding:
        return CostEstimate(cost, node.type, result.size, entries=result.entries)
    entries, bounds = source.entries, source.bounds
    key = CostEstimate(0, node.type, entries and entries.keys, bounds and bounds.keys)
    value = CostEstimate(0, node.type, entries and entries.values, bounds and bounds.values)
    variables = (key, value) if node.variables[1:] else (value if source.type.name == "list" else key,)
    inner = outer | dict(zip(node.variables, variables, strict=True))
    step = _estimate(node.step, inner)
    cost += _times(source.size.most, step.cost + _estimate(node.condition, inner).cost)
    if isinstance(node.initial, Aggregate):
        return CostEstimate(cost, node.type, source.size, entries=step.entries)
    return CostEstimate(cost, node.type)


def _call(node: Call, arguments: list[CostEstimate]) -> CostEstimate:
    spent = sum(each.cost for each in arguments)
    match node.function:
        case "dyn":
            return CostEstimate(spent + 1, node.type, arguments[0].size, entries=arguments[0].entries)
        case "_&&_" | "_||_":
            return CostEstimate(spent, node.type)
        case "_?_:_":
            test, one, other = arguments
            size, entries = one.size.union(other.size), _union(one.entries, other.entries)
            return CostEstimate(test.cost + max(one.cost, other.cost), node.type, size, entries=entries)
        case "_[_]" if {"index_list", "index_map"}.intersection(node.overloads):
            entries, bounds = arguments[0].entries, arguments[0].bounds
            return CostEstimate(spent + 1, node.type, entries and entries.values, bounds and bounds.values)
        case "_+_" if {"add_string", "add_bytes", "add_list"}.intersection(node.overloads):
            left, right = arguments
            size = SizeRange(left.size.least + right.size.least, left.size.most + right.size.most)
            cost = 1 if node.overloads == ["add_list"] else _reading(size.most)
            return CostEstimate(spent + cost, node.type, size, entries=_union(left.entries, right.entries))
    own_cost, result_size = _sized_call(node, arguments) or (_call_cost(node, arguments), None)
    return CostEstimate(spent + own_cost, node.type, result_size)


def _sized_call(node: Call, arguments: list[CostEstimate]) -> tuple[float, SizeRange] | None:
    """Return the cost and the size of the result, for a function whose result has a known size."""
    first, second, third, *_ = *(each.size for each in arguments), *[SizeRange(0, 0)] * 3
    match node.function:
        case "url" | "lowerAscii" | "upperAscii" | "substring" | "trim":
            return _reading(first.most), first
        case "bytes" if "string_to_bytes" in node.overloads:
            return _reading(first.most), SizeRange(first.least, first.most * 4)
        case "string" if "string bytes" in node.overloads:
            return _reading(first.most), SizeRange(first.least // 4, first.most)
        case "strings.quote":
            return _reading(first.most), SizeRange(first.least + 2, first.most * 2 + 2)
        case "replace":
            return _reading(2 * first.most), SizeRange(0, _longest_replacement(first.most, second, third))
        case "split":
            limit = _integer(node, 2, first.most)
            return _reading(2 * first.most), SizeRange(0, inf if limit < 0 else limit)
        case "join":
            # Upstream never knows how long the items are.
            items = _times(first.most, inf) if arguments[0].type.parameters else 0
            length = items + _times(second.most, max(first.most - 1, 0))
            return _reading(length), SizeRange(0, length)
        case "find" | "findAll":
            return _matching(first, second), SizeRange(0, first.most)
        case "lists.range":
            return _new_list(1, max(_integer(node, 0, inf), 0))
        case "slice":
            length = max(_integer(node, 2, first.most), 0) - max(_integer(node, 1, 0), 0)
            return _new_list(1, inf if length < 0 else length)
        case "reverse":
            return _new_list(1, first.most)
        case "flatten":
            return _new_list(max(_integer(node, 1, inf), 0) if arguments[1:] else 1, first.most)
        case "distinct":
            return _new_list(2, _times(first.most, first.most))
        case "sort" | "@sortByAssociatedKeys":
            keys = arguments[-1]
            factor = 2 if keys.type.parameters and _is_scalar(keys.type.parameters[0]) else 2 + STRING_COST
            return _new_list(factor, _times(keys.size.most, keys.size.most))
    return None


def _call_cost(node: Call, arguments: list[CostEstimate]) -> float:
    first, second, *_ = *(each.size for each in arguments), UNKNOWN, UNKNOWN
    types = [each.type for each in arguments]
    match node.function:
        case "_==_" if types[0] == types[1] and types[0].name in _CHEAP_TO_COMPARE:
            return 1
        case "_==_" if types[0] == types[1] and types[0].name == Url.type_name:
            return _reading(1 if second == UNKNOWN else second.most)
        case "_==_" | "_!=_":
            return _reading(min(first.most, second.most))
        case "_<_" | "_<=_" | "_>_" | "_>=_" if any(
            x.endswith(("_string", "_bytes")) for x in node.overloads
        ):
            return _reading(min(first.most, second.most))
        case "@in" if "in_list" in node.overloads:
            return second.most
        case "startsWith" | "endsWith":
            return _reading(second.most)
        case "matches" if node.is_member:
            return _matching(first, second)
        case "contains":
            return _times(_reading(first.most), _reading(second.most))
        case "isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf" if types[0].parameters:
            return _times(first.most, inf if types[0].parameters[0].name in ("string", "bytes") else 1)
        case "ip" if node.is_member:
            return 1
        case "ip.isCanonical":
            return _reading(2 * first.most)
        case "containsIP" | "containsCIDR":
            parsing = _reading(second.most) if any(x.endswith("string") for x in node.overloads) else 0
            return parsing + (4 if node.function == "containsIP" else 7)
        case "sets.contains" | "sets.intersects" | "sets.equivalent":
            return 1 + _times(first.most, second.most) * (2 if node.function == "sets.equivalent" else 1)
    return _reading(first.most) if node.function in _READ_THEIR_TEXT else 1


_CHEAP_TO_COMPARE = {each.type_name for each in (CelQuantity, Semver, Ip, Cidr)}
_READ_THEIR_TEXT = {
    *("format", "isSorted", "sum", "min", "max", "indexOf", "lastIndexOf"),
    *("ip", "isIP", "cidr", "isCIDR", "quantity", "isQuantity", "semver", "isSemver"),
}


def _integer(node: Call, position: int, otherwise: float) -> float:
    """Return the argument at a position if it is a literal integer."""
    argument = node.arguments[position] if position < len(node.arguments) else None
    return argument.value if isinstance(argument, Literal) and type(argument.value) is int else otherwise


def _matching(text: SizeRange, pattern: SizeRange) -> float:
    return _times(_reading(text.most + 1), _times(pattern.most, 0.25))


def _new_list(factor: float, length: float) -> tuple[float, SizeRange]:
    return _times(length, factor) + 1 + _LIST_COST, SizeRange(length, length)


def _longest_replacement(length: float, old: SizeRange, new: SizeRange) -> float:
    if old.least == 0:
        return length + _times(length + 1, new.most)
    return length if new.most <= old.least else _times(_times(length, 1 / old.least), new.most)
