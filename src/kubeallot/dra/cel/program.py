"""One selector: type-checked as the API server does, then run on devices."""

import re
from collections.abc import Hashable
from typing import Any

from cel_expr_python import cel

from kubeallot.dra.cel import source
from kubeallot.dra.cel.environments import checker, device_fields, evaluator
from kubeallot.dra.cel.functions import NO_OVERLOAD, encode_quantity, encode_version
from kubeallot.dra.cel.interface import Dialect, Program, SelectorError, SelectorUnavailable
from kubeallot.dra.objects import Device

_NOT_PROVIDED = re.compile(r"undeclared reference to '(url|isURL|ip|isIP|cidr|isCIDR|format)\b")
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_MISSING_KEY = re.compile(r'Key not found in map : "?(.*?)"?')


def compile_program(expression: str, dialect: Dialect) -> Program | SelectorError:
    problem = _type_problem(expression, dialect)
    return SelectorError(problem, at_compile_time=True) if problem else _Runner(expression)


def _type_problem(expression: str, dialect: Dialect) -> str:
    for field in source.fields_named(expression):
        if field not in device_fields(dialect):
            return f"compilation failed: undefined field '{field}'"
    try:
        checked = checker(dialect).compile(source.without_field_tests(expression))
    except (RuntimeError, TypeError) as error:  # A TypeError is for text that has no UTF-8 form.
        if missing := _NOT_PROVIDED.search(str(error)):
            problem = f"kubeallot does not provide Kubernetes' CEL function {missing[1]}"
            raise SelectorUnavailable(problem, hint=f"in the selector {expression}") from None
        return f"compilation failed: {_STATUS.sub('', str(error))}"
    try:
        result = checked.return_type().name().lower()
    except RuntimeError:  # The library cannot name an optional or an opaque type.
        result = "an optional, a quantity or a version"
    return "" if result in ("bool", "dyn") else f"must evaluate to bool or the unknown type, not {result}"


class _Runner:
    def __init__(self, expression: str) -> None:
        self._text = source.with_spellings_kept(source.with_whole_maps_unfilled(expression))
        self._maps = [name for name in source.MAPS if name in expression]
        self._empty_domains: dict[str, Any] = {domain: {} for domain in source.possible_domains(expression)}
        self._used_as_text = source.names_used_as_text(expression)
        # By those of `_used_as_text` that are versions on the device. Mostly there is one, for none.
        self._variants: dict[frozenset[str], cel.Expression] = {}
        self._reads = source.only_reads(expression)
        # Devices that agree on all that the selector reads share one evaluation.
        self._verdicts: dict[Hashable, bool | SelectorError] = {}

    def __call__(self, driver: str, device: Device) -> bool | SelectorError:
        if self._reads is None:
            return self._evaluate(driver, device)
        seen: list[Hashable] = [driver, device.allow_multiple_allocations]
        for read in self._reads:
            values = device.attributes if read.map == "attributes" else device.capacity
            seen += values.get(read.name), values.get(f"{read.domain}/{read.name}")
        key = tuple(seen)
        if key not in self._verdicts:
            self._verdicts[key] = self._evaluate(driver, device)
        return self._verdicts[key]

    def _evaluate(self, driver: str, device: Device) -> bool | SelectorError:
        try:
            result = self._compiled_for(device).eval(data={"device": self._variable(driver, device)})
            kind, value = result.type(), result.value()
        except (RuntimeError, ValueError) as error:
            return SelectorError(str(error))
        if kind == cel.Type.BOOL:
            return bool(value)
        if kind == cel.Type.ERROR:
            return SelectorError(_in_kubernetes_words(_STATUS.sub("", value)))
        name = "kubernetes.Semver" if kind == cel.Type.BYTES else kind.name().lower()
        return SelectorError(f"CEL result of type {name} could not be converted to bool")

    def _compiled_for(self, device: Device) -> cel.Expression:
        names = (name.rpartition("/")[2] for name, each in device.attributes.items() if each.version)
        versions = frozenset(self._used_as_text.intersection(names))
        if versions not in self._variants:
            text = source.failing_on(self._text, versions)
            self._variants[versions] = evaluator().compile(text, disable_check=True)
        return self._variants[versions]

    def _variable(self, driver: str, device: Device) -> dict[str, Any]:
        variable = {"driver": driver, "allowMultipleAllocations": device.allow_multiple_allocations}
        for field in self._maps:
            by_domain: dict[str, dict[str, Any]] = {}
            for name, value in (_attributes if field == "attributes" else _capacities)(device).items():
                domain, _, short_name = name.rpartition("/")
                by_domain.setdefault(domain or driver, {})[short_name] = value
            variable[field] = {driver: {}, **self._empty_domains, **by_domain}
            variable[field + source.UNFILLED] = by_domain
        return variable


def _attributes(device: Device) -> dict[str, Any]:
    values = {}
    for name, attribute in device.attributes.items():
        for kind, value in attribute.values:
            values[name] = encode_version(str(value)) if kind == "version" else value
    return values


def _capacities(device: Device) -> dict[str, Any]:
    return {name: encode_quantity(capacity.value.nano) for name, capacity in device.capacity.items()}


def _in_kubernetes_words(problem: str) -> str:
    if missing := _MISSING_KEY.fullmatch(problem):
        return f"no such key: {missing[1]}"
    if problem.startswith("No matching overloads"):
        return NO_OVERLOAD
    return "division by zero" if problem == "divide by zero" else problem
