"""Plain text for a terminal: tables as kubectl pads them, and names that stay text."""

import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

WIDTH = 100
_GAP = "   "


def printable(text: str) -> str:
    """Control and formatting characters, which a terminal would obey, are written as escapes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without a final newline. Cells are made printable."""
    lines = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        _GAP.join(
            cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    )


def paragraph(text: str, lead: str = "") -> str:
    """Wrapped and printable, with the lines after the first indented as far as `lead` is long."""
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF")
        for each in text
    )
