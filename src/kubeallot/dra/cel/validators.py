"""What the API server refuses in a selector whose types are right."""

import re
from collections.abc import Collection, Iterator

from kubeallot.dra.cel.environments import ANY
from kubeallot.dra.cel.interpreter import Interpreter
from kubeallot.dra.cel.standard import call_library
from kubeallot.dra.cel.syntax import (
    DYN,
    Aggregate,
    Call,
    Comprehension,
    Expression,
    Identifier,
    Literal,
    Select,
    Type,
)
from kubeallot.dra.cel.values import CostCounter, EvaluationError

_CONVERSIONS = ("bool", "bytes", "double", "duration", "int", "string", "timestamp", "uint")
_CLAUSE = re.compile(r"%%|%(?:\.[0-9]+)?(.?)", re.DOTALL)
_INTEGERS = ("int", "uint")
# The types that each clause of a format string takes.
_FORMATTABLE = {
    "s": (*_CONVERSIONS, "list", "map", "type", "null_type"),
    "d": _INTEGERS,
    "o": _INTEGERS,
    "b": (*_INTEGERS, "bool"),
    **dict.fromkeys("fe", ("double", "string")),
    **dict.fromkeys("xX", (*_INTEGERS, "string", "bytes")),
}


def first_problem(tree: Expression, device_fields: Collection[str]) -> str:
    if problem := next(_undefined_fields(tree, device_fields), "") or next(_literal_problems(tree), ""):
        return f"compilation failed: {problem}"
    if tree.type.name not in ("bool", ANY):
        return f"must evaluate to bool or the unknown type, not {tree.type}"
    return ""


def _undefined_fields(node: Expression, fields: Collection[str], name: str = "device") -> Iterator[str]:
    """Check the fields that are selected from the variable `name`, which holds the device."""
    match node:
        case (
            Select(operand=Identifier(name=owner), field=field)
            | Call(function="_?._", arguments=[Identifier(name=owner), Literal(value=field)])
        ) if owner == name and field not in fields:
            yield f"undefined field '{field}'"
        case Call(function="_[_]", arguments=[Identifier(name=owner), _]) if owner == name:
            yield "found no matching overload for '_[_]' applied to 'kubernetes.DRADevice'"
        case Comprehension() if name in (*node.variables, node.accumulator):
            return
        case Comprehension(initial=Identifier(name=owner)) if owner == name:
            yield from _undefined_fields(node.result, fields, node.accumulator)
    for child in node.children:
        yield from _undefined_fields(child, fields, name)


def _literal_problems(node: Expression, *, may_mix_types: bool = False) -> Iterator[str]:
    if isinstance(node, Aggregate) and not may_mix_types:
        values = [
            x.value.type.parameters[0] if _is_unwrapped(x.is_optional, x.value) else x.value.type
            for x in node.elements
        ]
        yield from _mixed_types(values)
        yield from _mixed_types([each.key.type for each in node.elements if each.key])
    elif isinstance(node, Call):
        yield from _argument_problems(node)
        may_mix_types = may_mix_types or node.function == "format"
    for child in node.children:
        yield from _literal_problems(child, may_mix_types=may_mix_types)


def _is_unwrapped(is_optional: bool, value: Expression) -> bool:
    return is_optional and bool(value.type.parameters)


def _mixed_types(types: list[Type]) -> Iterator[str]:
    return (f"expected type '{types[0]}' but found '{each}'" for each in types if each != types[0])


def _argument_problems(node: Call) -> Iterator[str]:
    """Upstream compiles constant patterns and converts constants when it compiles the selector."""
    try:
        match node.function, node.arguments:
            case "matches" | "find" | "findAll", [_, Literal(value=pattern), *_]:
                call_library("matches", True, ["", pattern], CostCounter())
            case name, [Literal()] if name in _CONVERSIONS:
                Interpreter().evaluate(node, {})
            case "format", [Literal(value=text), Aggregate(elements=elements)]:
                yield from _format_problems(text, [each.value.type for each in elements])
    except EvaluationError as error:
        yield f"invalid {node.function} argument: {error}"


def _format_problems(text: str, types: list[Type]) -> Iterator[str]:
    verbs = [clause[1] for clause in _CLAUSE.finditer(text) if clause[0] != "%%"]
    for verb, kind in zip(verbs, types, strict=False):
        if verb not in _FORMATTABLE:
            yield f'could not parse formatting clause: unrecognized formatting clause "{verb}"'
        elif kind != DYN and kind.name not in _FORMATTABLE[verb]:
            yield f"error during formatting: %{verb} cannot be used on {kind}"
    if len(verbs) != len(types):
        yield f"the format string has {len(verbs)} clauses, but {len(types)} arguments are supplied"
