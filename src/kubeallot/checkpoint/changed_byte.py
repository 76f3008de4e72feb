"""Finds the one byte that has changed in a state file, with the help of the file's checksum.

A changed digit in a CPU list or in a device's id leaves a file that looks plausible. Giving such a file a new
checksum would make the damage permanent. The guesses here come from several sources, and a guess counts only
if it makes the stored checksum right.
"""

import json
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice, product

import msgspec

from kubeallot.api.release import Release
from kubeallot.checkpoint.checksum import one_byte_corrections
from kubeallot.checkpoint.inspection import Inspection, inspect_if_sound

# Checking a guess means reading the whole file, so the number of guesses from each source is limited.
_MOST_GUESSES = 100
_CONTEXT_BYTES = 8
_PRINTABLE = range(0x21, 0x7F)
_PUNCTUATION = b'{}[]":,\\'
_NEVER_WRITTEN = re.compile(rb"[^\x21-\x7e]")
_QUOTED = re.compile(rb'(?<=")[^"]+(?=")')
# The keys that lead to entries, in the files whose checksum does not cover their keys.
_KEYS = (
    *("entries", "podEntries", "baselines", "numaAffinity", "type", "size", "cpuSet", "memoryBlocks"),
    *("Data", "PodDeviceEntries", "PodUID", "ContainerName", "ResourceName", "DeviceIDs", "AllocResp"),
)

# A position in the file, and the byte that may belong there.
_Guess = tuple[int, int]


class Correction(msgspec.Struct, frozen=True):
    position: int
    # The file as it was written, and what it holds.
    data: bytes
    inspection: Inspection


def undo_changed_byte(
    data: bytes, inspection: Inspection, names: Collection[str], release: Release | None
) -> Correction | None:
    """`inspection` is that of `data`, and `names` are the pod UIDs and container names that it may hold."""
    sources = (
        _from_checksum(data, inspection),
        _misspellings(data, names),
        _for_stray_byte(data),
        _for_syntax_error(data),
    )
    for position, byte in chain.from_iterable(islice(source, _MOST_GUESSES) for source in sources):
        corrected = data[:position] + bytes([byte]) + data[position + 1 :]
        if found := inspect_if_sound(corrected, type(inspection.state), release):
            return Correction(position, corrected, found)
    return None


def _from_checksum(data: bytes, inspection: Inspection) -> Iterator[_Guess]:
    """The checksum points to a byte of the printout. Try the file's bytes that look most like it first."""
    if inspection.reading is None:
        return
    printout = inspection.reading.printout.encode()
    for place, byte in one_byte_corrections(printout, inspection.reading.stored_checksum):
        same = [position for position, each in enumerate(data) if each == printout[place]]
        for _, position in sorted((-_likeness(data, each, printout, place), each) for each in same):
            yield position, byte


def _likeness(data: bytes, position: int, printout: bytes, place: int) -> int:
    offsets = range(-min(_CONTEXT_BYTES, position, place), _CONTEXT_BYTES + 1)
    return sum(data[position + n : position + n + 1] == printout[place + n : place + n + 1] for n in offsets)


def _misspellings(data: bytes, names: Collection[str]) -> Iterator[_Guess]:
    """A misspelt key hides its value from the printout, and a misspelt name can reorder the printout."""
    words = {word.encode() for word in (*_KEYS, *names)}
    by_length: dict[int, list[bytes]] = {}
    for word in sorted(words):
        by_length.setdefault(len(word), []).append(word)
    for quoted in _QUOTED.finditer(data):
        for word in by_length.get(len(quoted[0]), ()) if quoted[0] not in words else ():
            differing = [index for index, byte in enumerate(word) if byte != quoted[0][index]]
            if len(differing) == 1:
                yield quoted.start() + differing[0], word[differing[0]]


def _for_stray_byte(data: bytes) -> Iterator[_Guess]:
    """A kubelet writes only printable ASCII without spaces, so a single other byte is the changed one."""
    strays = list(islice(_NEVER_WRITTEN.finditer(data.rstrip(b"\r\n")), 2))
    if len(strays) == 1:
        yield from ((strays[0].start(), byte) for byte in _PRINTABLE)


def _for_syntax_error(data: bytes) -> Iterator[_Guess]:
    """A parser stops at a damaged piece of punctuation, or just after it."""
    try:
        json.loads(data.decode("latin-1"))
    except json.JSONDecodeError as error:
        positions = range(min(error.pos, len(data) - 1), max(error.pos - 4, -1), -1)
        yield from product(positions, _PUNCTUATION)
    except (ValueError, RecursionError):
        # A number or the nesting is beyond the parser's limits, which one changed byte does not cause.
        return
