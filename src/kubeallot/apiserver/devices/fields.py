"""Checks that several DRA objects share."""

import re
from collections.abc import Iterator

from kubeallot.api.release import Behaviour, Release
from kubeallot.api.selectors import Taint
from kubeallot.apiserver.names import label_complaints, qualified_name_complaints, subdomain_complaints
from kubeallot.apiserver.refusals import (
    Fault,
    duplicate,
    fault,
    invalid_value,
    required,
    unsupported,
)

MOST_ENTRIES = 32

_IDENTIFIER = re.compile("[A-Za-z_][A-Za-z0-9_]{0,31}")


def effect_faults(effect: str, path: str, release: Release) -> list[Fault]:
    effects = ["NoExecute", "NoSchedule", *(["None"] if release.has(Behaviour.DRA_TAINT_EFFECT_NONE) else [])]
    return [] if effect in effects else [unsupported(path, effect, effects)]


def taint_faults(taint: Taint, path: str, release: Release) -> Iterator[Fault]:
    yield from name_faults(taint.key, f"{path}.key", qualified_name_complaints(taint.key))
    yield from label_value_faults(taint.value, f"{path}.value")
    yield from effect_faults(taint.effect, f"{path}.effect", release)


def label_value_faults(value: str, path: str) -> list[Fault]:
    """A label's value is empty, or else like a qualified name without a prefix."""
    is_valid = not value or not ("/" in value or qualified_name_complaints(value))
    return [] if is_valid else [invalid_value(path, value, "must be a valid label value")]


def list_faults(names: list[str], path: str, most: int, key: str = "name") -> Iterator[Fault]:
    yield from too_many(len(names), path, most)
    for index, name in enumerate(names):
        yield from name_faults(name, f"{path}[{index}].{key}", label_complaints(name))
        if name in names[:index]:
            yield duplicate(f"{path}[{index}].{key}", name)


def name_faults(name: str, path: str, complaints: list[str]) -> list[Fault]:
    return [invalid_value(path, name, complaint) for complaint in complaints] if name else [required(path)]


def too_many(count: int, path: str, most: int) -> list[Fault]:
    return [fault(f"{path}: Too many: {count}: must have at most {most} items")] if count > most else []


def attribute_name_faults(name: str, path: str) -> list[Fault]:
    """Also for a capacity's name."""
    domain, slash, identifier = name.rpartition("/")
    complaints = subdomain_complaints(domain.lower()) if slash else []
    if not _IDENTIFIER.fullmatch(identifier):
        complaints.append("must end in a C identifier of at most 32 characters")
    return name_faults(name, path, complaints)
