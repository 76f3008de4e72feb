"""What a table's column titles mean, and the amounts in its cells."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

import msgspec

from kubeallot.answers.sizes import LIMITS, REQUESTS
from kubeallot.answers.words import MEBIBYTE
from kubeallot.api.errors import InputError
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.api.quantity import Quantity
from kubeallot.api.spelling import nearest
from kubeallot.inputs.changes.numbers import Convention
from kubeallot.questions.resize.request import parse_amount

NAMESPACE, KIND, NAME, POD_NAME, CONTAINER = "namespace", "kind", "name", "pod", "container"

# Of two columns in one role, that whose title comes first here is read.
_LABELS = {
    NAMESPACE: ("namespace", "ns", "project"),
    KIND: ("kind", "workload kind", "workload type", "controller kind", "owner kind", "type"),
    NAME: ("workload", "target", "name", "controller", "object", "resource", "app", "service"),
    POD_NAME: ("pod",),
    CONTAINER: ("container",),
}
_ROLE_OF = {label: (role, rank) for role, labels in _LABELS.items() for rank, label in enumerate(labels)}
# A column such as `Deployment` gives the kind along with the name.
_KIND_TITLES = {kind.lower(): kind for kind in ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job")}
_RESOURCES = {
    "cpu": CPU,
    "cpus": CPU,
    "vcpu": CPU,
    "vcpus": CPU,
    "memory": MEMORY,
    "mem": MEMORY,
    "ram": MEMORY,
}
_SIDES = dict.fromkeys(("request", "requests", "req"), REQUESTS) | dict.fromkeys(
    ("limit", "limits", "lim"), LIMITS
)
_NEW = {"new", "recommended", "recommendation", "target", "proposed", "desired", "suggested", "after", "to"}
_OLD = {"current", "old", "now", "before", "from", "previous", "existing", "was", "actual", "usage", "used"}
_OLD |= {"diff", "delta", "change", "saving", "savings", "saved", "peak", "avg", "average", "p95", "p99"}
_FILLERS = {"in", "resources", "container", "size", "value"}
_UNITS = {
    CPU: dict.fromkeys(("m", "milli", "millis", "millicore", "millicores", "mcores", "mcpu", "millicpu"), "m")
    | dict.fromkeys(("core", "cores", "cpu", "cpus", "vcpu", "vcpus"), ""),
    MEMORY: dict.fromkeys(("b", "byte", "bytes"), "")
    | {f"{letter.lower()}{end}": f"{letter}i" for letter in "KMGT" for end in ("i", "ib")}
    | {f"{letter.lower()}{end}": letter for letter in "kMGT" for end in ("", "b")},
}
_WORDS = re.compile(r"[^\W_]+|%")
_JOINT = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?i:(?<=cpu)|(?<=memory)|(?<=mem))(?i:(?=req|lim))")
_NUMBER = re.compile(r"([0-9.,][0-9.,\s'\u2019]*)([eE][-+]?[0-9]+)?\s*([A-Za-z]*)")
# KRR's own tables, and people too, write a change as `old -> new`.
_ARROW = re.compile(r"\s*(?:->|=>|\u2192)\s*")
# People ask for thousands of these units, and seldom for thousandths.
_SMALL_UNITS = {CPU: ("m",), MEMORY: ("", "k", "Ki", "M", "Mi")}
_FOOTERS = re.compile(r"(?:grand |sub)?totals?:?|sum:?|average:?", re.IGNORECASE)
_BLANKS = {
    "",
    "-",
    "--",
    "\u2013",
    "\u2014",
    "?",
    "n/a",
    "na",
    "none",
    "null",
    "unset",
    "same",
    "unchanged",
    "keep",
}
# No node has this many cores, so a larger bare number is millicores that lost their unit.
_MOST_BARE_CORES = 1000


class Label(msgspec.Struct, frozen=True):
    role: str
    rank: int
    kind: str = ""


class Size(msgspec.Struct, frozen=True):
    requirement: str
    resource: str
    # The suffix that bare numbers take, where the title names a unit.
    unit: str | None
    # Such a column is preferred to one that says nothing, as `New CPU` is to `CPU`.
    is_new: bool


def meaning(title: str) -> Label | Size | None:
    """Return None for a column that is not read, such as one of notes."""
    words = _words(title)
    label = " ".join(words[:-1] if len(words) > 1 and words[-1] == NAME else words)
    if label in _KIND_TITLES:
        return Label(NAME, 0, _KIND_TITLES[label])
    if role := _ROLE_OF.get(label) or _ROLE_OF.get("".join(words)):
        return Label(*role)
    resources = {_RESOURCES[word] for word in words if word in _RESOURCES}
    if len(resources) != 1:
        return None
    (resource,) = resources
    rest = [word for word in words if word not in _RESOURCES and word not in _NEW and word not in _FILLERS]
    sides = [_SIDES[word] for word in rest if word in _SIDES]
    units = [_UNITS[resource][word] for word in rest if word in _UNITS[resource]]
    if len(sides) > 1 or len(units) > 1 or len(sides) + len(units) < len(rest):
        return None
    return Size(
        sides[0] if sides else REQUESTS, resource, units[0] if units else None, not _NEW.isdisjoint(words)
    )


def may_be_size(title: str) -> bool:
    """Say whether a title that is not read names CPU or memory, and not plainly a current or past value."""
    words = _words(title)
    return any(word in _RESOURCES for word in words) and _OLD.isdisjoint(words) and "%" not in words


def misspelt_word(title: str) -> str | None:
    """Return the word that a title which is not read was probably meant to have."""
    words = _words(title)
    unknown = (word for word in words if word not in _ROLE_OF and word not in _RESOURCES)
    known = (MEMORY, NAMESPACE, CONTAINER) if len(words) == 1 else (MEMORY,)
    return next(filter(None, (nearest(word, known) for word in unknown)), None)


def may_be_unit(cell: str, column: Size) -> bool:
    """Say whether the cell fits a row of units under the header. It must agree with the title."""
    unit = _UNITS[column.resource].get(cell.strip("()[]").lower())
    return not cell or (unit is not None and column.unit in (None, unit))


def _words(title: str) -> list[str]:
    words = _WORDS.findall(_JOINT.sub(" ", title).lower())
    joined = "".join(words)
    return [joined] if joined in _KIND_TITLES else words


def is_footer(cell: str) -> bool:
    return _FOOTERS.fullmatch(cell) is not None


def new_value(cell: str) -> str:
    return _ARROW.split(cell)[-1] if ">" in cell or not cell.isascii() else cell


def is_amount(cell: str) -> bool:
    match = _NUMBER.fullmatch(cell)
    return bool(match and (not match[3] or any(match[3].lower() in units for units in _UNITS.values())))


def numbers_in(cells: Iterable[str]) -> Iterator[str]:
    """Yield the digits and marks of each cell that holds an amount."""
    for cell in set(cells):
        if match := _NUMBER.fullmatch(new_value(cell)):
            yield match[1]


def amount_in(cell: str, column: Size, convention: Convention) -> Quantity | None:
    """Return None for a cell that asks for nothing."""
    cell = new_value(cell)
    if cell.lower() in _BLANKS:
        return None
    amount = parse_amount(column.resource, quantity_text(cell, column, convention))
    if column.unit is None and (match := _NUMBER.fullmatch(cell)) and not match[3]:
        _check_bare(cell, column.resource, amount)
    return amount


def quantity_text(cell: str, column: Size, convention: Convention) -> str:
    """Write a cell's amount as Kubernetes would. Anything else is returned as it is."""
    match = _NUMBER.fullmatch(cell)
    if match is None:
        return cell
    resource, (digits, exponent, written) = column.resource, match.groups(default="")
    suffix = column.unit or "" if not written else _UNITS[resource].get(written.lower(), written)
    # In Kubernetes, m is a thousandth even of a byte, and M a million even of cores.
    suffix = written if written in ("m", "M") else suffix
    # The mark before an exponent is always a decimal one.
    number = (
        digits.replace(",", ".")
        if exponent
        else convention.plain(digits, is_small_unit=suffix in _SMALL_UNITS[resource])
    )
    if exponent and len(exponent) <= 4 and number.replace(".", "", 1).isdecimal():
        number, exponent = f"{Decimal(number + exponent):f}", ""
    return number + exponent + suffix


def _check_bare(cell: str, resource: str, amount: Quantity) -> None:
    if resource == MEMORY and 0 < amount.value < MEBIBYTE:
        hint = f"write {cell}Mi or {cell}Gi, or put the unit in the title, as in memory (Mi)"
        raise InputError(f'"{cell}" of memory has no unit', hint=hint)
    if resource == CPU and amount.value >= _MOST_BARE_CORES:
        raise InputError(
            f'"{cell}" is {amount.value} CPUs', hint=f"write {cell}m, or title the column cpu (m)"
        )
