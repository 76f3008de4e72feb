"""Tells which warnings and assumptions say the same about different pods or nodes."""

import re
from collections.abc import Collection

_COMMAND = re.compile(r"`[^`]*`")
_DIGIT = re.compile(r"[0-9]")


def common_wording(text: str, names: Collection[str]) -> str:
    """Return a key that is equal for notes that differ only in these names, in figures and in commands."""
    words = _COMMAND.sub("", text).split()
    return " ".join(word for word in words if word.strip(".,:;") not in names and not _DIGIT.search(word))
