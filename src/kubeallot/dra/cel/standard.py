"""CEL's standard functions and its extensions for strings, lists, sets and optionals.

The CEL library runs those that take plain values, such as arithmetic, conversions and regular expressions.
Those that may hold Kubernetes' own values, which the library cannot carry, are written out here.
"""

import operator
from collections.abc import Callable, Iterator
from functools import cache, cmp_to_key, lru_cache
from itertools import count
from typing import Any

from cel_expr_python import cel

from kubeallot.dra.cel.values import (
    NO_OVERLOAD,
    NUMBERS,
    STRING_COST,
    CostCounter,
    EvaluationError,
    Maybe,
    Time,
    TypeValue,
    Unsigned,
    equal,
    size_of,
    type_name,
)

ORDERINGS = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_EXTENSIONS = "extensions: [{name: optional}, {name: strings, version: 2}, {name: regex}]"


@cache
def _environment() -> cel.Env:
    return cel.NewEnv(config=cel.NewEnvConfigFromYaml(_EXTENSIONS))


@lru_cache(maxsize=1024)
def _compiled(text: str) -> cel.Expression:
    return _environment().compile(text, disable_check=True)


def call_library(function: str, is_member: bool, arguments: list[Any], meter: CostCounter) -> Any:
    variables: dict[str, Any] = {}
    names = (f"v{number}" for number in count())
    texts = [_as_text(each, variables, names, meter) for each in arguments]
    if function == "-_":
        text = f"-{texts[0]}"
    elif function.startswith("_"):
        text = function.strip("_").join(texts)
    elif is_member:
        text = f"{texts[0]}.{function}({','.join(texts[1:])})"
    else:
        text = f"{function}({','.join(texts)})"
    return _evaluate(text, variables)


def _as_text(value: Any, variables: dict[str, Any], names: Iterator[str], meter: CostCounter) -> str:
    """Write a value as an expression. Its strings and numbers become variables, so the text is reusable."""
    meter.work(10 + size_of(value) * STRING_COST)
    if isinstance(value, list):
        return f"[{','.join(_as_text(each, variables, names, meter) for each in value)}]"
    if isinstance(value, dict):
        pairs = (":".join(_as_text(x, variables, names, meter) for x in pair) for pair in value.items())
        return f"{{{','.join(pairs)}}}"
    if value is None or isinstance(value, TypeValue):
        return value.name if value else "null"
    if isinstance(value, bytes) or (isinstance(value, str) and "\0" in value):
        # The library would cut a variable at its first NUL.
        data = value if isinstance(value, bytes) else value.encode()
        literal = "b'" + "".join(f"\\x{byte:02x}" for byte in data) + "'"
        return literal if isinstance(value, bytes) else f"string({literal})"
    name = next(names)
    if isinstance(value, Time | Unsigned):
        variables[name] = value.text if isinstance(value, Time) else str(int(value))
        return f"{type_name(value)}({name})"
    if not isinstance(value, str | int | float):
        raise EvaluationError(NO_OVERLOAD)
    variables[name] = value
    return name


def _evaluate(text: str, variables: dict[str, Any]) -> Any:
    try:
        result = _compiled(text).eval(data=variables)
        kind, value = result.type(), result.plain_value()
    except (RuntimeError, ValueError) as error:
        raise EvaluationError(_in_kubernetes_words(str(error))) from None
    if kind == cel.Type.ERROR:
        raise EvaluationError(_in_kubernetes_words(value))
    if kind in (cel.Type.TIMESTAMP, cel.Type.DURATION):
        name = "timestamp" if kind == cel.Type.TIMESTAMP else "duration"
        return Time(name, _evaluate(f"string({text})", variables))
    if kind == cel.Type.UINT:
        return Unsigned(value)
    return bytes(value) if kind == cel.Type.BYTES else value


def _in_kubernetes_words(problem: str) -> str:
    if "No matching overloads" in problem or "No overloads provided" in problem:
        return NO_OVERLOAD
    problem = problem.partition(": ")[2] or problem
    return "division by zero" if problem == "divide by zero" else problem


def compare(function: str, left: Any, right: Any, meter: CostCounter) -> bool:
    kind, other = type(left), type(right)
    if (kind in NUMBERS and other in NUMBERS) or (kind is other and kind in (str, bytes, bool)):
        return bool(ORDERINGS[function](left, right))
    return bool(call_library(function, False, [left, right], meter))


def contains(container: Any, wanted: Any, meter: CostCounter) -> bool:
    if isinstance(container, dict):
        return isinstance(wanted, str | int | float) and wanted in container
    meter.work(len(_list(container)))
    return any(equal(wanted, each, meter) for each in container)


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise EvaluationError(NO_OVERLOAD)
    return value


def optional_content(value: Any) -> tuple[Any, ...]:
    if not isinstance(value, Maybe):
        raise EvaluationError(NO_OVERLOAD)
    return value.content


def _add(meter: CostCounter, left: Any, right: Any) -> Any:
    if type(left) is type(right) and isinstance(left, str | bytes | list):
        meter.work((len(left) + len(right)) * (1 if isinstance(left, list) else STRING_COST))
        return left + right
    if type(left) is type(right) is int and abs(left + right) < 2**63:
        return left + right
    return call_library("_+_", False, [left, right], meter)


def _size(meter: CostCounter, value: Any) -> int:
    if not isinstance(value, str | bytes | list | dict):
        raise EvaluationError(NO_OVERLOAD)
    return len(value)


def _value(meter: CostCounter, optional: Any) -> Any:
    if not optional_content(optional):
        raise EvaluationError("optional.none() dereference")
    return optional.content[0]


def _of_non_zero(meter: CostCounter, value: Any) -> Maybe:
    is_zero = value.text == "0s" if isinstance(value, Time) else not value
    return Maybe() if is_zero else Maybe((value,))


def _unwrap(meter: CostCounter, optionals: Any) -> list[Any]:
    meter.work(len(_list(optionals)))
    return [value for each in optionals for value in optional_content(each)]


def _join(meter: CostCounter, items: Any, separator: Any = "") -> str:
    if not all(isinstance(each, str) for each in (*_list(items), separator)):
        raise EvaluationError(NO_OVERLOAD)
    meter.work(sum(len(each) + len(separator) for each in items) * STRING_COST)
    return str(separator.join(items))


def _replace(meter: CostCounter, *arguments: Any) -> Any:
    text, old, new = arguments[:3]
    if isinstance(text, str) and isinstance(old, str):
        meter.work(text.count(old) * size_of(new) * STRING_COST)
    return call_library("replace", True, list(arguments), meter)


def _range(meter: CostCounter, length: Any) -> list[int]:
    if type(length) is not int:
        raise EvaluationError(NO_OVERLOAD)
    meter.charge(max(length, 0))
    return list(range(length))


def _slice(meter: CostCounter, items: Any, start: Any, end: Any) -> list[Any]:
    if type(items) is not list or type(start) is not int or type(end) is not int:
        raise EvaluationError(NO_OVERLOAD)
    if not 0 <= start <= end <= len(items):
        raise EvaluationError(f"cannot slice({start}, {end}) of a list of length {len(items)}")
    return list(items[start:end])


def _flatten(meter: CostCounter, items: Any, depth: Any = 1) -> list[Any]:
    if type(depth) is not int or depth < 0:
        raise EvaluationError("level must be non-negative")
    meter.work(len(_list(items)))
    if depth == 0:
        return list(items)
    return [x for each in items for x in (_flatten(meter, each, depth - 1) if type(each) is list else [each])]


def _distinct(meter: CostCounter, items: Any) -> list[Any]:
    unique: list[Any] = []
    for each in _list(items):
        if not contains(unique, each, meter):
            unique.append(each)
    return unique


def _sort_by(meter: CostCounter, items: Any, keys: Any) -> list[Any]:
    if len({type_name(each) for each in _list(keys)}) > 1:
        raise EvaluationError("list elements must have the same type")
    order = cmp_to_key(lambda a, b: -compare("_<_", keys[a], keys[b], meter))
    return [items[index] for index in sorted(range(len(_list(items))), key=order)]


def _includes_all(meter: CostCounter, items: Any, wanted: Any) -> bool:
    return all(contains(_list(items), each, meter) for each in _list(wanted))


def _insert(meter: CostCounter, target: dict[Any, Any], *entry: Any) -> dict[Any, Any]:
    """Add to the map that `transformMap` or `transformMapEntry` builds. Nothing else refers to it yet."""
    if len(entry) == 1 and not isinstance(entry[0], dict):
        raise EvaluationError(NO_OVERLOAD)
    for key, value in entry[0].items() if len(entry) == 1 else [entry]:
        if key in target:
            raise EvaluationError(f"insert failed: key {key} already exists")
        target[key] = value
    return target


# Each takes the meter and then its arguments.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "_+_": _add,
    "@in": lambda meter, wanted, container: contains(container, wanted, meter),
    "size": _size,
    "dyn": lambda meter, value: value,
    "type": lambda meter, value: TypeValue(type_name(value)),
    "optional.of": lambda meter, value: Maybe((value,)),
    "optional.ofNonZeroValue": _of_non_zero,
    "optional.none": lambda meter: Maybe(),
    "optional.unwrap": _unwrap,
    "unwrapOpt": _unwrap,
    "hasValue": lambda meter, optional: bool(optional_content(optional)),
    "value": _value,
    "first": lambda meter, items: Maybe(tuple(_list(items)[:1])),
    "last": lambda meter, items: Maybe(tuple(_list(items)[-1:])),
    "join": _join,
    "replace": _replace,
    "lists.range": _range,
    "slice": _slice,
    "flatten": _flatten,
    "reverse": lambda meter, items: _list(items)[::-1],
    "distinct": _distinct,
    "sort": lambda meter, items: _sort_by(meter, items, items),
    "@sortByAssociatedKeys": _sort_by,
    "sets.contains": _includes_all,
    "sets.equivalent": lambda meter, a, b: _includes_all(meter, a, b) and _includes_all(meter, b, a),
    "sets.intersects": lambda meter, a, b: any(contains(_list(b), each, meter) for each in _list(a)),
    "cel.@mapInsert": _insert,
}
