"""Writes a large JSON or YAML object piece by piece, so that its text is never in memory as a whole."""

from collections.abc import Iterable, Iterator

import msgspec

from kubeallot.api.codec import to_json
from kubeallot.cli.output import write_bytes, write_structured

_BATCH = 500
# What formatting puts around the items of a list, when that list is a field of an object.
_BEFORE_ITEMS, _AFTER_ITEMS = len(b"[\n  [\n"), len(b"\n  ]\n]")


def in_batches(value: object) -> object:
    """Return a list in the form in which `write_fields` streams it, and any other value as it is."""
    if not isinstance(value, list):
        return value
    return (value[start : start + _BATCH] for start in range(0, len(value), _BATCH))


def write_fields(fields: Iterable[tuple[str, object]], form: str) -> None:
    """Write what `write_structured` would. A value that is an iterator yields a list's items in batches."""
    if form == "json":
        for piece in _json_pieces(fields):
            write_bytes(piece)
        return
    for name, value in fields:
        if not isinstance(value, Iterator):
            write_structured({name: value}, form)
            continue
        # A list under a top-level key is not indented, so further batches continue it.
        write_structured({name: next(value, [])}, form)
        for batch in value:
            write_structured(batch, form)


def _json_pieces(fields: Iterable[tuple[str, object]]) -> Iterator[bytes]:
    separator = b"{\n"
    for name, value in fields:
        yield separator
        separator = b",\n"
        if not isinstance(value, Iterator):
            yield _formatted({name: value})[2:-2]
            continue
        yield b"  " + to_json(name) + b": ["
        is_empty = True
        for batch in value:
            yield (b"\n" if is_empty else b",\n") + _formatted([batch])[_BEFORE_ITEMS:-_AFTER_ITEMS]
            is_empty = False
        yield b"]" if is_empty else b"\n  ]"
    yield b"\n}\n"


def _formatted(value: object) -> bytes:
    return msgspec.json.format(to_json(value), indent=2)
