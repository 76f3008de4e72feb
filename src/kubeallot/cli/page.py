"""Writes an answer as an HTML page that says which cluster, filters and time it covers."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from kubeallot.cli.options import Source
from kubeallot.cli.output import write_bytes
from kubeallot.cli.printed_commands import gates_text
from kubeallot.client.kubectl import Kubectl
from kubeallot.inputs.formats.text import STANDARD_INPUT, display_name
from kubeallot.inputs.snapshots.files import collector_paused
from kubeallot.report.html.model import Page
from kubeallot.report.html.render import render
from kubeallot.simulation.cluster import Cluster

EVERY_NAMESPACE = "all"


def write_page(page: Page, source: Source, cluster: Cluster, asked: Mapping[str, str | None]) -> None:
    """`asked` has the command's own arguments and filters by label. Those that are empty are left out."""
    facts = {
        **_origin(source),
        "Node files": ", ".join(source.node_files),
        **asked,
        "Selector": source.selector,
        "As release": source.version,
        "Feature gates": gates_text(source.gates),
        "Scheduler configuration": source.scheduler_config,
        "Page written": _time_text(_now()),
    }
    page.coverage = {label: text for label, text in facts.items() if text}
    page.warnings = [*page.warnings, *cluster.snapshot.warnings]
    with collector_paused():
        write_bytes(render(page))


def _origin(source: Source) -> dict[str, str]:
    if not source.files:
        return {"Cluster": Kubectl(source.context, source.kubeconfig).cluster_name}
    changed = max(_modification_times(source.files), default=None)
    return {
        "Snapshot": ", ".join(map(display_name, source.files)),
        "Files last changed": _time_text(datetime.fromtimestamp(changed, UTC)) if changed else "",
    }


def _modification_times(paths: Sequence[str]) -> Iterator[float]:
    """A dump does not say when it was taken, so its files' times are the best hint."""
    for path in (Path(each) for each in paths if each != STANDARD_INPUT):
        for file in path.rglob("*") if path.is_dir() else [path]:
            with contextlib.suppress(OSError):
                if file.is_file():
                    yield os.path.getmtime(file)


def _now() -> datetime:
    return datetime.now(UTC)


def _time_text(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
