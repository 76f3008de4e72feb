"""One selector, checked as the API server checks it and then run on devices."""

import re
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from kubeallot.dra.cel.cost_estimate import estimate_cost
from kubeallot.dra.cel.environments import checker, device_fields
from kubeallot.dra.cel.functions import parse_quantity, parse_semver
from kubeallot.dra.cel.interface import Dialect, SelectorError, SelectorUnavailable
from kubeallot.dra.cel.interpreter import Interpreter
from kubeallot.dra.cel.syntax import CONTAINER, Call, Expression, Identifier, Literal, Select, decode_tree
from kubeallot.dra.cel.validators import first_problem
from kubeallot.dra.cel.values import COST_LIMIT, CostLimitExceeded, DomainMap, EvaluationError, type_name
from kubeallot.dra.objects import Device

_FORMAT_LIBRARY = "undeclared reference to 'format"
_TOO_DEEP = "recursion limit exceeded"
_NOISE = re.compile(rf"^[A-Z_]+: | \[[A-Z_]+\]$|{CONTAINER}\.(?=string')|(?<=in container '){CONTAINER}")
# This matches strings and comments too, with an empty group, so that nothing is found inside them.
_FIELD_TEST = re.compile(
    r"""\b[rR](?:"[^"]*"|'[^']*')|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|//[^\n]*"""
    r"|\bhas\s*\(\s*device\s*\.\s*(\w+)\s*\)"
)


def compile_program(expression: str, dialect: Dialect) -> "CompiledSelector | SelectorError":
    fields = device_fields(dialect)
    # To the checker the fields of `device` are variables, which `has` cannot test. They are always set.
    text = _FIELD_TEST.sub(lambda match: "true" if match[1] in fields else match[0], expression)
    try:
        tree = decode_tree(checker(dialect).compile(text).serialize())
    except (RuntimeError, TypeError, ValueError) as error:  # A TypeError is for text that has no UTF-8 form.
        if _FORMAT_LIBRARY in str(error):
            raise _unavailable(
                "kubeallot does not provide Kubernetes' CEL library format", expression
            ) from None
        if _TOO_DEEP in str(error):
            raise _unavailable("kubeallot reads selectors that nest at most 32 deep", expression) from None
        return SelectorError(f"compilation failed: {_NOISE.sub('', str(error))}", at_compile_time=True)
    problem = first_problem(tree, fields)
    return SelectorError(problem, at_compile_time=True) if problem else CompiledSelector(expression, tree)


def _unavailable(problem: str, expression: str) -> SelectorUnavailable:
    return SelectorUnavailable(problem, hint=f"in the selector {expression}")


class _Read(NamedTuple):
    """An attribute or a capacity that a selector reads by name."""

    is_attribute: bool
    domain: str
    name: str


class CompiledSelector:
    def __init__(self, expression: str, tree: Expression) -> None:
        self._expression = expression
        self._tree = tree
        self._reads = _reads(tree)
        # Devices that agree on all that the selector reads share one evaluation.
        self._verdicts: dict[Hashable, bool | SelectorError] = {}

    def exceeds_cost_estimate(self) -> bool:
        return estimate_cost(self._tree) > COST_LIMIT

    def __call__(self, driver: str, device: Device) -> bool | SelectorError:
        if self._reads is None:
            return self._evaluate(driver, device)
        seen: list[Hashable] = [driver, device.allow_multiple_allocations]
        for read in self._reads:
            for name in read.name, f"{read.domain}/{read.name}":
                if read.is_attribute:
                    seen.append(device.attributes.get(name))
                else:
                    # A quantity's spelling decides whether it is an integer.
                    seen.append(str(device.capacity[name].value) if name in device.capacity else None)
        key = tuple(seen)
        if key not in self._verdicts:
            self._verdicts[key] = self._evaluate(driver, device)
        return self._verdicts[key]

    def _evaluate(self, driver: str, device: Device) -> bool | SelectorError:
        try:
            result = Interpreter().evaluate(self._tree, {"device": _variable(driver, device)})
        except (EvaluationError, CostLimitExceeded) as error:
            return SelectorError(str(error))
        except SelectorUnavailable as error:
            raise _unavailable(str(error), self._expression) from None
        except RecursionError:
            raise _unavailable("the selector's values nest too deep", self._expression) from None
        if isinstance(result, bool):
            return result
        return SelectorError(f"CEL result of type {type_name(result)} could not be converted to bool")


def _variable(driver: str, device: Device) -> dict[str, Any]:
    def by_domain(values: Iterable[tuple[str, Any]]) -> DomainMap:
        domains = DomainMap()
        for name, value in values:
            domain, _, short_name = name.rpartition("/")
            domains.setdefault(domain or driver, {})[short_name] = value
        return domains

    return {
        "driver": driver,
        "allowMultipleAllocations": device.allow_multiple_allocations,
        "attributes": by_domain(
            (name, parse_semver(str(value)) if kind == "version" else value)
            for name, attribute in device.attributes.items()
            for kind, value in attribute.values
        ),
        "capacity": by_domain((name, parse_quantity(str(x.value))) for name, x in device.capacity.items()),
    }


def _reads(tree: Expression) -> list[_Read] | None:
    """Return the values that the selector reads by name, or None if it may see more of the device."""
    reads, uses = [], 0
    for node in tree.walk():
        match _path(node):
            case ["device"]:
                uses += 1
            case ["device", "driver" | "allowMultipleAllocations"]:
                uses -= 1
            case ["device", "attributes" | "capacity" as field, domain, name]:
                reads.append(_Read(field == "attributes", domain, name))
    return reads if len(reads) == uses else None


def _path(node: Expression) -> list[str] | None:
    """Return the variable and the constant keys of an expression such as `a.b["c"].?d`."""
    match node:
        case Identifier():
            return [node.name]
        case (
            Select(operand=operand, field=key)
            | Call(function="_[_]" | "_[?_]" | "_?._", arguments=[operand, Literal(value=str(key))])
        ):
            path = _path(operand)
            return path and [*path, key]
    return None
