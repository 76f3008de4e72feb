"""What a page is made of. Every string is plain text, and `assets/parts.js` draws each kind of part."""

from collections import Counter
from collections.abc import Iterable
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


class Prose(_Part, frozen=True):
    """Our own sentences. What stands between backticks is shown as code."""

    text: str


class Link(_Part, frozen=True):
    """Leads to a table, narrowed to the rows that have the `tag`, and `only` as a whole cell or as a key."""

    text: str
    table: str
    only: str = ""
    tag: str = ""
    value: int | None = None


class Meter(_Part, frozen=True):
    """A bar that is filled to `before` percent, and shows the way from there to `after`."""

    text: str
    aside: str
    # How full it ends up, in millionths. It is above a million where more is asked for than there is.
    value: int
    before: int
    after: int


class Stack(_Part, frozen=True):
    """It sorts as its first part does."""

    parts: tuple["Part", ...]


class Note(_Part, frozen=True):
    label: str
    # It is shown as `Prose` is.
    text: str = ""
    # They are shown to the letter, in a fixed-width font.
    lines: tuple[str, ...] = ()
    tone: Tone = Tone.PLAIN
    # Each gets a button that copies it.
    commands: tuple[str, ...] = ()
    link: Link | None = None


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
    resources: tuple[tuple[str, Meter], ...]


class ZoneTable(_Part, frozen=True):
    label: str
    zones: tuple[Zone, ...]
    key: tuple[Mark, ...]


Part = str | Prose | Amount | Badge | Link | Meter | Stack | Note | Grid | Mark | ZoneTable
Detail = Note | Grid | ZoneTable


class Row(msgspec.Struct, gc=False):
    # There is one for each column, and it may be the empty string.
    cells: list[Part]
    # What the row opens to.
    details: list[Detail] = []
    # The table has a filter button for each.
    tags: list[str] = []
    # The table's namespace picker goes by it.
    namespace: str = ""
    # Links find the row by these as well as by its cells.
    keys: list[str] = []
    # The names of its own pod, node and workload. Notes that differ only in these are listed as one.
    names: tuple[str, ...] = ()
    # Rows that stand for the same thing, such as one node for two workloads, count once.
    stands_for: str = ""


def count_of(rows: Iterable[Row]) -> int:
    return len({row.stands_for or id(row) for row in rows})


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
    def count(self) -> int:
        return count_of(self.rows)

    @property
    def tags(self) -> list[str]:
        """A row's verdict is its first tag, so the verdicts come before the other tags."""
        firsts = (row.tags[0] for row in self.rows if row.tags)
        return list(dict.fromkeys((*firsts, *(tag for row in self.rows for tag in row.tags))))

    @property
    def namespaces(self) -> list[tuple[str, int]]:
        return sorted(Counter(row.namespace for row in self.rows if row.namespace).items())

    @property
    def has_details(self) -> bool:
        return any(row.details for row in self.rows)


class Share(msgspec.Struct):
    """A stretch of a summary's bar, and the badge below it."""

    text: str
    count: int
    tone: Tone
    link: Link | None = None


class Figure(msgspec.Struct):
    label: str
    text: str
    aside: str = ""
    link: Link | None = None
    # For a tooltip, where the figure is rounded.
    exact: str = ""


class PageSummary(msgspec.Struct, kw_only=True):
    """The answer to one question, at the head of the page."""

    headline: str
    shares: list[Share] = []
    figures: list[Figure] = []
    remarks: list[str] = []
    # They follow the remarks, each with a button that copies it.
    commands: list[str] = []


class Page(msgspec.Struct, kw_only=True):
    command: str
    summaries: list[PageSummary]
    tables: list[Table]
    # Those that belong to no row.
    assumptions: list[str] = []
    warnings: list[str] = []
    # By label: the cluster or snapshot, the filters, and the time.
    coverage: dict[str, str] = {}
