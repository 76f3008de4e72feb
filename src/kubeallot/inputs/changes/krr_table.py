"""KRR's `-f csv` and `-f csv-raw`, which are put into the form of its JSON so that they mean the same."""

import re
from collections.abc import Iterator
from typing import Any

from kubeallot.answers.sizes import LIMITS, REQUESTS
from kubeallot.api.errors import InputError
from kubeallot.api.pod import RESIZABLE
from kubeallot.inputs.changes.columns import Size, is_footer, new_value, numbers_in, quantity_text
from kubeallot.inputs.changes.krr import check_one_cluster, scan_change
from kubeallot.inputs.changes.numbers import Convention
from kubeallot.questions.plan.changes import Change

# KRR leaves these empty after a workload's first container.
_OF_THE_WORKLOAD = ("namespace", "name", "type")
_OWN_TITLES = {"old pods", "cpu diff", "memory diff"}


def is_krr_header(titles: list[str]) -> bool:
    known = set(map(_simplified, titles))
    return {"name", "type", "container"} <= known and not known.isdisjoint(_OWN_TITLES)


def krr_table_changes(
    titles: list[str], rows: list[tuple[int, list[str]]], delimiter: str, file: str
) -> Iterator[Change]:
    """`rows` have as many cells as there are titles."""
    keys = list(map(_simplified, titles))
    sizes = {
        title: Size(side, resource, unit="", is_new=True)
        for side in (REQUESTS, LIMITS)
        for resource in RESIZABLE
        for title in (f"{resource} {side}", f"{resource} {side} recommended")
        if title in keys
    }
    named = [(line, dict(zip(keys, cells, strict=True))) for line, cells in rows]
    convention = Convention.of(numbers_in(row[title] for _, row in named for title in sizes), delimiter)
    workload: dict[str, str] = {}
    for line, row in named:
        if not row["container"] and any(map(is_footer, row.values())):
            continue
        try:
            if row["name"]:
                workload = {key: row.get(key, "") for key in _OF_THE_WORKLOAD}
            elif not workload or any(row.get(key) for key in _OF_THE_WORKLOAD):
                raise InputError("names no workload")
            if not row["container"]:
                raise InputError("names no container")
            scanned = {"kind": workload["type"], "container": row["container"]} | workload
            scan = {"object": scanned, "recommended": _recommended(row, sizes, convention)}
            yield scan_change(scan, f"{file} line {line}")
        except InputError as error:
            raise error.within(subject=f"line {line}") from None
    check_one_cluster(row.get("cluster", "") for _, row in named)


def _recommended(row: dict[str, str], sizes: dict[str, Size], convention: Convention) -> dict[str, Any]:
    recommended: dict[str, Any] = {REQUESTS: {}, LIMITS: {}}
    for title, size in sizes.items():
        if value := new_value(row[title]):
            try:
                amount = None if value.lower() == "unset" else quantity_text(value, size, convention)
            except InputError as error:
                raise error.within(field=title) from None
            recommended[size.requirement][size.resource] = amount
    return recommended


def _simplified(title: str) -> str:
    return " ".join(re.split(r"[\s_]+", title.lower()))
