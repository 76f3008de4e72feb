"""Gathers the warnings and assumptions of all rows, so that none shows only in a row that is closed."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from kubeallot.report.html.model import (
    Badge,
    Detail,
    Link,
    Note,
    Page,
    Prose,
    Row,
    Stack,
    Table,
    Tone,
    count_of,
)
from kubeallot.report.html.wording import many
from kubeallot.report.similar_notes import common_wording

NOTES = "notes"
# Two notes that differ only in names and figures are both shown. From this many on, one stands for them all.
_FEWEST_TO_FOLD = 3
_MOST_SIMILAR_LISTED = 20

# By table and then by identity, the rows that carry a note.
_Carriers = dict[str, dict[int, Row]]


class GatheredNote(msgspec.Struct):
    note: Note
    # The other notes that it stands for.
    others: list[Note]
    # They lead to the rows that carry one of these notes. There is none if it holds for the whole answer.
    links: list[Link]

    @property
    def similar(self) -> str:
        return "With other names or figures, this holds for" if self.others else ""

    @property
    def link_to_all(self) -> Link:
        return Link("", NOTES, tag=self.note.label)


def notes_of(warnings: Sequence[str], assumptions: Sequence[str]) -> Iterator[Note]:
    yield from (Note("Warning", each, tone=Tone.WARNING) for each in dict.fromkeys(warnings))
    yield from (Note("Assumed", each, tone=Tone.ASSUMED) for each in dict.fromkeys(assumptions))


def gather(page: Page) -> list[GatheredNote]:
    """Return warnings before assumptions, and those that concern the most rows first.

    Each row gets a key for each of its notes, by which the note's link finds it.
    """
    general = dict.fromkeys(notes_of(page.warnings, page.assumptions))
    carriers: dict[Note, _Carriers] = {}
    similar: dict[tuple[str, str], list[Note]] = {}
    for table in page.tables:
        for row, note in _notes_in(table):
            if note in general:
                continue
            if note not in carriers:
                similar.setdefault((note.label, common_wording(note.text, row.names)), []).append(note)
            carriers.setdefault(note, {}).setdefault(table.id, {})[id(row)] = row
    groups = [
        (notes, _merged([carriers[note] for note in notes])) for notes in _folded(list(similar.values()))
    ]
    groups.sort(key=lambda group: -sum(map(len, group[1].values())))
    gathered = [GatheredNote(note, [], []) for note in general]
    nouns, numbers = {table.id: table.noun for table in page.tables}, Counter[str]()
    for (first, *others), rows_by_table in groups:
        numbers[first.label] += 1
        key, links = f"rows with {_noun(first)} {numbers[first.label]}", []
        for table_id, rows in rows_by_table.items():
            count = count_of(rows.values())
            links.append(Link(many(count, nouns[table_id]), table_id, key, value=count))
            for row in rows.values():
                row.keys = [*row.keys, key]
        gathered.append(GatheredNote(first, others, links))
    return sorted(gathered, key=lambda each: each.note.tone is Tone.ASSUMED)


def _noun(note: Note) -> str:
    return "warning" if note.tone is Tone.WARNING else "assumption"


def _notes_in(table: Table) -> Iterator[tuple[Row, Note]]:
    for row in table.rows:
        for each in row.details:
            if isinstance(each, Note) and each.tone in (Tone.WARNING, Tone.ASSUMED):
                yield row, each


def _folded(similar: Sequence[list[Note]]) -> Iterator[list[Note]]:
    for notes in similar:
        yield from [notes] if len(notes) >= _FEWEST_TO_FOLD else ([note] for note in notes)


def _merged(carriers: Sequence[_Carriers]) -> _Carriers:
    merged: _Carriers = {}
    for each in carriers:
        for table, rows in each.items():
            merged.setdefault(table, {}).update(rows)
    return merged


def notes_table(gathered: Sequence[GatheredNote]) -> Table:
    return Table(
        id=NOTES,
        title="Warnings and assumptions",
        noun="note",
        lead="An assumption stands in for something that the input does not tell, and it can change the "
        "answer. Notes that differ only in names and figures share a row.",
        columns=["Kind", "Note", "Holds for"],
        rows=list(map(_row, gathered)),
    )


def _row(gathered: GatheredNote) -> Row:
    note, others = gathered.note, gathered.others
    more = f" (There are {len(others):,} similar notes.)" if others else ""
    details: list[Detail] = [Note("Similar", each.text) for each in others[:_MOST_SIMILAR_LISTED]]
    if rest := others[_MOST_SIMILAR_LISTED:]:
        details.append(Note("More", f"The other {len(rest):,} are in the rows that they hold for."))
    reach = Stack(tuple(gathered.links)) if gathered.links else "everything"
    return Row([Badge(note.label, note.tone), Prose(note.text + more), reach], details, [note.label])
