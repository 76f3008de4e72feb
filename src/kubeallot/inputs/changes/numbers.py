"""Reads a table's numbers, all by one convention: either the point or the comma is the decimal mark."""

import re
from collections.abc import Iterable

import msgspec

from kubeallot.api.errors import InputError

_SPACING = re.compile(r"[\s'\u2019]")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:([.,])[0-9]{3})(?:\1[0-9]{3})*")
_OTHER = {".": ",", ",": "."}


class Convention(msgspec.Struct, frozen=True):
    """It matters only for a number such as 1.125 or 1,125, whose mark may also group thousands."""

    # The decimal marks that the file's other numbers show.
    shown: frozenset[str] = frozenset()
    # Spreadsheets divide cells with semicolons where the comma is the decimal mark.
    has_semicolons: bool = False

    @staticmethod
    def of(numbers: Iterable[str], delimiter: str) -> "Convention":
        marks = (_decimal_mark(_SPACING.sub("", each)) for each in numbers if not each.isdecimal())
        return Convention(frozenset(filter(None, marks)), delimiter == ";")

    def plain(self, written: str, *, is_small_unit: bool) -> str:
        """Return the number without thousands separators, and with a decimal point.

        Nobody asks for thousands of a large unit, such as cores, and few for thousandths of a small one.
        A reading that is so unlikely is an error, unless other numbers show that it is a fraction.
        """
        if written.isdecimal():
            return written
        text = _SPACING.sub("", written)
        if "." in text and "," in text:
            whole, fraction = re.split(r"[.,](?=[0-9]*$)", text)
            return f"{re.sub('[.,]', '', whole)}.{fraction}" if _GROUPED.fullmatch(whole) else text
        grouped = _GROUPED.fullmatch(text)
        if grouped is None:
            return text.replace(",", ".")
        mark = grouped[1]
        as_whole, as_fraction = text.replace(mark, ""), text.replace(mark, ".")
        if text.count(mark) > 1:
            return as_whole
        if self.shown == {mark} or (not self.shown and mark == "." and not is_small_unit):
            return as_fraction
        groups = self.shown == {_OTHER[mark]} or (not self.shown and mark == "," and not self.has_semicolons)
        if groups and is_small_unit:
            return as_whole
        raise InputError(f'"{text}" can be read in two ways', hint=f"write {as_whole} or {as_fraction}0")


def _decimal_mark(text: str) -> str:
    """Return the decimal mark that a number shows its writer to use, if it shows one."""
    marks = re.findall("[.,]", text)
    if grouped := _GROUPED.fullmatch(text):
        return _OTHER[grouped[1]] if len(marks) > 1 else ""
    return marks[-1] if marks else ""
