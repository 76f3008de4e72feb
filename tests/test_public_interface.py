"""Names, arguments, flags and JSON fields that programs rely on. None may go.

After adding one, pin it with `python -m tests.test_public_interface`.
"""

import enum
import inspect
from pathlib import Path

import click
import msgspec

import kubeallot as library
from kubeallot.cli.main import kubeallot as root_command
from kubeallot.questions.fit.results import Fit
from kubeallot.questions.plan.results import Plan
from kubeallot.questions.status.answer import Status
from tests.command_line import kubeallot

PINNED = Path(__file__).with_name("public_interface.txt")
EXAMPLES = Path(__file__).parent.parent / "examples"
FOLDER = EXAMPLES / "kubelet-folder"
# Their JSON has no type of its own, so its fields are read off an example.
UNTYPED = {
    "replay": ["replay", EXAMPLES / "scenarios/deferred.yaml"],
    "replay-devices": ["replay", EXAMPLES / "scenarios/devices.yaml"],
    **{
        f"checkpoint-{verb}": ["checkpoint", verb, FOLDER, "-f", FOLDER / "pods.yaml"]
        for verb in ("show", "verify", "repair")
    },
}
# Callers pass these types on, and may read only some of their fields.
PUBLIC_FIELDS = {"Change": ("origin", "namespace")}
KEYED_BY_NAME = (
    "pods",
    "containers",
    "claims",
    "allocatable",
    "requests",
    "limits",
    "Resources",
    "Nodes.memory",
    "registered",
)


def call_lines(name, function):
    yield f"python {name}"
    for index, each in enumerate(inspect.signature(function).parameters.values()):
        place = f" at {index}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
        optional = each.default is not each.empty or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if each.name != "self":
            yield f"python {name}({each.name}{place}{', optional' * optional})"


def library_lines():
    for name in library.__all__:
        thing = getattr(library, name)
        if not inspect.isclass(thing):
            yield from call_lines(name, thing)
        elif issubclass(thing, enum.Enum):
            yield from (f"python {name}.{each.name} = {each.value}" for each in thing)
        else:
            yield from class_lines(name, thing)


def class_lines(name, kind):
    yield f"python {name}"
    fields = getattr(kind, "__struct_fields__", ())
    yield from (f"python {name}.{field}" for field in PUBLIC_FIELDS.get(name, fields))
    for member, value in vars(kind).items():
        if member == "__init__" and getattr(kind, "_is_protocol", False):
            continue
        if isinstance(value, property) and not member.startswith("_"):
            yield f"python {name}.{member}"
        elif inspect.isfunction(getattr(kind, member, None)) and (member == "__init__" or member[0] != "_"):
            yield from call_lines(f"{name}.{member}", getattr(kind, member))


def flag_lines(command, name):
    for parameter in command.params:
        for flag in parameter.opts:
            yield f"flag {name} {flag}"
            yield from (f"flag {name} {flag} {choice}" for choice in getattr(parameter.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for each in command.list_commands(context):
            yield from flag_lines(command.get_command(context, each), f"{name} {each}")


def struct_lines(described):
    if isinstance(described, msgspec.inspect.StructType):
        for field in described.fields:
            yield f"json {described.cls.__name__}.{field.encode_name}"
            yield from struct_lines(field.type)
    for inner in ("item_type", "value_type"):
        if hasattr(described, inner):
            yield from struct_lines(getattr(described, inner))
    for each in getattr(described, "types", ()):
        yield from struct_lines(each)


def key_lines(plain, path):
    for each in plain if isinstance(plain, list) else ():
        yield from key_lines(each, path)
    for key, value in plain.items() if isinstance(plain, dict) else ():
        below = f"{path}.{'*' if path.endswith(KEYED_BY_NAME) else key}"
        yield f"json {below}"
        yield from key_lines(value, below)


def current():
    lines = {*library_lines(), *flag_lines(root_command, "kubeallot")}
    for kind in (library.Result, Status, Fit, Plan):
        lines.update(struct_lines(msgspec.inspect.type_info(kind)))
    for name, arguments in UNTYPED.items():
        lines.update(key_lines(kubeallot(*arguments, "-o", "json").json, name))
    return lines


def test_nothing_pinned_is_gone():
    assert sorted(set(PINNED.read_text().splitlines()) - current()) == []


def test_everything_public_is_pinned():
    assert sorted(current() - set(PINNED.read_text().splitlines())) == []


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*PINNED.read_text().splitlines(), *current()})))
