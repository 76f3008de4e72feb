"""Decodes a large list that is indented as kubectl prints it, without a first pass to find its items.

JSON allows no line break inside a string, so a closing brace at the indentation of the items is a good guess
for the end of one. The list is cut there into runs of items. The guess is proved by decoding: if every run is
a list of values, and the text around them is an object with such a list, then so is the whole.
"""

import re
from collections.abc import Iterator

import msgspec

from kubeallot.inputs.formats.text import Buffer

_FIRST_ITEM = re.compile(rb'"items": \[(\r?\n[ \t]+)(?=\{)')
_GAP = re.compile(rb"[\s,]*")
_LONGEST_HEAD = 4096
# A run of this size is still in the processor's cache when its pods are compared with each other.
_RUN_BYTES = 128 << 10
PLACEHOLDER = b"0"


class IndentedList:
    def __init__(self, data: Buffer, line_start: bytes, start: int, end: int) -> None:
        self._data = data
        self._between_items = line_start + b"}," + line_start + b"{"
        self._end_of_item = len(line_start) + 1
        self._start, self._end = start, end
        self._run_start = start

    @staticmethod
    def find(data: Buffer) -> "IndentedList | None":
        if first := _FIRST_ITEM.search(data, 0, _LONGEST_HEAD):
            closing = first[1] + b"}"
            if (last := data.rfind(closing, first.end())) > 0:
                return IndentedList(data, first[1], first.end(), last + len(closing))
        return None

    def without_items(self) -> bytes:
        """Return the text with PLACEHOLDER where the items were."""
        return self._data[: self._start] + PLACEHOLDER + self._data[self._end :]

    def runs(self) -> Iterator[bytes]:
        """Yield the items a few at a time, each time as the text of a JSON array."""
        start, view = self._start, memoryview(self._data)
        while start < self._end:
            found = self._data.find(self._between_items, start + _RUN_BYTES, self._end)
            end = self._end if found < 0 else found + self._end_of_item
            self._run_start = start
            yield b"".join((b"[", view[start:end], b"]"))
            start = end + len(b",")

    def in_place(self, items: list[msgspec.Raw]) -> Iterator[msgspec.Raw]:
        """Return the items of the latest run as views of the data, so that the run need not be kept."""
        start, view = self._run_start, memoryview(self._data)
        for item in items:
            gap = _GAP.match(view, start)
            start = (gap.end() if gap else start) + len(item)
            yield msgspec.Raw(view[start - len(item) : start])
