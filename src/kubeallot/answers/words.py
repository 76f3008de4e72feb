"""Amounts and lists as people say them."""

from collections.abc import Iterable
from functools import lru_cache

from kubeallot.api.pod import CPU, HUGE_PAGES_PREFIX, MEMORY
from kubeallot.api.quantity import Quantity

MEBIBYTE = 1 << 20


def counts_bytes(resource: str) -> bool:
    return resource in (MEMORY, "ephemeral-storage") or resource.startswith(HUGE_PAGES_PREFIX)


@lru_cache(maxsize=4096)
def quantity(resource: str, node_units: int) -> Quantity:
    if resource == CPU:
        return Quantity.of_milli(node_units)
    return Quantity.of_bytes(node_units) if counts_bytes(resource) else Quantity.of_milli(node_units * 1000)


@lru_cache(maxsize=4096)
def figure(resource: str, node_units: int) -> str:
    """For reading, not for typing: bytes that are no whole number of Mi are rounded."""
    if counts_bytes(resource) and node_units % MEBIBYTE and abs(node_units) > MEBIBYTE:
        return f"{node_units / MEBIBYTE:.1f}Mi"
    return str(quantity(resource, node_units))


def resource_name(resource: str) -> str:
    return "CPU" if resource == CPU else resource


def amount(resource: str, node_units: int) -> str:
    return f"{figure(resource, node_units)} {resource_name(resource)}"


def listing(items: Iterable[str], most: int = 6) -> str:
    """`a`, `a and b`, `a, b and c`; beyond `most`, the rest are counted."""
    names = list(items)
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
