"""CEL's values in Python, and the limits on evaluating them.

A bool, int, double, string, bytes, list, map or null is the Python value of that kind. The other types have
a class here, or beside the functions that make them.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

from kubeallot.dra.cel.interface import SelectorUnavailable

NO_OVERLOAD = "no such overload"
# Kubernetes' limit on a selector's cost, both as the API server estimates it and as the scheduler counts it.
COST_LIMIT = 1_000_000
# The cost of reading a string is a tenth of its length.
STRING_COST = 0.1
# Kubernetes charges nothing for some large values, such as a list that is added to itself again and again.
# This is kubeallot's own limit on the list items, and tenths of characters, that one evaluation handles.
WORK_LIMIT = 3_000_000


class EvaluationError(Exception):
    """An error in CEL's sense, which `&&`, `||`, `all` and `exists` can still overrule."""


class CostLimitExceeded(Exception):
    """Ends an evaluation, whatever operators surround the place."""


class CostCounter:
    """Counts what one evaluation has cost."""

    def __init__(self) -> None:
        self._cost = 0
        self._work = 0.0

    def charge(self, cost: int) -> None:
        self._cost += cost
        if self._cost > COST_LIMIT:
            raise CostLimitExceeded("operation cancelled: actual cost limit exceeded")

    def work(self, amount: float) -> None:
        self._work += amount
        if self._work > WORK_LIMIT:
            raise SelectorUnavailable(f"the selector handles over {WORK_LIMIT:,} values, which is too many")


class Unsigned(int):
    """A `uint`."""


class Opaque:
    """A value of one of Kubernetes' own types. Comparing it with another type is an error."""

    type_name: ClassVar[str]


@dataclass(frozen=True)
class Maybe:
    """An optional. It holds one value, or none."""

    content: tuple[Any, ...] = ()


@dataclass(frozen=True)
class TypeValue:
    name: str


@dataclass(frozen=True)
class Time:
    """A `timestamp` or a `duration`, kept as its canonical text."""

    type_name: str
    text: str


class DomainMap(dict[str, dict[str, Any]]):
    """A device's attributes or capacities. Looking up any domain gives a map, but `in` sees only its own."""


_TYPE_NAMES = {
    bool: "bool",
    int: "int",
    Unsigned: "uint",
    float: "double",
    str: "string",
    bytes: "bytes",
    list: "list",
    dict: "map",
    DomainMap: "map",
    type(None): "null_type",
    Maybe: "optional_type",
    TypeValue: "type",
}
NUMBERS = (int, Unsigned, float)


def type_name(value: Any) -> str:
    return _TYPE_NAMES.get(type(value)) or str(value.type_name)


def size_of(value: Any) -> int:
    """Return the size by which an operation on the value is charged."""
    if isinstance(value, Maybe) and value.content:
        return size_of(value.content[0])
    return len(value) if isinstance(value, str | bytes | list | dict) else 1


def equal(left: Any, right: Any, meter: CostCounter) -> bool | None:
    """Compare as cel-go does. None stands for an error, which lists and maps take for equality."""
    kind, other = type(left), type(right)
    if kind in NUMBERS:
        return other in NUMBERS and left == right
    if isinstance(left, Opaque) and right is not None:
        return left == right if kind is other else None
    if kind is list:
        if other is not list or len(left) != len(right):
            return False
        meter.work(3 * len(left))
        return all(equal(a, b, meter) is not False for a, b in zip(left, right, strict=True))
    if isinstance(left, dict):
        if not isinstance(right, dict) or left.keys() != right.keys():
            return False
        meter.work(3 * len(left))
        return all(equal(value, right[key], meter) is not False for key, value in left.items())
    if kind is other is Maybe and left.content and right.content:
        return equal(left.content[0], right.content[0], meter)
    return kind is other and left == right
