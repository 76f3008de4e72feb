"""What is read from a selector's text, or changed in it, where the CEL library offers no hook.

A pattern that must not match inside strings and comments matches them too, with its groups empty.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

MAPS = ("attributes", "capacity")
# Appended to a map's name for the copy that has only the device's own domains.
UNFILLED = "Unfilled"
# Stands for `quantity` where the spelling of its argument counts.
AS_WRITTEN = "quantityAsWritten"

_STRING = r"""\b[rR](?:"[^"]*"|'[^']*')|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|//[^\n]*"""
_FIELD = re.compile(rf"{_STRING}|(?<![\w.])device\s*\.\s*\??\s*(\w+)")
_FIELD_TEST = re.compile(rf"{_STRING}|(has\s*\(\s*device\s*\.\s*\w+\s*\))")
_WHOLE_MAP = re.compile(
    rf"{_STRING}|((?:\bin\s+|\bsize\s*\(\s*)device\.(?:attributes|capacity)\b(?!\s*[\[.])"
    r"|\bdevice\.(?:attributes|capacity)(?=\s*\.\s*\w+\s*\())"
)
_NAME = r"""(?:\.(\w+)|\[["'](\w+)["']\])"""
_USED_AS_TEXT = re.compile(
    rf"""{_NAME}(?=\s*==\s*["'0-9]|\.size\()|\b(?:string|size)\([^()]*{_NAME}(?=\))|{_STRING}"""
)
_READ = re.compile(r"""\.(attributes|capacity)\[["']([\w.-]+)["']\]\.\??(\w+)\b(?!\s*\()""")
_PARSED_FOR_INTEGER = re.compile(
    rf"{_STRING}|(?<![\w.])(quantity)(?=\s*\((?:[^()]|\([^()]*\))*\)\s*\.\s*(?:is|as)Integer\b)"
)
_POSSIBLE_DOMAIN = re.compile(r"""["']([\w.-]*)["']|\.(?:attributes|capacity)\s*\.\s*\??\s*(\w+)""")


class Read(NamedTuple):
    map: str
    domain: str
    name: str


def fields_named(text: str) -> list[str]:
    """The fields of `device`."""
    return [field for field in _FIELD.findall(text) if field]


def without_field_tests(text: str) -> str:
    """For the checker, to which the fields of `device` are variables, which `has` cannot test."""
    return _FIELD_TEST.sub(lambda match: "true" if match[1] else match[0], text)


def possible_domains(text: str) -> set[str]:
    return {"".join(groups) for groups in _POSSIBLE_DOMAIN.findall(text)}


def with_whole_maps_unfilled(text: str) -> str:
    """Looking up any domain gives a map, but `in`, `size` and `exists` see only the device's own."""
    return _WHOLE_MAP.sub(lambda match: match[1] + UNFILLED if match[1] else match[0], text)


def with_spellings_kept(text: str) -> str:
    """For `quantity(...).isInteger()` and `.asInteger()`. Elsewhere equal values must have equal bytes."""
    return _PARSED_FOR_INTEGER.sub(lambda match: AS_WRITTEN if match[1] else match[0], text)


def only_reads(text: str) -> list[Read] | None:
    """The values that the text reads by name; None if it may see more of the maps than those."""
    reads = [Read(*groups) for groups in _READ.findall(text)]
    return reads if len(reads) == sum(map(text.count, MAPS)) else None


def names_used_as_text(text: str) -> set[str]:
    """Those compared with a literal, or given to `string` or `size`."""
    return {"".join(groups) for groups in _USED_AS_TEXT.findall(text)} - {""}


def failing_on(text: str, versions: Collection[str]) -> str:
    """Using a version as text is an error upstream. Bytes would allow it, so a call that fails is added."""
    return _USED_AS_TEXT.sub(
        lambda match: f"{match[0]}.asInteger()" if "".join(match.groups("")) in versions else match[0], text
    )
