"""`kubeallot plan`."""

from collections.abc import Sequence

import click
from msgspec.structs import replace

from kubeallot.advice.plan.changes import Change
from kubeallot.advice.plan.planner import plan
from kubeallot.cli.options import Source, output_option, source_options
from kubeallot.cli.output import STRUCTURED, progress_bar, write_structured, write_text
from kubeallot.cluster.cluster import Cluster
from kubeallot.report.plan import plan_text
from kubeallot.sources.changes.files import read_changes
from kubeallot.sources.question import Question

# What a name without a kind is looked for as, in a live cluster.
_USUAL_KINDS = ("Pod", "Deployment", "StatefulSet", "DaemonSet")


@click.command()
@click.argument("paths", metavar="CHANGES...", nargs=-1, type=click.Path(allow_dash=True, readable=False))
@click.option("--vpa", is_flag=True, help="Take the recommendations of the VPAs in the cluster.")
@source_options
@output_option()
def command(paths: tuple[str, ...], vpa: bool, source: Source, output: str) -> int:
    """Say which of many resizes go through in place, and find an order for them.

    CHANGES are files or folders of VerticalPodAutoscalers, KRR's JSON, edited manifests or CSV.

    \b
    Example:
      kubeallot plan krr.json
    """
    if not (paths or vpa):
        raise click.UsageError("Give files of CHANGES, or --vpa.")
    changes = read_changes(*paths)
    source.label_selector()
    cluster = _read(source, changes, vpa)
    with progress_bar("Planning") as progress:
        answer = plan(
            cluster,
            changes,
            vpa=vpa,
            namespace=source.namespace,
            all_namespaces=source.all_namespaces,
            selector=source.selector,
            progress=progress,
        )
    if output in STRUCTURED:
        write_structured(answer, output)
    else:
        write_text(plan_text(answer, wide=output == "wide"))
    return 0 if answer.goes_through else 1


def _read(source: Source, changes: Sequence[Change], vpa: bool) -> Cluster:
    """A live cluster is read in the one namespace that the changes are for, or else in all."""
    targets = {
        (kind, each.target.name)
        for each in changes
        for kind in (each.target.kind,) * bool(each.target.kind) or _USUAL_KINDS
    }
    namespaces = {each.namespace for each in changes}
    if not (source.files or source.namespace or source.all_namespaces):
        everywhere = vpa or len(namespaces) > 1
        source = replace(
            source, all_namespaces=everywhere, namespace=None if everywhere else namespaces.pop()
        )
    return source.read(Question(targets=tuple(sorted(targets)), usage=True, autoscalers=vpa))
