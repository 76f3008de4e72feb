"""The kubelet's checksum: 32-bit FNV-1a over a printout of a Go value, never over the file's bytes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import TypeVar

K = TypeVar("K", str, int)
V = TypeVar("V")

_NIL = "<nil>"
_OFFSET, _PRIME, _MASK = 2166136261, 16777619, 0xFFFFFFFF


def checksum_of(printout: str) -> int:
    digest, prime, mask = _OFFSET, _PRIME, _MASK
    for byte in printout.encode():
        digest = (digest ^ byte) * prime & mask
    return digest


def checksum_of_text(text: str) -> int:
    return checksum_of(print_text(text))


def one_byte_corrections(printout: bytes, checksum: int) -> Iterator[tuple[int, int]]:
    """Find each (position, byte) that would give the printout this checksum.

    Each step of FNV-1a can be undone. Running forward from the start and backward from the checksum gives
    the digests on both sides of a position, and so the only value that could stand there. By chance that
    value fits in a byte at one position in 16 million.
    """
    before = list(
        accumulate(printout, lambda digest, byte: (digest ^ byte) * _PRIME & _MASK, initial=_OFFSET)
    )
    inverse, digest = pow(_PRIME, -1, _MASK + 1), checksum
    for position in reversed(range(len(printout))):
        mixed = digest * inverse & _MASK
        if (byte := mixed ^ before[position]) <= 0xFF:
            yield position, byte
        digest = mixed ^ printout[position]


def print_text(text: str) -> str:
    return f"(string){text}"


def print_list(items: Iterable[V] | None, print_item: Callable[[V], str] = str) -> str:
    """Go tells a null list from an empty one, and so does the checksum."""
    return _NIL if items is None else f"[{' '.join(map(print_item, items))}]"


def print_map(entries: Mapping[K, V] | None, print_value: Callable[[V], str] = str) -> str:
    if entries is None:
        return _NIL
    return f"map[{' '.join(f'{key}:{print_value(entries[key])}' for key in sorted(entries))}]"
