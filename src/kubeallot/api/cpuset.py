"""Linux's list format for sets of CPUs, such as `0-3,8`."""

import re
from collections.abc import Iterable

from kubeallot.api.errors import InputError

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
# Above the largest machine that Linux can be built for; it keeps `0-999999999` from filling memory.
MOST_CPUS = 16384


def parse_cpus(text: str) -> frozenset[int]:
    cpus: set[int] = set()
    for part in text.split(",") if text.strip() else ():
        match = _RANGE.fullmatch(part.strip())
        if not match or not int(match[1]) <= int(match[2] or match[1]) < MOST_CPUS:
            raise InputError(f'"{text[:60]}" is not a CPU list', hint="write it as 0-3,8")
        cpus.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return frozenset(cpus)


def format_cpus(cpus: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for cpu in sorted(cpus):
        if runs and runs[-1][1] == cpu - 1:
            runs[-1][1] = cpu
        else:
            runs.append([cpu, cpu])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
