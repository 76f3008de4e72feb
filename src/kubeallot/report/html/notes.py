"""Gathers the warnings and assumptions of all rows, so that none shows only in a row that is closed."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from kubeallot.report.html.model import Badge, Link, Note, Page, Row, Stack, Table, Tone
from kubeallot.report.html.wording import many

NOTES = "notes"


class Gathered(msgspec.Struct):
    note: Note
    # To the rows that carry it. None do if it holds for the whole answer.
    links: list[Link]


def notes_of(warnings: Sequence[str], assumptions: Sequence[str]) -> Iterator[Note]:
    yield from (Note("Warning", each, tone=Tone.WARNING) for each in dict.fromkeys(warnings))
    yield from (Note("Assumed", each, tone=Tone.ASSUMED) for each in dict.fromkeys(assumptions))


def gather(page: Page) -> list[Gathered]:
    """Assumptions before warnings, and what concerns many rows before what concerns few."""
    links: dict[Note, list[Link]] = {}
    for table in page.tables:
        for note, count in Counter(_notes_in(table)).items():
            link = Link(many(count, table.noun), table.id, match=note.text, value=count)
            links.setdefault(note, []).append(link)
    links |= {note: [] for note in notes_of((), page.assumptions)}

    def rank(note: Note) -> tuple[bool, bool, int]:
        return note.tone is Tone.WARNING, bool(links[note]), -sum(each.value or 0 for each in links[note])

    return [Gathered(note, links[note]) for note in sorted(links, key=rank)]


def notes_table(gathered: Sequence[Gathered]) -> Table:
    return Table(
        id=NOTES,
        title="Assumptions and warnings",
        noun="note",
        lead="An assumption stands in for something that the input does not tell. It can change the answer.",
        columns=["Kind", "Note", "Holds for"],
        rows=[_row(each.note, each.links) for each in gathered],
    )


def _row(note: Note, links: list[Link]) -> Row:
    reach = Stack(tuple(links)) if links else "everything"
    return Row([Badge(note.label, note.tone), note.text, reach], tags=[note.label])


def _notes_in(table: Table) -> Iterator[Note]:
    for row in table.rows:
        for each in row.details:
            if isinstance(each, Note) and each.tone in (Tone.WARNING, Tone.ASSUMED):
                yield each
