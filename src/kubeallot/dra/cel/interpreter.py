"""Evaluates a selector's syntax tree, and stops at the scheduler's cost limit."""

from collections.abc import Callable, Mapping
from math import ceil
from typing import Any

from kubeallot.dra.cel import standard
from kubeallot.dra.cel.functions import FUNCTIONS, Function
from kubeallot.dra.cel.syntax import Aggregate, Call, Comprehension, Expression, Identifier, Literal, Select
from kubeallot.dra.cel.values import (
    NO_OVERLOAD,
    NUMBERS,
    STRING_COST,
    CostCounter,
    DomainMap,
    EvaluationError,
    Maybe,
    TypeValue,
    equal,
    size_of,
    type_name,
)

Scope = Mapping[str, Any]

_LIST_COST, _MAP_COST = 10, 30
_KUBERNETES: dict[str, list[Function]] = {}
for _function in FUNCTIONS:
    _KUBERNETES.setdefault(_function.name, []).append(_function)


class _Lazy:
    """A variable that is evaluated when it is first read. An error is raised at each reading."""

    def __init__(self, evaluate: Callable[[], Any]) -> None:
        self._evaluate = evaluate
        self._results: list[Any] = []

    def read(self) -> Any:
        if not self._results:
            self._results.append(self._evaluate())
        return self._results[0]


class Interpreter:
    """One evaluation."""

    def __init__(self) -> None:
        self._meter = CostCounter()

    def evaluate(self, node: Expression, scope: Scope) -> Any:
        """Raises EvaluationError or CostLimitExceeded."""
        match node:
            case Literal():
                return node.value
            case Call():
                return self._call(node, scope)
            case Identifier():
                return self._variable(node.name, scope)
            case Select():
                return self._select(node, scope)
            case Aggregate():
                return self._aggregate(node, scope)
        assert isinstance(node, Comprehension)
        return self._loop(node, scope)

    def _attempt(self, node: Expression, scope: Scope) -> Any:
        """Evaluate, but return an error instead of raising it."""
        try:
            return self.evaluate(node, scope)
        except EvaluationError as error:
            return error

    def _variable(self, name: str, scope: Scope) -> Any:
        if name not in scope:
            # The checker lets no other unknown name through than a type's.
            return TypeValue(name)
        self._meter.charge(1)
        value = scope[name]
        if isinstance(value, _Lazy):
            value = value.read()
        if isinstance(value, EvaluationError):
            raise value.with_traceback(None)
        return value

    def _select(self, node: Select, scope: Scope) -> Any:
        operand = self.evaluate(node.operand, scope)
        if not node.is_test:
            return self._index(operand, node.field, is_optional=False)
        values = operand.content if isinstance(operand, Maybe) else (operand,)
        return any(isinstance(each, dict) and _lookup(each, node.field) for each in values)

    def _index(self, operand: Any, key: Any, *, is_optional: bool) -> Any:
        self._meter.charge(1)
        if isinstance(operand, Maybe):
            return self._index(operand.content[0], key, is_optional=True) if operand.content else operand
        found = _lookup(operand, key)
        if is_optional:
            return Maybe(found)
        if not found:
            problem = "index out of bounds" if isinstance(operand, list) else "no such key"
            raise EvaluationError(f"{problem}: {key}")
        return found[0]

    def _aggregate(self, node: Aggregate, scope: Scope) -> Any:
        # Upstream builds a literal of constants once, when it compiles the selector.
        if not all(isinstance(child, Literal) for child in node.children):
            self._meter.charge(_MAP_COST if node.is_map else _LIST_COST)
        self._meter.work(len(node.elements))
        entries = []
        for element in node.elements:
            key = self.evaluate(element.key, scope) if element.key else None
            value = self.evaluate(element.value, scope)
            values = standard.optional_content(value) if element.is_optional else (value,)
            entries += [(key, each) for each in values]
        if not node.is_map:
            return [value for _, value in entries]
        if any(isinstance(key, list | dict | Maybe) for key, _ in entries):
            raise EvaluationError("unsupported key type")
        return dict(entries)

    def _loop(self, node: Comprehension, scope: Scope) -> Any:
        if node.is_binding:
            lazy = _Lazy(lambda: self._attempt(node.initial, scope))
            return self.evaluate(node.result, {**scope, node.accumulator: lazy})
        source = self.evaluate(node.source, scope)
        if not isinstance(source, list | dict):
            raise EvaluationError(f"got '{type_name(source)}', expected iterable type")
        inner = {**scope, node.accumulator: self.evaluate(node.initial, scope)}
        for key, value in source.items() if isinstance(source, dict) else enumerate(source):
            self._meter.work(1)
            single = key if isinstance(source, dict) else value
            inner.update(zip(node.variables, (key, value) if node.variables[1:] else (single,), strict=True))
            if self._attempt(node.condition, inner) is False:
                break
            inner[node.accumulator] = self._attempt(node.step, inner)
        return self.evaluate(node.result, inner)

    def _call(self, node: Call, scope: Scope) -> Any:
        function, nodes = node.function, node.arguments
        # These functions do not evaluate all of their arguments.
        if function in ("_&&_", "_||_"):
            return self._logical(nodes, scope, decisive=function == "_||_")
        if function == "_?_:_":
            return self.evaluate(nodes[1] if _boolean(self.evaluate(nodes[0], scope)) else nodes[2], scope)
        if function == "@not_strictly_false":
            self._meter.charge(1)
            return self._attempt(nodes[0], scope) is not False
        if function in ("or", "orValue"):
            first = self.evaluate(nodes[0], scope)
            if not standard.optional_content(first):
                return self.evaluate(nodes[1], scope)
            return first if function == "or" else first.content[0]
        arguments = [self.evaluate(each, scope) for each in nodes]
        if function in ("_[_]", "_[?_]", "_?._"):
            return self._index(arguments[0], arguments[1], is_optional=function != "_[_]")
        self._meter.charge(_cost(node, arguments))
        return self._apply(node, arguments)

    def _logical(self, terms: list[Expression], scope: Scope, *, decisive: bool) -> bool:
        """A term that decides the result overrules an error in another, whichever comes first."""
        undecided = []
        for term in terms:
            value = self._attempt(term, scope)
            if isinstance(value, bool) and value == decisive:
                return decisive
            undecided.append(value)
        for value in undecided:
            if isinstance(value, EvaluationError):
                raise value
            _boolean(value)
        return not decisive

    def _apply(self, node: Call, arguments: list[Any]) -> Any:
        function, meter = node.function, self._meter
        if function in ("_==_", "_!=_"):
            result = equal(arguments[0], arguments[1], meter)
            if result is None and function == "_==_":
                raise EvaluationError(NO_OVERLOAD)
            return bool(result) == (function == "_==_")
        if function == "!_":
            return not _boolean(arguments[0])
        if function in standard.ORDERINGS:
            return standard.compare(function, arguments[0], arguments[1], meter)
        if function == "_+_" and _is_accumulator(node.arguments[0]) and isinstance(arguments[0], list):
            # Nothing else refers to the list that `map` or `filter` builds, so it need not be copied.
            arguments[0] += arguments[1]
            return arguments[0]
        for overload in _KUBERNETES.get(function, ()):
            if overload.is_member == node.is_member and _accepts(overload, arguments):
                return overload.run(meter, *arguments) if overload.is_metered else overload.run(*arguments)
        if function in standard.FUNCTIONS:
            return standard.FUNCTIONS[function](meter, *arguments)
        return standard.call_library(function, node.is_member, arguments, meter)


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise EvaluationError(NO_OVERLOAD)
    return value


def _is_accumulator(node: Expression) -> bool:
    return isinstance(node, Identifier) and node.name == "@result"


def _lookup(container: Any, key: Any) -> tuple[Any, ...]:
    """Return the one value at a key or an index, or nothing."""
    if isinstance(container, list):
        if type(key) not in NUMBERS or key % 1 != 0:
            raise EvaluationError(f"unsupported index value {key} in list")
        return (container[int(key)],) if 0 <= key < len(container) else ()
    if not isinstance(container, dict) or isinstance(key, list | dict | Maybe):
        return ()
    if isinstance(container, DomainMap):
        return (container.get(key, {}),)
    return (container[key],) if key in container else ()


def _accepts(overload: Function, arguments: list[Any]) -> bool:
    return len(overload.parameters) == len(arguments) and all(
        wanted == "dyn" or wanted.partition(" of ")[0] == type_name(given)
        for wanted, given in zip(overload.parameters, arguments, strict=True)
    )


def _cost(node: Call, arguments: list[Any]) -> int:
    """Return what the scheduler charges for a call. It is charged first, so no huge value is ever built."""
    first, second, *_ = *map(size_of, arguments), 0, 0
    is_text = bool(arguments) and isinstance(arguments[0], str | bytes)
    # Upstream charges a standard function by size only if the checker could tell which overload it is.
    is_known = len(node.overloads) == 1
    match node.function:
        case "_==_" | "_!=_":
            return ceil(min(first, second) * STRING_COST)
        case "_<_" | "_<=_" | "_>_" | "_>=_" if is_text and is_known:
            return ceil(min(first, second) * STRING_COST)
        case "_+_" if is_text and is_known:
            return ceil((first + second) * STRING_COST)
        case "@in" if is_known and isinstance(arguments[1], list):
            return (
                0
                if all(isinstance(each, Literal) for each in node.arguments[1].children or [node])
                else second
            )
        case "contains":
            return ceil(first * STRING_COST) * ceil(second * STRING_COST)
        case "matches" | "find" | "findAll":
            return ceil((first + 1) * STRING_COST) * ceil(second / 4)
        case "replace" | "split" | "ip.isCanonical":
            return ceil(2 * first * STRING_COST)
        case "join" if isinstance(arguments[0], list):
            return ceil(2 * (sum(map(size_of, arguments[0])) + max(first - 1, 0) * second) * STRING_COST)
        case "isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf":
            items = arguments[0] if isinstance(arguments[0], list) else arguments[:1]
            return sum(int(len(x) * STRING_COST) if isinstance(x, str | bytes) else 1 for x in items)
        case "sets.contains" | "sets.intersects" | "sets.equivalent":
            return 1 + first * second * (2 if node.function == "sets.equivalent" else 1)
        case "distinct" | "sort" | "@sortByAssociatedKeys":
            return 1 + _LIST_COST + 2 * first * first
        case "reverse" | "slice" | "flatten":
            return 1 + _LIST_COST + first
        case name if is_text and name in _READ_THEIR_TEXT:
            return ceil(first * STRING_COST)
    return 1


_READ_THEIR_TEXT = {
    *("startsWith", "endsWith", "bytes", "strings.quote", "format"),
    *("lowerAscii", "upperAscii", "substring", "trim"),
    *("url", "ip", "isIP", "cidr", "isCIDR", "quantity", "isQuantity", "semver", "isSemver"),
}
