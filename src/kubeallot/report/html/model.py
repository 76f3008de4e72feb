"""What a page is made of. Every string is plain text, and `assets/parts.js` draws each kind of part."""

from collections import Counter
from enum import StrEnum

import msgspec


class Tone(StrEnum):
    """Each has a colour and a sign."""

    PLAIN = "plain"
    GOOD = "good"
    WAIT = "wait"
    BAD = "bad"
    WARNING = "warning"
    ASSUMED = "assumed"


class _Part(msgspec.Struct, frozen=True, gc=False, omit_defaults=True, tag=True):
    """Hashable, so that a page holds equal parts once. A cell sorts by its `value`, else by its `text`."""


class Amount(_Part, frozen=True):
    text: str
    value: int


class Badge(_Part, frozen=True):
    text: str
    tone: Tone


class Link(_Part, frozen=True):
    """Leads to a table, narrowed to the rows that hold exactly `match`, or that have the `tag`."""

    text: str
    table: str
    match: str = ""
    tag: str = ""
    value: int | None = None


class Meter(_Part, frozen=True):
    """A bar that is filled to `before` percent, and shows the way from there to `after`."""

    text: str
    aside: str
    value: int
    before: int
    after: int


class Stack(_Part, frozen=True):
    """It sorts as its first part does."""

    parts: tuple["Part", ...]


class Note(_Part, frozen=True):
    label: str
    text: str = ""
    # Shown to the letter, in a fixed-width font.
    lines: tuple[str, ...] = ()
    tone: Tone = Tone.PLAIN


class Grid(_Part, frozen=True):
    label: str
    header: tuple[str, ...]
    rows: tuple[tuple["Part", ...], ...]


class Mark(_Part, frozen=True):
    """A CPU, or a key to the CPUs that look like it."""

    text: str
    sign: str
    # `shared`, `reserved`, `new`, `leaked`, or `held-N` with N one of the style sheet's hues.
    look: str
    title: str = ""


class Zone(_Part, frozen=True):
    title: str
    cores: tuple[tuple[Mark, ...], ...]
    room: tuple[tuple[str, Meter], ...]


class ZoneTable(_Part, frozen=True):
    label: str
    zones: tuple[Zone, ...]
    key: tuple[Mark, ...]


Part = str | Amount | Badge | Link | Meter | Stack | Note | Grid | Mark | ZoneTable
Detail = Note | Grid | ZoneTable


class Row(msgspec.Struct, gc=False):
    # One a column; the empty string for none.
    cells: list[Part]
    # What the row opens to.
    details: list[Detail] = []
    # The table has a filter button for each.
    tags: list[str] = []


class Table(msgspec.Struct, kw_only=True):
    """A section of the page. Without rows it is left out, and so is a column whose cells are all empty."""

    id: str
    title: str
    # What a row stands for, in the singular.
    noun: str
    lead: str = ""
    columns: list[str]
    rows: list[Row]
    page_size: int = 10
    starts_open: bool = False

    @property
    def tags(self) -> list[tuple[str, int]]:
        return list(Counter(tag for row in self.rows for tag in row.tags).items())


class Share(msgspec.Struct):
    """A stretch of a finding's bar."""

    link: Link
    count: int
    tone: Tone


class Figure(msgspec.Struct):
    label: str
    text: str
    aside: str = ""
    link: Link | None = None
    # For a tooltip, where the figure is rounded.
    exact: str = ""


class Remark(msgspec.Struct, kw_only=True):
    """The summary of one question."""

    headline: str
    shares: list[Share] = []
    figures: list[Figure] = []
    remarks: list[str] = []


class Page(msgspec.Struct, kw_only=True):
    command: str
    findings: list[Remark]
    tables: list[Table]
    # Those that belong to no row.
    assumptions: list[str] = []
