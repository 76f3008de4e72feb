"""The environment in which the CEL library parses a selector and checks its types."""

from functools import cache
from itertools import permutations

from cel_expr_python import cel

from kubeallot.dra.cel.functions import FUNCTIONS, CelQuantity, Function
from kubeallot.dra.cel.interface import Dialect
from kubeallot.dra.cel.standard import ORDERINGS
from kubeallot.dra.cel.syntax import CONTAINER

_EXTENSIONS = """
extensions:
- {name: bindings}
- {name: optional, version: 2}
- {name: strings, version: 2}
- {name: sets}
- {name: two-var-comprehensions}
"""
_LISTS = "- {name: lists, version: 2}"
# The type of an attribute's value. It passes for any type, like `dyn`, but cannot be iterated over.
ANY = "google.protobuf.Any"
_CONVERTIBLE_TO_STRING = ("bool", "int", "uint", "double", "string", "bytes", "timestamp", "duration")


def _type(name: str) -> cel.Type:
    container, _, item = name.partition(" of ")
    if item:
        return (
            cel.Type.List(_type(item)) if container == "list" else cel.Type.Map(cel.Type.STRING, _type(item))
        )
    if name == ANY:
        return cel.Type(ANY)
    return cel.Type.AbstractType(name) if "." in name else getattr(cel.Type, name.upper())


def device_fields(dialect: Dialect) -> dict[str, str]:
    return {
        "driver": "string",
        "attributes": f"map of map of {ANY}",
        "capacity": f"map of map of {CelQuantity.type_name}",
        **({"allowMultipleAllocations": "bool"} if dialect.sharing else {}),
    }


def _overload(function: Function) -> cel.Overload:
    label = " ".join((function.name, *function.parameters))
    parameters = [_type(name) for name in function.parameters]
    return cel.Overload(label, _type(function.result), parameters, function.is_member)


@cache
def checker(dialect: Dialect) -> cel.Env:
    numbers = list(permutations(("int", "uint", "double"), 2))
    declared = (
        *FUNCTIONS,
        *(Function("string", (kind,), "string", str, is_member=False) for kind in _CONVERTIBLE_TO_STRING),
        *(Function(name, pair, "bool", run, False) for name, run in ORDERINGS.items() for pair in numbers),
    )
    overloads: dict[str, list[cel.Overload]] = {}
    for function in declared:
        overloads.setdefault(function.name, []).append(_overload(function))
    # Only an extension can add overloads to a standard function, but it cannot name Kubernetes' types.
    # So `string`, which needs them, is declared anew in the container and hides the standard one.
    additions = [cel.FunctionDecl(x, overloads.pop(x)) for x in ("indexOf", "lastIndexOf", *ORDERINGS)]
    overloads[f"{CONTAINER}.string"] = overloads.pop("string")
    # The library cannot declare an object type, so each field of `device` is a variable of its own.
    fields = {f"device.{name}": _type(kind) for name, kind in device_fields(dialect).items()}
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(_EXTENSIONS + (_LISTS if dialect.lists else "")),
        container=CONTAINER,
        variables={"device": cel.Type.DYN, **fields},
        extensions=[cel.CelExtension("kubernetes", additions)],
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )
