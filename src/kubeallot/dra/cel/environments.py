"""The two CEL environments: one that checks a selector's types, and one that runs it."""

from functools import cache
from itertools import permutations

from cel_expr_python import cel

from kubeallot.dra.cel.functions import FUNCTIONS
from kubeallot.dra.cel.interface import Dialect

_EXTENSIONS = """
extensions:
- {name: bindings}
- {name: optional, version: 2}
- {name: strings, version: 2}
- {name: sets}
- {name: two-var-comprehensions}
"""
_LISTS = "- {name: lists, version: 2}"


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


def device_fields(dialect: Dialect) -> dict[str, cel.Type]:
    def by_domain(value: cel.Type) -> cel.Type:
        return cel.Type.Map(cel.Type.STRING, cel.Type.Map(cel.Type.STRING, value))

    return {
        "driver": cel.Type.STRING,
        "attributes": by_domain(cel.Type.DYN),
        "capacity": by_domain(_types(opaque=True)["quantity"]),
        **({"allowMultipleAllocations": cel.Type.BOOL} if dialect.sharing else {}),
    }


def _environment(
    variables: dict[str, cel.Type],
    types: dict[str, cel.Type],
    operators: list[cel.FunctionDecl],
    *,
    lists: bool,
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
        config=cel.NewEnvConfigFromYaml(_EXTENSIONS + (_LISTS if lists else "")),
        variables=variables,
        extensions=[cel.CelExtension("kubernetes", additions)],
        functions=list(declared.values()),
    )


@cache
def checker(dialect: Dialect) -> cel.Env:
    """Has Kubernetes' own types, so it refuses what the API server does. It cannot run anything."""
    types = _types(opaque=True)
    mixed = list(permutations(("int", "uint", "double"), 2))
    comparisons = [
        cel.FunctionDecl(
            name, [cel.Overload(a + name + b, cel.Type.BOOL, [types[a], types[b]]) for a, b in mixed]
        )
        for name in ("_<_", "_<=_", "_>_", "_>=_")
    ]
    fields = {f"device.{name}": kind for name, kind in device_fields(dialect).items()}
    return _environment({"device": cel.Type.DYN, **fields}, types, comparisons, lists=dialect.lists)


@cache
def evaluator() -> cel.Env:
    return _environment({"device": cel.Type.DYN}, _types(opaque=False), [], lists=True)
