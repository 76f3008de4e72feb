"""`kubeallot plan`."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click
from msgspec.structs import asdict, replace

from kubeallot.answers.words import counted
from kubeallot.apply.applier import Applier
from kubeallot.cli.options import Source, output_option, source_options
from kubeallot.cli.output import (
    HTML,
    STRUCTURED,
    progress_bar,
    warn,
    write_html,
    write_structured,
    write_text,
)
from kubeallot.client.kubectl import Kubectl
from kubeallot.client.question import Question
from kubeallot.inputs.changes.files import read_changes
from kubeallot.inputs.formats.text import STANDARD_INPUT
from kubeallot.questions.plan.changes import Change
from kubeallot.questions.plan.planner import plan
from kubeallot.questions.plan.results import ROLLOUT_NOTE, Applied, Ending, Plan
from kubeallot.report.plan import applied_line, applied_text, plan_text
from kubeallot.report.plan_script import plan_script
from kubeallot.report.text import printable
from kubeallot.simulation.cluster import Cluster

# What a name without a kind is looked for as, in a live cluster.
_USUAL_KINDS = ("Pod", "Deployment", "StatefulSet", "DaemonSet")
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_NEVER = 1 << 30


@click.command()
@click.argument("paths", metavar="CHANGES...", nargs=-1, type=click.Path(allow_dash=True, readable=False))
@click.option("--vpa", is_flag=True, help="Take the recommendations of the VPAs in the cluster.")
@click.option("--script", is_flag=True, help="Print the steps as a shell script of kubectl commands.")
@click.option("--apply", is_flag=True, help="Send the steps that are predicted to complete.")
@click.option("-y", "--yes", is_flag=True, help="Apply without asking.")
@click.option(
    "--timeout",
    "seconds",
    metavar="SECONDS",
    type=click.IntRange(1),
    default=120,
    show_default=True,
    help="How long a step may take to show in status.",
)
@source_options
@output_option(HTML)
def command(
    paths: tuple[str, ...],
    vpa: bool,
    script: bool,
    apply: bool,
    yes: bool,
    seconds: int,
    source: Source,
    output: str,
) -> int:
    """Say which of many resizes go through in place, and find an order for them.

    CHANGES are files or folders of VerticalPodAutoscalers, KRR's JSON, edited manifests or CSV.

    \b
    Example:
      kubeallot plan krr.json
      kubeallot plan --vpa -n shop --apply
    """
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
    cluster, answer = _planned(paths, vpa, source)
    if apply:
        return _apply(answer, cluster, source, output, yes=yes, seconds=seconds)
    if script:
        given = {"context": source.context, "kubeconfig": source.kubeconfig}
        flags = [f"--{flag}={value}" for flag, value in given.items() if value]
        text = plan_script(answer, seconds=seconds, kubectl_flags=flags)
        _write(answer, output, text, script=text)
    elif output == HTML:
        _write_page(answer, cluster)
    else:
        _write(answer, output)
    return 0 if answer.goes_through else 1


def _planned(paths: Sequence[str], vpa: bool, source: Source) -> tuple[Cluster, Plan]:
    # A bad selector is named before anything is read.
    source.label_selector()
    changes = read_changes(*paths)
    cluster = _read(source, changes, vpa)
    with progress_bar("Planning") as progress, _seldom_collecting():
        answer = plan(
            cluster,
            changes,
            vpa=vpa,
            namespace=source.namespace,
            all_namespaces=source.all_namespaces,
            selector=source.selector,
            progress=progress,
        )
    return cluster, answer


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Only the collector frees a node's engine, so it must run; but only over young objects."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, _NEVER, _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()


def _write(answer: Plan, output: str, text: str = "", **more: object) -> None:
    """`more` are further fields for the structured forms, and `text` stands in for the tables."""
    if output in STRUCTURED:
        write_structured(asdict(answer) | more, output)
    else:
        write_text(text or plan_text(answer, wide=output == "wide"))


def _write_page(answer: Plan, cluster: Cluster, applied: Sequence[Applied] = ()) -> None:
    from kubeallot.questions.plan.maps import mapped_nodes
    from kubeallot.report.html.plan import plan_page

    write_html(plan_page(answer, mapped_nodes(cluster, answer), applied))


def _apply(answer: Plan, cluster: Cluster, source: Source, output: str, *, yes: bool, seconds: int) -> int:
    total = sum(step.send for step in answer.steps)
    applier = Applier(
        Kubectl(source.context, source.kubeconfig),
        answer,
        cluster.snapshot.pods,
        seconds=seconds,
        on_news=lambda applied: click.echo(applied_line(applied, total), err=True),
    )
    click.echo(plan_text(answer, wide=output == "wide") + "\n", err=output in (*STRUCTURED, HTML))
    if total:
        warn(ROLLOUT_NOTE)
    applied = list(applier.applied.values())
    try:
        if total and (yes or _confirmed(total, source)):
            applier.run()
    except KeyboardInterrupt:
        warn("Interrupted. Run the same command again to carry on.")
        raise
    finally:
        if output == HTML:
            _write_page(answer, cluster, applied)
        else:
            _write(answer, output, applied_text(applied), applied=applied)
    return 0 if answer.goes_through and all(each.ending is Ending.DONE for each in applied) else 1


def _confirmed(total: int, source: Source) -> bool:
    where = f"the context {printable(source.context)}" if source.context else "the current context"
    click.echo(f"Send {counted(total, 'step')} to {where}? [y/N] ", nl=False, err=True)
    reply = sys.stdin.readline() if sys.stdin else ""
    if not reply:
        raise click.UsageError("Nobody answered, so nothing was sent. Give --yes to apply without asking.")
    return reply.strip().lower() in ("y", "yes")


def _read(source: Source, changes: Sequence[Change], vpa: bool) -> Cluster:
    """A live cluster is read in the one namespace that the changes are for, or else in all."""
    named = [each.target for each in changes if each.target.name] if not source.files else []
    targets = {(kind, each.name) for each in named for kind in ((each.kind,) if each.kind else _USUAL_KINDS)}
    namespaces = {each.namespace for each in changes}
    if not (source.files or source.namespace or source.all_namespaces):
        everywhere = vpa or len(namespaces) > 1
        source = replace(
            source, all_namespaces=everywhere, namespace=None if everywhere else namespaces.pop()
        )
    return source.read(Question(targets=tuple(sorted(targets)), usage=True, autoscalers=vpa, remedies=True))
