"""`kubeallot plan`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from kubeallot.cli.garbage import collecting_at_each_report, leave_to_collector, seldom_collecting
from kubeallot.cli.options import Source, output_option, source_options
from kubeallot.cli.output import HTML, progress_bar
from kubeallot.cli.plan_output import PlanOutput
from kubeallot.client.question import Question
from kubeallot.inputs.changes.files import read_changes
from kubeallot.inputs.formats.text import STANDARD_INPUT, display_name
from kubeallot.questions.plan.changes import Change
from kubeallot.questions.plan.planner import Planner
from kubeallot.questions.plan.results import Emitted, Plan
from kubeallot.simulation.cluster import Cluster

if TYPE_CHECKING:
    from kubeallot.questions.plan.templates import Templates

# What a name without a kind is looked for as, in a live cluster.
_USUAL_KINDS = ("Pod", "Deployment", "StatefulSet", "DaemonSet")
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


@click.command()
@click.argument("paths", metavar="CHANGES...", nargs=-1, type=click.Path(allow_dash=True, readable=False))
@click.option("--vpa", is_flag=True, help="Take the recommendations of the VPAs in the cluster.")
@click.option("--ignore-budgets", is_flag=True, help="Also restart pods whose disruption budget forbids it.")
@click.option("--nodes-freed", is_flag=True, help="Count the nodes that could be removed, before and after.")
@click.option(
    "--emit",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write patches for the workloads' templates here, as a kustomize component.",
)
@click.option("--script", is_flag=True, help="Print the steps as a shell script of kubectl commands.")
@click.option("--apply", is_flag=True, help="Resize the pods, by sending the steps that should complete.")
@click.option("-y", "--yes", is_flag=True, help="Apply without asking.")
@click.option(
    "--timeout",
    "seconds",
    metavar="SECONDS",
    type=click.IntRange(1),
    default=120,
    show_default=True,
    help="How long to wait for a budget, for a new size to show in status, and for a pod to be Ready.",
)
@click.option(
    "--parallel",
    metavar="STEPS",
    type=click.IntRange(1, 100),
    default=8,
    show_default=True,
    help="How many steps --apply runs at the same time.",
)
@click.option(
    "--stop-after",
    metavar="STEPS",
    type=click.IntRange(1),
    default=3,
    show_default=True,
    help="Stop --apply once this many steps have not gone as predicted.",
)
@click.option(
    "--undo-file",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where --apply saves the old sizes. The default is kubeallot-undo-DATE-TIME.json.",
)
@source_options(
    "pods",
    namespace="Plan only for this namespace.",
    everywhere="Look in every namespace for a change that names none.",
)
@output_option(HTML)
def command(
    paths: tuple[str, ...],
    vpa: bool,
    ignore_budgets: bool,
    nodes_freed: bool,
    emit: Path | None,
    script: bool,
    apply: bool,
    yes: bool,
    seconds: int,
    parallel: int,
    stop_after: int,
    undo_file: Path | None,
    source: Source,
    output: str,
) -> int:
    """Say which of many resizes go through in place, and find an order for them.

    CHANGES are files or folders of VerticalPodAutoscalers, KRR reports, edited manifests or CSV. Nothing
    in the cluster is changed without --apply.

    \b
    Examples:
      kubeallot plan krr.json
      kubeallot plan --vpa -n shop --apply --emit resized
    """
    _check_usage(paths, source, output, vpa=vpa, script=script, apply=apply)
    if undo_file and not apply:
        raise click.UsageError("--undo-file goes with --apply.")
    # Reading and matching make many objects that stay, and hardly any that only the collector could free.
    with seldom_collecting():
        changes = read_changes(*paths)
        cluster = _read(source, changes, vpa=vpa, whole=nodes_freed or emit is not None)
        planner = Planner(
            cluster,
            changes,
            vpa=vpa,
            namespace=source.namespace,
            all_namespaces=source.all_namespaces,
            selector=source.selector,
            ignore_budgets=ignore_budgets,
            keep_pods=apply,
        )
        del changes
        templates = _templates(planner) if emit or nodes_freed else None
    with progress_bar("Planning") as progress, seldom_collecting(_OBJECTS_BETWEEN_COLLECTIONS):
        answer = planner.plan(collecting_at_each_report(progress))
    if templates and nodes_freed:
        from kubeallot.questions.plan.nodes_freed import count_nodes_freed

        answer.summary.nodes_freed = count_nodes_freed(cluster, answer, templates, planner.started)
    emitted = (
        _emit(planner, answer, templates, emit, after_steps=apply or script) if templates and emit else None
    )
    origins = [*map(display_name, paths), *["the cluster's VerticalPodAutoscalers"] * vpa]
    shown = PlanOutput(answer, cluster, output, emitted, source, origins, ignore_budgets)
    leave_to_collector(shown, planner)
    if apply:
        from kubeallot.cli.plan_apply import ApplyOptions, apply_plan

        return apply_plan(shown, planner, source, ApplyOptions(yes, seconds, parallel, stop_after, undo_file))
    if script:
        shown.write_script(seconds)
    else:
        shown.write()
    return 0 if shown.goes_through else 1


def _check_usage(
    paths: Sequence[str], source: Source, output: str, *, vpa: bool, script: bool, apply: bool
) -> None:
    if not (paths or vpa):
        raise click.UsageError("Give files of CHANGES, or --vpa.")
    if script and apply:
        raise click.UsageError("--script and --apply exclude each other.")
    if script and output == HTML:
        raise click.UsageError("--script and -o html exclude each other. The page has each step's command.")
    if apply and source.files and not (source.context or source.kubeconfig):
        raise click.UsageError(
            "--apply changes a live cluster: leave out -f, or name the cluster with --context."
        )
    if STANDARD_INPUT in paths and STANDARD_INPUT in source.files:
        raise click.UsageError("Standard input can hold the changes or the snapshot, not both.")
    # A bad selector is named before anything is read.
    source.label_selector()


def _templates(planner: Planner) -> Templates:
    from kubeallot.questions.plan.templates import Templates

    return Templates(planner)


def _emit(planner: Planner, plan: Plan, templates: Templates, folder: Path, *, after_steps: bool) -> Emitted:
    from kubeallot.apply.emit import write_component
    from kubeallot.questions.plan.rollouts import emitted
    from kubeallot.report.kustomize import component_files, file_names

    answer = emitted(
        planner, plan, templates, str(folder), file_names(templates.changes), after_steps=after_steps
    )
    write_component(folder, component_files(templates.changes))
    return answer


def _read(source: Source, changes: Sequence[Change], *, vpa: bool, whole: bool) -> Cluster:
    """In a live cluster, the question is about the one namespace that the changes are for, or else all."""
    named = [each.target for each in changes if each.target.name] if not source.files else []
    targets = {(kind, each.name) for each in named for kind in ((each.kind,) if each.kind else _USUAL_KINDS)}
    namespaces = {each.namespace for each in changes}
    if not (source.files or source.namespace or source.all_namespaces):
        everywhere = vpa or len(namespaces) > 1
        source = replace(
            source, all_namespaces=everywhere, namespace=None if everywhere else namespaces.pop()
        )
    question = Question(
        targets=tuple(sorted(targets)),
        usage=True,
        autoscalers=vpa,
        remedies=True,
        disruptions=True,
        controllers=whole,
    )
    return source.read(question)
