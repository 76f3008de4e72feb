"""One selector: type-checked as the API server does, then run on devices."""

import re
from collections.abc import Hashable
from functools import cache
from itertools import permutations
from typing import Any

from cel_expr_python import cel

from kubeallot.dra.cel.functions import FUNCTIONS, NO_OVERLOAD, encode_quantity, encode_version
from kubeallot.dra.objects import Device
from kubeallot.dra.selectors import Program, SelectorError, SelectorUnavailable

_EXTENSIONS = """
extensions:
- {name: bindings}
- {name: optional, version: 2}
- {name: strings, version: 2}
- {name: lists, version: 2}
- {name: sets}
- {name: two-var-comprehensions}
"""
_STRING = r"""(?:\b[rR](?:"[^"]*"|'[^']*')|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|//[^\n]*)"""
_FIELD = re.compile(rf"{_STRING}|(?<![\w.])device\s*\.\s*\??\s*(\w+)")
_FIELD_TEST = re.compile(rf"{_STRING}|(has\s*\(\s*device\s*\.\s*\w+\s*\))")
# Uses of a whole map, such as `in`, `size` and `exists`, which see only the domains that the device has.
_WHOLE_MAP = re.compile(
    rf"{_STRING}|((?:\bin\s+|\bsize\s*\(\s*)device\.(?:attributes|capacity)\b(?!\s*[\[.])"
    r"|\bdevice\.(?:attributes|capacity)(?=\s*\.\s*\w+\s*\())"
)
_COMPARED_WITH_LITERAL = re.compile(rf"""(?:\.(\w+)|\[["'](\w+)["']\])(?=\s*==\s*["'0-9])|{_STRING}""")
_PLAIN_READ = re.compile(r"""\.(attributes|capacity)\[["']([\w.-]+)["']\]\.\??(\w+)\b(?!\s*\()""")
_POSSIBLE_DOMAIN = re.compile(r"""["']([\w.-]*)["']|\.(?:attributes|capacity)\s*\.\s*\??\s*(\w+)""")
_NOT_PROVIDED = re.compile(r"undeclared reference to '(url|isURL|ip|isIP|cidr|isCIDR|format)\b")
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_MISSING_KEY = re.compile(r'Key not found in map : "?(.*?)"?')


def compile_program(expression: str, sharing: bool) -> Program | SelectorError:
    problem = _type_problem(expression, sharing)
    return SelectorError(problem, at_compile_time=True) if problem else _Runner(expression)


def _type_problem(expression: str, sharing: bool) -> str:
    fields = _device_fields(sharing)
    for field in filter(None, _FIELD.findall(expression)):
        if field not in fields:
            return f"compilation failed: undefined field '{field}'"
    checker = _checker(sharing)
    try:
        # The fields are declared as variables, which the library's `has` cannot test.
        checked = checker.compile(_FIELD_TEST.sub(lambda m: "true" if m[1] else m[0], expression))
    except (RuntimeError, TypeError) as error:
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
        self._source = _WHOLE_MAP.sub(lambda m: f"{m[1]}AsGiven" if m[1] else m[0], expression)
        self._compared = {a or b for a, b in _COMPARED_WITH_LITERAL.findall(expression)} - {""}
        self._variants: dict[frozenset[str], cel.Expression] = {}
        self._maps = [name for name in ("attributes", "capacity") if name in expression]
        # Looking up any domain gives a map, so each one that the text may name is filled in.
        self._empty_domains: dict[str, Any] = {a or b: {} for a, b in _POSSIBLE_DOMAIN.findall(expression)}
        reads = _PLAIN_READ.findall(expression)
        is_plain = len(reads) == sum(map(expression.count, self._maps))
        # If these are all that it can see, devices that agree on them share one evaluation.
        self._reads: list[tuple[str, str, str]] | None = reads if is_plain else None
        self._verdicts: dict[Hashable, bool | SelectorError] = {}

    def __call__(self, driver: str, device: Device) -> bool | SelectorError:
        if self._reads is None:
            return self._evaluate(driver, device)
        seen: list[Hashable] = [driver, device.allow_multiple_allocations]
        for field, domain, name in self._reads:
            values = device.attributes if field == "attributes" else device.capacity
            seen += values.get(name), values.get(f"{domain}/{name}")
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
        """`version == "1.0.0"` is an error upstream and false here, so it gets a call that fails alike."""
        versions = frozenset(
            self._compared.intersection(
                name.rpartition("/")[2] for name, each in device.attributes.items() if each.version
            )
        )
        if versions not in self._variants:
            source = _COMPARED_WITH_LITERAL.sub(
                lambda m: f"{m[0]}.asInteger()" if (m[1] or m[2]) in versions else m[0], self._source
            )
            self._variants[versions] = _evaluator().compile(source, disable_check=True)
        return self._variants[versions]

    def _variable(self, driver: str, device: Device) -> dict[str, Any]:
        variable = {"driver": driver, "allowMultipleAllocations": device.allow_multiple_allocations}
        for field in self._maps:
            by_domain: dict[str, dict[str, Any]] = {}
            for name, value in (_attributes if field == "attributes" else _capacities)(device).items():
                domain, _, short_name = name.rpartition("/")
                by_domain.setdefault(domain or driver, {})[short_name] = value
            variable[field] = {driver: {}, **self._empty_domains, **by_domain}
            variable[f"{field}AsGiven"] = by_domain
        return variable


def _attributes(device: Device) -> dict[str, Any]:
    values = {}
    for name, attribute in device.attributes.items():
        if not (given := attribute.values):
            raise ValueError(f"attribute {name}: unsupported attribute value")
        kind, value = given[0]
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


def _types(*, opaque: bool) -> dict[str, cel.Type]:
    kind = cel.Type
    return {
        "bool": kind.BOOL,
        "int": kind.INT,
        "uint": kind.UINT,
        "double": kind.DOUBLE,
        "string": kind.STRING,
        "dyn": kind.DYN,
        "list": kind.List(kind.DYN),
        "strings": kind.List(kind.STRING),
        "quantity": kind.AbstractType("kubernetes.Quantity") if opaque else kind.BYTES,
        "semver": kind.AbstractType("kubernetes.Semver") if opaque else kind.BYTES,
    }


def _device_fields(sharing: bool) -> dict[str, cel.Type]:
    def by_domain(value: cel.Type) -> cel.Type:
        return cel.Type.Map(cel.Type.STRING, cel.Type.Map(cel.Type.STRING, value))

    return {
        "driver": cel.Type.STRING,
        "attributes": by_domain(cel.Type.DYN),
        "capacity": by_domain(_types(opaque=True)["quantity"]),
        **({"allowMultipleAllocations": cel.Type.BOOL} if sharing else {}),
    }


def _environment(
    variables: dict[str, cel.Type], types: dict[str, cel.Type], operators: list[cel.FunctionDecl]
) -> cel.Env:
    overloads: dict[str, dict[str, cel.Overload]] = {}
    for function in FUNCTIONS:
        parameters = [types[name] for name in function.parameters]
        # As bytes, a quantity's overload and a version's become one.
        names = ("bytes" if types[name] == cel.Type.BYTES else name for name in function.parameters)
        label = "_".join((function.name, *names))
        overloads.setdefault(function.name, {})[label] = cel.Overload(
            label, types[function.result], parameters, function.is_member, function.run
        )
    declared = {name: cel.FunctionDecl(name, list(each.values())) for name, each in overloads.items()}
    # Only an extension can add to another's function, and only `functions` keeps opaque types.
    additions = [declared.pop("indexOf"), declared.pop("lastIndexOf"), *operators]
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(_EXTENSIONS),
        variables=variables,
        extensions=[cel.CelExtension("kubernetes", additions)],
        functions=list(declared.values()),
    )


@cache
def _checker(sharing: bool) -> cel.Env:
    """Has Kubernetes' own types, so it refuses what the API server does. It cannot run anything."""
    types = _types(opaque=True)
    mixed = list(permutations(("int", "uint", "double"), 2))
    comparisons = [
        cel.FunctionDecl(
            name, [cel.Overload(a + name + b, cel.Type.BOOL, [types[a], types[b]]) for a, b in mixed]
        )
        for name in ("_<_", "_<=_", "_>_", "_>=_")
    ]
    fields = {f"device.{name}": kind for name, kind in _device_fields(sharing).items()}
    return _environment({"device": cel.Type.DYN, **fields}, types, comparisons)


@cache
def _evaluator() -> cel.Env:
    return _environment({"device": cel.Type.DYN}, _types(opaque=False), [])
