"""Tells whether a state file holds more than this program reads, as the file of a later kubelet might."""

from collections.abc import Iterator
from contextlib import suppress

from kubeallot.api.errors import InputError
from kubeallot.checkpoint.formats import encode_as
from kubeallot.checkpoint.states import State
from kubeallot.checkpoint.wire import Reading, parse_object


def has_unknown_fields(data: bytes, reading: Reading[State]) -> bool:
    """Whether writing the file back from what was read of it would leave out a field that has a value."""
    rewritten = encode_as(reading.state, reading.format)
    return not _fields(data) <= _fields(rewritten)


def _fields(data: bytes) -> set[tuple[str, ...]]:
    return set(_paths(data.decode(errors="replace"), ()))


def _paths(value: object, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The keys that lead to each value that is not empty. Go matches keys without regard to case."""
    if isinstance(value, str) and path in ((), ("data",)):
        with suppress(InputError):
            value = parse_object(value)
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _paths(member, (*path, key.lower()))
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, path)
    elif value:
        yield path
