"""Reads a state file as far as it can be read, and says what is wrong with it as a file."""

import re
from contextlib import suppress
from enum import StrEnum
from typing import Any

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.api.release import Behaviour, Release
from kubeallot.checkpoint.formats import format_written, read_document, waives_checksum
from kubeallot.checkpoint.manager_file import without_extension
from kubeallot.checkpoint.recognition import base_name, has_byte_order_mark, kinds_by_content, text_of
from kubeallot.checkpoint.salvage import pods_named, salvage, value_at
from kubeallot.checkpoint.states import CpuState, MemoryState, State
from kubeallot.checkpoint.store import S
from kubeallot.checkpoint.wire import Format, OlderFormatError, Reading, parse_object

_JSON_SPACE = " \t\r\n"
# After a power cut a file can have its full length, with zeros where the data never arrived.
_FILLER = _JSON_SPACE + "\0"
_LAST_MEMBER = re.compile(r',\s*"([cC]\w*|dataC\w*)("\s*(:\s*[0-9]*)?)?$')


class Flaw(StrEnum):
    EMPTY = "Empty"
    CUT_OFF = "CutOff"
    TRAILING_BYTES = "TrailingBytes"
    BYTE_ORDER_MARK = "ByteOrderMark"
    MALFORMED = "Malformed"
    WRONG_CHECKSUM = "WrongChecksum"
    WRONG_FILE = "WrongFile"
    OLDER_FORMAT = "OlderFormat"
    NEWER_FORMAT = "NewerFormat"


class Inspection(msgspec.Struct, frozen=True):
    # The content, or as much of it as is whole.
    state: State
    # Each flaw, with a sentence on its details. The kubelet cannot load a file that has any.
    flaws: dict[Flaw, str] = {}
    # None unless all of the content was read.
    reading: Reading[State] | None = None
    # The UIDs that the text mentions, unless a checksum shows that its content is unchanged.
    pods_named: frozenset[str] = frozenset()

    @property
    def is_whole(self) -> bool:
        return self.reading is not None

    @property
    def is_vouched_for(self) -> bool:
        """Whether a checksum shows that the content is as a kubelet wrote it."""
        return self.reading is not None and self.reading.is_intact


def inspect(data: bytes, kind: type[State], release: Release | None = None) -> Inspection:
    """Never raises. Without a release, the file is read as the release that wrote it would."""
    found = kinds_by_content(data)
    if found and kind not in found:
        content = " or ".join(map(base_name, found))
        return Inspection(salvage("", kind), {Flaw.WRONG_FILE: f"its content is that of {content}"})
    text = text_of(data)
    flaws = {Flaw.BYTE_ORDER_MARK: "it starts with a byte-order mark"} if has_byte_order_mark(data) else {}
    plain = _parse(text, flaws)
    try:
        if plain is not None:
            reading = _read(plain, kind, release)
            named = frozenset(() if reading.is_intact else pods_named(text))
            return Inspection(reading.state, flaws | _flaws_of(reading, flaws, release), reading, named)
    except OlderFormatError as error:
        return Inspection(salvage("", kind), flaws | {Flaw.OLDER_FORMAT: error.problem})
    except InputError as error:
        flaws[Flaw.MALFORMED] = str(error)
    if "allocationEntries" in text:
        flaws[Flaw.OLDER_FORMAT] = OlderFormatError("a pod_status_manager_state").problem
    if spare := _spare_copy(text, kind):
        return Inspection(spare.state, flaws, spare)
    return Inspection(salvage(text, kind), flaws, pods_named=frozenset(pods_named(text)))


def inspect_if_sound(data: bytes, kind: type[State], release: Release | None) -> Inspection | None:
    """Return None for a file with a flaw or a wrong checksum, without the work of salvaging it."""
    try:
        if not _read(parse_object(text_of(data)), kind, release).is_intact:
            return None
    except InputError:
        return None
    found = inspect(data, kind, release)
    return None if found.flaws else found


def without_trailing_bytes(data: bytes) -> bytes:
    text = text_of(data).lstrip(_JSON_SPACE)
    first = value_at(text, 0)
    return text[: first[1]].encode() if first else data


def _parse(text: str, flaws: dict[Flaw, str]) -> dict[str, Any] | None:
    """The file's JSON object, if all of its content is there. Adds to `flaws`."""
    with suppress(InputError):
        return parse_object(text)
    kept = text.rstrip(_FILLER)
    if not kept:
        flaws[Flaw.EMPTY] = "it holds nothing but zero bytes" if "\0" in text else "it is empty"
        return None
    first = value_at(text, len(text) - len(text.lstrip(_JSON_SPACE)))
    if first and isinstance(first[0], dict):
        count = len(text[first[1] :].encode())
        flaws[Flaw.TRAILING_BYTES] = f"the JSON value is followed by {count} more byte{'s' * (count > 1)}"
        return first[0]
    try:
        parse_object(kept)
    except InputError as error:
        if not (error.problem.endswith("truncated") and kept.lstrip().startswith("{")):
            flaws[Flaw.MALFORMED] = error.problem
            return None
    flaws[Flaw.CUT_OFF] = f"it breaks off after {len(kept.encode())} bytes"
    return _closed(kept)


def _closed(text: str) -> dict[str, Any] | None:
    """Return the object of a file that ends within its checksum, which comes after all of the content."""
    last = _LAST_MEMBER.search(text)
    for candidate in (text, text[: last.start()]) if last else ():
        with suppress(InputError):
            return parse_object(candidate + "}")
    return None


def _read(plain: dict[str, Any], kind: type[S], release: Release | None) -> Reading[S]:
    if kind in (CpuState, MemoryState) and release and not release.has(Behaviour.CHECKPOINT_EMBEDS_DATA):
        plain = without_extension(plain)
    return read_document(plain, kind)


def _flaws_of(reading: Reading[State], known: dict[Flaw, str], release: Release | None) -> dict[Flaw, str]:
    flaws = {}
    if not (reading.is_intact or waives_checksum(reading, release or Release.of()) or Flaw.CUT_OFF in known):
        flaws[Flaw.WRONG_CHECKSUM] = (
            f"its checksum is {reading.stored_checksum}, but the content's is {reading.right_checksum}"
        )
    is_pod_level = reading.format is Format.POD_LEVEL_ASSIGNMENTS
    if is_pod_level and release and format_written(type(reading.state), release) is Format.BASIC:
        flaws[Flaw.NEWER_FORMAT] = (
            f"it has the format for pod-level assignments, which this {release} cannot load"
        )
    return flaws


def _spare_copy(text: str, kind: type[State]) -> Reading[State] | None:
    """Return the basic-format copy at the start of an extended file, unless the rest shows that it holds
    more.
    """
    start, extension, rest = text.partition(',"data":')
    if extension and kind in (CpuState, MemoryState) and not re.search("podEntries|baselines", rest):
        with suppress(InputError):
            reading = read_document(parse_object(start + "}"), kind)
            return msgspec.structs.replace(reading, format=Format.EXTENDED) if reading.is_intact else None
    return None
