"""Writes a page as one file, with its style, script and rows inside."""

import base64
import gzip
import hashlib
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import jinja2
import msgspec
from markupsafe import Markup
from msgspec.structs import replace

from kubeallot.report.html.model import Link, Page, Part, Row, Table
from kubeallot.report.html.notes import gather, notes_table
from kubeallot.report.text import printable

_STYLES = ("page.css", "table.css", "parts.css", "numa.css")
_SCRIPTS = ("address.js", "parts.js", "copy.js", "rows.js", "table.js", "main.js")
# Higher levels take several times as long, for a few percent.
_COMPRESSION = 4
_BETWEEN_BACKTICKS = re.compile("`([^`]+)`")


def render(page: Page) -> bytes:
    """In ASCII, so that no shell's redirection can spoil the encoding."""
    notes = gather(page)
    tables = [_without_empty_columns(each) for each in (*page.tables, notes_table(notes)) if each.rows]
    style, script = _joined(_STYLES), _joined(_SCRIPTS)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"address": _address, "code_spans": _BETWEEN_BACKTICKS.split}
    text = environment.get_template("page.html").render(
        page=page,
        tables=tables,
        notes=notes,
        policy=_policy(style, script),
        style=Markup(style),
        script=Markup(script),
        rows=Markup(_packed(tables)),
    )
    return text.encode("ascii", "xmlcharrefreplace")


def _address(link: Link) -> str:
    """Write a link as `assets/address.js` reads it."""
    choices = {"tag": link.tag, "only": link.only}
    fields = {f"{link.table}.{name}": printable(value) for name, value in choices.items() if value}
    return "&".join(filter(None, (f"#{link.table}", urlencode(fields))))


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="ascii")


def _joined(names: Sequence[str]) -> str:
    return "\n".join(map(_asset, names))


def _policy(style: str, script: str) -> str:
    """Nothing is fetched, only our own script and style apply, and no string can become markup."""

    def source(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    return (
        f"default-src 'none'; style-src {source(style)}; script-src {source(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )


def _without_empty_columns(table: Table) -> Table:
    used = [index for index in range(len(table.columns)) if any(row.cells[index] for row in table.rows)]
    if len(used) == len(table.columns):
        return table
    return replace(
        table,
        columns=[table.columns[index] for index in used],
        rows=[replace(row, cells=[row.cells[index] for index in used]) for row in table.rows],
    )


def _packed(tables: Sequence[Table]) -> str:
    """Gzipped JSON in base64. It lists each distinct part once, and rows are numbers into that list."""
    numbers: dict[Part, int] = {}

    def numbered(parts: Iterable[Part]) -> list[int]:
        return [numbers.setdefault(part, len(numbers)) for part in parts]

    def packed(row: Row) -> tuple[object, ...]:
        (namespace,) = numbered([row.namespace])
        return numbered(row.cells), numbered(row.details), numbered(row.tags), numbered(row.keys), namespace

    rows = {table.id: list(map(packed, table.rows)) for table in tables}
    data = msgspec.json.encode({"parts": _shown(msgspec.to_builtins(list(numbers))), "rows": rows})
    return base64.b64encode(gzip.compress(data, _COMPRESSION, mtime=0)).decode()


def _shown(value: Any) -> Any:
    """Control characters and bidirectional marks become escapes, as in the terminal."""
    if isinstance(value, str):
        return value if isinstance(value, Markup) else printable(value)
    if isinstance(value, dict):
        return {key: _shown(each) for key, each in value.items()}
    return list(map(_shown, value)) if isinstance(value, list | tuple) else value
