"""What a node has allocatable, used and free, as bars and as exact figures."""

from collections.abc import Callable, Sequence

from kubeallot.answers.words import figure, resource_name
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.questions.node_resources import Room
from kubeallot.report.html.model import Figure, Grid, Meter
from kubeallot.report.html.wording import ARROW, millionths, percent, rounded, units


def free_meter(
    resource: str, allocatable: str, before: str, after: str, spell: Callable[[str, int], str] = rounded
) -> Meter:
    """Take what is free before and after, and return a bar of what is used."""
    whole, old, new = (units(resource, each) for each in (allocatable, before, after))
    if old != new and spell(resource, old) == spell(resource, new):
        spell = figure
    change = f"{spell(resource, old)} {ARROW} " if old != new else ""
    return Meter(
        text=f"{change}{spell(resource, new)} free",
        aside=f"{percent(whole - new, whole)}% of {spell(resource, whole)} used",
        value=millionths(whole - new, whole),
        before=percent(whole - old, whole),
        after=percent(whole - new, whole),
    )


def node_meter(resource: str, before: Room, after: Room) -> Meter | str:
    if resource not in before.allocatable:
        return ""
    return free_meter(resource, before.allocatable[resource], before.free[resource], after.free[resource])


def resources_grid(before: Room, after: Room | None = None) -> Grid:
    columns = {"Allocatable": before.allocatable}
    if after is None:
        columns |= {"Used": before.used, "Free": before.free}
    else:
        columns |= {"Used before": before.used, "Used after": after.used}
        columns |= {"Free before": before.free, "Free after": after.free}
    rows = ((name, *(each[name] for each in columns.values())) for name in before.allocatable)
    return Grid("Resources", ("Resource", *columns), tuple(rows))


def free_figures(nodes: Sequence[Room]) -> list[Figure]:
    """Add up the free CPU and memory of all these nodes."""
    figures = []
    for resource in (CPU, MEMORY):
        free = sum(max(0, units(resource, each.free.get(resource, "0"))) for each in nodes)
        whole = sum(units(resource, each.allocatable.get(resource, "0")) for each in nodes)
        label = f"Free {resource_name(resource)}"
        figures.append(Figure(label, rounded(resource, free), f"of {rounded(resource, whole)}"))
    return figures
