"""The kubelet's checksum: 32-bit FNV-1a over a printout of a Go value, never over the file's bytes."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

K = TypeVar("K", str, int)
V = TypeVar("V")

_NIL = "<nil>"


def checksum_of(printout: str) -> int:
    digest = 2166136261
    for byte in printout.encode():
        digest = (digest ^ byte) * 16777619 & 0xFFFFFFFF
    return digest


def checksum_of_text(text: str) -> int:
    return checksum_of(f"(string){text}")


def print_list(items: Iterable[V] | None, print_item: Callable[[V], str] = str) -> str:
    """Go tells a null list from an empty one, and so does the checksum."""
    return _NIL if items is None else f"[{' '.join(map(print_item, items))}]"


def print_map(entries: Mapping[K, V] | None, print_value: Callable[[V], str] = str) -> str:
    if entries is None:
        return _NIL
    return f"map[{' '.join(f'{key}:{print_value(entries[key])}' for key in sorted(entries))}]"
