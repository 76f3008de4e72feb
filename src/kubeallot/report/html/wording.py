"""Amounts as a page shows them."""

import sys
from functools import lru_cache

from kubeallot.answers.words import MEBIBYTE, counts_bytes, figure
from kubeallot.api.pod import CPU
from kubeallot.api.quantity import Quantity
from kubeallot.api.requests import in_node_units

ARROW = "\N{RIGHTWARDS ARROW}"
_UNITS = (("Ti", MEBIBYTE << 20), ("Gi", MEBIBYTE << 10))


def many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def units(resource: str, written: str) -> int:
    """Millicores, bytes or pieces."""
    amount = Quantity.parse(written)
    return in_node_units(resource, amount.milli)


@lru_cache(maxsize=4096)
def rounded(resource: str, size: int) -> str:
    """To compare at a glance: CPU in cores, and large amounts to one decimal."""
    if resource == CPU:
        decimals = 3 if abs(size) < 100_000 else 1
        return f"{size / 1000:,.{decimals}f}".rstrip("0").removesuffix(".")
    for suffix, unit in _UNITS if counts_bytes(resource) else ():
        if abs(size) >= unit:
            return f"{size / unit:,.1f}".removesuffix(".0") + suffix
    return figure(resource, size)


def percent(part: int, whole: int) -> int:
    """Within 0 and 100. Anything fills a whole of nothing."""
    return min(100, max(0, round(100 * part / whole))) if whole > 0 else 100 * (part > 0)


def millionths(part: int, whole: int) -> int:
    """Return a share to sort by. Unlike `percent`, it goes on beyond the whole."""
    return round(1_000_000 * part / whole) if whole > 0 else sys.maxsize * (part > 0)


def arrows(text: str) -> str:
    return text.replace(" -> ", f" {ARROW} ")
