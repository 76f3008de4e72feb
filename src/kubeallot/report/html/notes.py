"""Gathers the warnings and assumptions of all rows, so that none shows only in a row that is closed."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from kubeallot.report.html.model import Badge, Link, Note, Page, Row, Stack, Table, Tone
from kubeallot.report.html.wording import many

NOTES = "notes"
# Notes that begin with so many equal words are of one kind, such as one for each node.
_WORDS_OF_A_KIND = 3


class GatheredNote(msgspec.Struct):
    note: Note
    # To the rows that carry it. None do if it holds for the whole answer.
    links: list[Link]


def notes_of(warnings: Sequence[str], assumptions: Sequence[str]) -> Iterator[Note]:
    yield from (Note("Warning", each, tone=Tone.WARNING) for each in dict.fromkeys(warnings))
    yield from (Note("Assumed", each, tone=Tone.ASSUMED) for each in dict.fromkeys(assumptions))


def gather(page: Page) -> list[GatheredNote]:
    """Assumptions before warnings. Kinds take turns, each with the note that concerns the most rows first."""
    links: dict[Note, list[Link]] = {}
    for table in page.tables:
        for note, count in Counter(_notes_in(table)).items():
            link = Link(many(count, table.noun), table.id, match=note.text, value=count)
            links.setdefault(note, []).append(link)
    links |= {note: [] for note in notes_of((), page.assumptions)}

    def narrowness(note: Note) -> tuple[bool, int]:
        return bool(links[note]), -sum(each.value or 0 for each in links[note])

    turns = _turns(sorted(links, key=narrowness))
    ordered = sorted(turns, key=lambda note: (note.tone is Tone.WARNING, turns[note]))
    return [GatheredNote(note, links[note]) for note in ordered]


def _turns(notes: Sequence[Note]) -> dict[Note, int]:
    """Each note's number within its kind, so that one kind cannot crowd the others out of the summary."""
    seen: Counter[tuple[str, ...]] = Counter()
    turns = {}
    for note in notes:
        kind = (note.label, *note.text.split()[:_WORDS_OF_A_KIND])
        seen[kind] += 1
        turns[note] = seen[kind]
    return turns


def notes_table(gathered: Sequence[GatheredNote]) -> Table:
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
