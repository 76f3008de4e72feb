"""A CSV file as people keep one in a spreadsheet: one row for a container of a pod or workload."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial

from kubeallot.answers.sizes import REQUESTS
from kubeallot.api.errors import InputError
from kubeallot.inputs.changes import columns
from kubeallot.inputs.changes.columns import CONTAINER, KIND, NAME, NAMESPACE, POD_NAME, Label, Size
from kubeallot.inputs.changes.krr_table import is_krr_header, krr_table_changes
from kubeallot.inputs.changes.numbers import Convention
from kubeallot.inputs.formats.pastes import refuse_output_for_people
from kubeallot.questions.plan.changes import Change, Typed
from kubeallot.questions.resize.request import ResizeRequest
from kubeallot.questions.targets import POD, Target

_DELIMITERS = ",;\t|"
# Titles and notes may stand above the header.
_MOST_ROWS_ABOVE = 50
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_TEXT_FORMULA = re.compile(r'="(.*)"')
# An amount with its unit, anywhere in a text.
_AMOUNT = re.compile(r"(?<![\w.-])[0-9][0-9.,]* ?(?:m|[KMGT]i?B?|cores?)(?![\w-])")
# A spreadsheet's error value or a row's number starts with # too, and is no comment.
_COMMENT = re.compile(r"#(?![0-9]+$|[A-Z/0]+[!?]$|N/A$)")
_HEADER_HINT = "write a row such as namespace,workload,container,cpu,memory"


# A row's first line, and its cells.
_Row = tuple[int, list[str]]


def has_header(text: str) -> bool:
    return _delimiter(text) is not None


def table_changes(text: str, file: str) -> Iterator[Change]:
    delimiter = _delimiter(text)
    if delimiter is None:
        refuse_output_for_people(text.encode())
        raise InputError("no row names a workload or pod column and a CPU or memory one", hint=_HEADER_HINT)
    rows = list(_rows(text, delimiter))
    start = next(index for index, (_, cells) in enumerate(rows) if _is_header(cells))
    titles = rows[start][1]
    body, skipped = _data_rows(titles, rows[start + 1 :], is_whole=text.rstrip(" ").endswith(("\n", "\r")))
    if is_krr_header(titles):
        yield from krr_table_changes(titles, body, delimiter, file)
        return
    sized = [index for index, title in enumerate(titles) if isinstance(columns.meaning(title), Size)]
    skipped += (line for line, cells in rows[:start] if _may_be_data(cells, sized))
    warnings = [f"Line {line} of {file} is taken for a note, and is not read." for line in sorted(skipped)]
    amounts = {cells[index] for index in sized for _, cells in body}
    convention = Convention.of(columns.numbers_in(amounts), delimiter)
    header = None
    for line, cells in [rows[start], *body]:
        try:
            if header is None:
                header = _Header(titles, convention, warnings)
            elif header.has_units_in(cells):
                header = _Header(titles, convention, warnings, units=cells)
            elif change := header.change(cells, f"{file} line {line}"):
                yield change
        except InputError as error:
            raise error.within(subject=f"line {line}") from None


def _data_rows(titles: list[str], rows: list[_Row], *, is_whole: bool) -> tuple[list[_Row], list[int]]:
    """Return the rows to read, each as wide as the header, and the lines of the notes that hold an amount.

    `is_whole` says that the file ends in a line break, so that its last row cannot have been cut.
    """
    kept, notes = [], []
    width = len(titles)
    for line, cells in rows:
        # Nearly every row is an ordinary one, which needs none of the checks below.
        if len(cells) == width and cells.count("") < width - 1 and cells != titles:
            kept.append((line, cells))
            continue
        filled = [cell for cell in cells if cell]
        place = f"line {line}"
        if len(filled) == 1 and _is_whole_row(filled[0], width):
            raise InputError(
                "its cells are divided otherwise than the header's", subject=place, hint="use one delimiter"
            )
        if len(filled) == 1 and " " in filled[0] and not columns.is_amount(filled[0]):
            words = filled[0].split()
            if _AMOUNT.search(filled[0]) or (len(words) == width and columns.is_amount(words[-1])):
                notes.append(line)
        elif any(cells[width:]):
            raise InputError(
                "has more cells than the header", subject=place, hint="put quotes around a cell with a comma"
            )
        elif cells != titles:
            kept.append((line, cells[:width] + [""] * (width - len(cells))))
    if kept and kept[-1][0] == rows[-1][0] and not is_whole:
        is_alone_short = (
            len(rows[-1][1]) < width and len(rows) > 1 and all(len(cells) >= width for _, cells in rows[:-1])
        )
        if is_alone_short and not any(map(columns.is_footer, rows[-1][1])):
            hint = "if it is whole, end it with a line break"
            raise InputError("the file is cut short in this row", subject=f"line {rows[-1][0]}", hint=hint)
    return kept, notes


def _may_be_data(cells: list[str], size_columns: list[int]) -> bool:
    """Say whether a row above the header has an amount with a unit, or a number where sizes stand."""
    sizes = (cells[index] for index in size_columns if 0 < index < len(cells))
    return bool(_AMOUNT.search(" ".join(cells))) or any(map(columns.is_amount, sizes))


def _is_whole_row(cell: str, width: int) -> bool:
    """Say whether one cell holds a row that was typed or pasted with another delimiter."""
    for delimiter in _DELIMITERS:
        parts = [part.strip(' "') for part in cell.split(delimiter)]
        if len(parts) >= max(2, min(width, 3)) and any(map(columns.is_amount, parts[1:])):
            return not columns.is_amount(cell)
    return False


def _delimiter(text: str) -> str | None:
    top = "\n".join(text[: 1 << 16].splitlines()[:_MOST_ROWS_ABOVE])
    for delimiter in _DELIMITERS:
        try:
            if any(_is_header(cells) for _, cells in _rows(top, delimiter, strict=False)):
                return delimiter
        except InputError:
            continue
    return None


def _rows(text: str, delimiter: str, *, strict: bool = True) -> Iterator[_Row]:
    """Yield the rows that are neither empty nor a comment, each with the line on which it starts."""
    # Spaces after a closing quote are harmless, but a strict reader refuses them.
    text = re.sub(f'" +(?=[{delimiter}\r\n])', '"', text)
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line, is_plain = 1, text.isascii() and "=" not in text and "'" not in text
    try:
        for row in reader:
            cells = list(map(str.strip if is_plain else _cleaned, row))
            if any(cells) and (not _COMMENT.match(cells[0]) or _is_header(cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"not valid CSV: {error}", subject=f"line {line}", hint="check its quotes") from None


def _cleaned(cell: str) -> str:
    """Spreadsheets mark a cell as text with ="..." or a leading apostrophe."""
    text = (cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_INVISIBLE)).strip()
    if text.startswith(("=", "'")):
        formula = _TEXT_FORMULA.fullmatch(text)
        return formula[1] if formula else text.strip("'")
    return text


def _is_header(cells: list[str]) -> bool:
    meanings = [columns.meaning(cell) for cell in cells]
    names = any(isinstance(each, Label) and each.role in (NAME, POD_NAME) for each in meanings)
    return names and any(isinstance(each, Size) for each in meanings)


class _Header:
    def __init__(
        self, titles: list[str], convention: Convention, warnings: list[str], units: Sequence[str] = ()
    ) -> None:
        self.titles = titles
        meanings = dict(enumerate(map(columns.meaning, titles)))
        for index, unit in enumerate(units):
            if isinstance(meanings.get(index), Size):
                meanings[index] = columns.meaning(f"{titles[index]} {unit}") or meanings[index]
        self._labels = self._label_columns(meanings)
        self._label_places = [index for index, _ in self._labels.values()]
        self._sizes = self._size_columns(meanings)
        # A column has far fewer distinct cells than rows.
        self._readers = {
            index: cache(partial(columns.amount_in, column=size, convention=convention))
            for index, size in self._sizes.items()
        }
        self._warnings = tuple(warnings) + tuple(
            f'The column "{titles[index]}" is not read; a title such as "cpu" or "memory limit" would be.'
            for index, meaning in meanings.items()
            if meaning is None and columns.may_be_size(titles[index])
        )
        self._warnings += tuple(
            f'The column "{titles[index]}" is not read. Did you mean {meant}?'
            for index, meaning in meanings.items()
            if meaning is None and (meant := columns.misspelt_word(titles[index]))
        )
        # Rows that ask for the same sizes share one object, so that the plan works it out only once.
        self._requests: dict[tuple[str, ...], Typed] = {}

    def _label_columns(self, meanings: dict[int, Label | Size | None]) -> dict[str, tuple[int, Label]]:
        labels = [(index, each) for index, each in meanings.items() if isinstance(each, Label)]
        found: dict[str, tuple[int, Label]] = {}
        for index, label in sorted(labels, key=lambda each: each[1].rank):
            first, held = found.setdefault(label.role, (index, label))
            if first != index and held.rank == label.rank:
                raise self._twice(first, index)
        return found

    def _size_columns(self, meanings: dict[int, Label | Size | None]) -> dict[int, Size]:
        sizes = [(index, each) for index, each in meanings.items() if isinstance(each, Size)]
        found: dict[tuple[str, str], tuple[int, Size]] = {}
        for index, size in sorted(sizes, key=lambda each: not each[1].is_new):
            first, held = found.setdefault((size.requirement, size.resource), (index, size))
            if first != index and held.is_new == size.is_new:
                raise self._twice(first, index)
        # In a fixed order, so that the answer does not depend on that of the columns.
        return dict(found[key] for key in sorted(found, key=lambda key: (key[0] != REQUESTS, key)))

    def _twice(self, one: int, other: int) -> InputError:
        problem = f'the columns "{self.titles[one]}" and "{self.titles[other]}" mean the same'
        return InputError(problem, hint='rename one, as with "current" in front')

    def has_units_in(self, cells: list[str]) -> bool:
        """Whether the row only says in which units the sizes below it are."""
        if any(map(cells.__getitem__, self._label_places)):
            return False
        given = [(cells[index], size) for index, size in self._sizes.items()]
        return any(cell for cell, _ in given) and all(columns.may_be_unit(*each) for each in given)

    def change(self, cells: list[str], origin: str) -> Change | None:
        """Return None for a row of totals, or one that asks for nothing."""
        labels = dict(zip(self._labels, map(cells.__getitem__, self._label_places), strict=True))
        wording = list(filter(None, labels.values()))
        if len(wording) == 1 and columns.is_footer(wording[0]):
            return None
        if not (labels.get(POD_NAME) or labels.get(NAME)):
            if not any(cells[index] for index in self._sizes) or any(map(columns.is_footer, cells)):
                return None
            raise InputError(
                "names no workload or pod", hint="fill in every row; merged cells are saved empty"
            )
        typed = self._request(labels.get(CONTAINER, ""), cells)
        namespace, target = self._target(labels)
        void = "" if typed.request.amounts else "the row gives no size"
        return Change(origin=origin, namespace=namespace, target=target, recommendation=typed, void=void)

    def _target(self, labels: dict[str, str]) -> tuple[str | None, Target]:
        """A name may be written as NAME, KIND/NAME, NAMESPACE/NAME or NAMESPACE/KIND/NAME."""
        namespace = labels.get(NAMESPACE, "")
        if labels.get(POD_NAME):
            written, kind = labels[POD_NAME], POD
        else:
            written, kind = labels[NAME], labels.get(KIND) or self._labels[NAME][1].kind
        *before, name = map(str.strip, written.split("/"))
        if before and (len(before) > 1 or namespace or _known_kind(before[-1])):
            kind = before.pop() if before[-1] != namespace else kind
        namespace = before[0] if before else namespace
        # Names in Kubernetes are lower case, whatever a spreadsheet's autocorrection makes of them.
        return namespace.lower() or None, Target(_known_kind(kind) or kind, name.lower())

    def _request(self, container: str, cells: list[str]) -> Typed:
        key = container, *map(cells.__getitem__, self._sizes)
        if key not in self._requests:
            amounts = {}
            for index, size in self._sizes.items():
                try:
                    amount = self._readers[index](cells[index])
                except InputError as error:
                    raise error.within(field=self.titles[index]) from None
                if amount is not None:
                    amounts[size.requirement, size.resource] = amount
            self._requests[key] = Typed(
                ResizeRequest(container=container.lower() or None, amounts=amounts), self._warnings
            )
        return self._requests[key]


@lru_cache(maxsize=64)
def _known_kind(written: str) -> str:
    """Return the kind that kubectl takes the spelling for, or else the empty string."""
    try:
        return Target.parse(f"{written}/name").kind
    except InputError:
        return ""
