"""The checked syntax tree of a selector, with its macros expanded.

The CEL library hands the tree over only as a serialized `cel.expr.CheckedExpr`. The numbers below are the
field numbers of that protocol buffer.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from kubeallot.dra.cel.values import Unsigned

# Functions that extend a standard one are declared in this container, where the checker looks first.
CONTAINER = "kubernetes"


class Type(NamedTuple):
    name: str
    parameters: tuple["Type", ...] = ()

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})" if self.parameters else self.name


DYN = Type("dyn")
OPTIONAL = "optional_type"


@dataclass(slots=True, eq=False)
class Expression:
    type: Type

    @property
    def children(self) -> list["Expression"]:
        return []

    def walk(self) -> Iterator["Expression"]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(slots=True, eq=False)
class Literal(Expression):
    value: Any


@dataclass(slots=True, eq=False)
class Identifier(Expression):
    name: str


@dataclass(slots=True, eq=False)
class Select(Expression):
    operand: Expression
    field: str
    # True for `has(operand.field)`.
    is_test: bool

    @property
    def children(self) -> list[Expression]:
        return [self.operand]


@dataclass(slots=True, eq=False)
class Call(Expression):
    function: str
    # A member function's receiver comes first.
    arguments: list[Expression]
    is_member: bool
    # The overloads that the argument types allow. There are several where a type is dynamic.
    overloads: list[str]

    @property
    def children(self) -> list[Expression]:
        return self.arguments


class Element(NamedTuple):
    """An item of a list literal, or an entry of a map literal."""

    key: Expression | None
    value: Expression
    # Written with `?`, so it is left out if its value is an empty optional.
    is_optional: bool


@dataclass(slots=True, eq=False)
class Aggregate(Expression):
    is_map: bool
    elements: list[Element]

    @property
    def children(self) -> list[Expression]:
        return [node for each in self.elements for node in (each.key, each.value) if node]


@dataclass(slots=True, eq=False)
class Comprehension(Expression):
    """The loop that `all`, `exists`, `map`, `filter` and `cel.bind` expand to."""

    # One name, or two for an index or key with its value.
    variables: list[str]
    source: Expression
    accumulator: str
    initial: Expression
    condition: Expression
    step: Expression
    result: Expression

    @property
    def is_binding(self) -> bool:
        return self.variables == ["#unused"]

    @property
    def children(self) -> list[Expression]:
        return [self.source, self.initial, self.condition, self.step, self.result]


class _Message:
    """The fields of a protocol buffer message by number. A field that is not set reads as empty."""

    def __init__(self, data: bytes) -> None:
        self.fields: defaultdict[int, list[Any]] = defaultdict(list)
        position = 0
        while position < len(data):
            tag, position = _varint(data, position)
            value: int | bytes
            if tag & 7 == 0:
                value, position = _varint(data, position)
            else:
                size, position = _varint(data, position) if tag & 7 == 2 else (8, position)
                value, position = data[position : position + size], position + size
            self.fields[tag >> 3].append(value)

    def __contains__(self, number: int) -> bool:
        return bool(self.fields.get(number))

    def number(self, number: int) -> int:
        return int(self.fields[number][0]) if number in self else 0

    def text(self, number: int) -> str:
        return b"".join(self.fields[number]).decode()

    def message(self, number: int) -> "_Message":
        return _Message(b"".join(self.fields[number]))

    def messages(self, number: int) -> list["_Message"]:
        return [_Message(each) for each in self.fields[number]]

    def packed_numbers(self, number: int) -> Iterator[int]:
        data, position = b"".join(self.fields[number]), 0
        while position < len(data):
            value, position = _varint(data, position)
            yield value


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte, position = data[position], position + 1
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return value, position


def decode_tree(serialized: bytes) -> Expression:
    checked = _Message(serialized).message(2)
    types = {each.number(1): _type(each.message(2)) for each in checked.messages(3)}
    references = {each.number(1): each.message(2) for each in checked.messages(2)}

    def node(message: _Message) -> Expression:
        kind = types.get(message.number(2), DYN)
        if 3 in message:
            return Literal(kind, _constant(message.message(3)))
        if 4 in message:
            return _variable(kind, message.message(4).text(1))
        if 5 in message:
            select = message.message(5)
            return Select(kind, node(select.message(1)), select.text(2), bool(select.number(3)))
        if 6 in message:
            call, reference = message.message(6), references.get(message.number(2), _Message(b""))
            arguments = [node(each) for each in (*call.messages(1), *call.messages(3))]
            overloads = [each.decode() for each in reference.fields[3]]
            return Call(kind, call.text(2).removeprefix(f"{CONTAINER}."), arguments, 1 in call, overloads)
        if 7 in message:
            items, optional = message.message(7).messages(1), set(message.message(7).packed_numbers(2))
            return Aggregate(
                kind, False, [Element(None, node(x), i in optional) for i, x in enumerate(items)]
            )
        if 8 in message:
            entries = message.message(8).messages(2)
            return Aggregate(
                kind,
                True,
                [Element(node(x.message(3)), node(x.message(4)), bool(x.number(5))) for x in entries],
            )
        loop = message.message(9)
        if 9 not in message:
            raise ValueError("a message literal is not supported")
        source, *parts = (node(loop.message(number)) for number in (2, 4, 5, 6, 7))
        variables = [loop.text(number) for number in (1, 8) if number in loop]
        return Comprehension(kind, variables, source, loop.text(3), *parts)

    return node(checked.message(4))


def _variable(kind: Type, name: str) -> Expression:
    """The checker knows each field of `device` as a variable, such as `device.driver`. Undo that."""
    owner, _, field = name.partition(".")
    if owner == "device" and field:
        return Select(kind, Identifier(Type("kubernetes.DRADevice"), owner), field, False)
    return Identifier(kind, name)


def _constant(message: _Message) -> Any:
    if 2 in message:
        return bool(message.number(2))
    if 3 in message:
        return (message.number(3) + 2**63) % 2**64 - 2**63
    if 4 in message:
        return Unsigned(message.number(4))
    if 5 in message:
        return struct.unpack("<d", message.fields[5][0])[0]
    if 6 in message:
        return message.text(6)
    return message.fields[7][0] if 7 in message else None


def _type(message: _Message) -> Type:
    if 3 in message:
        return Type(("bool", "int", "uint", "double", "string", "bytes")[message.number(3) - 1])
    if 5 in message:
        return Type(("google.protobuf.Any", "timestamp", "duration")[message.number(5) - 1])
    if 6 in message:
        return Type("list", (_type(message.message(6).message(1)),))
    if 7 in message:
        return Type("map", tuple(_type(message.message(7).message(number)) for number in (1, 2)))
    if 14 in message:
        return Type(message.message(14).text(1), tuple(map(_type, message.message(14).messages(2))))
    return Type("null_type") if 2 in message else Type("type") if 11 in message else DYN
