"""`kubeallot plan --apply`: consent, the undo file, signals and the exit status."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import msgspec

from kubeallot.answers.words import counted
from kubeallot.apply.applier import Applier
from kubeallot.apply.step_runner import StepRunner
from kubeallot.apply.undo import pods_to_change, save_old_sizes, undo_warnings
from kubeallot.cli.options import Source
from kubeallot.cli.output import HTML, STRUCTURED, warn
from kubeallot.cli.plan_output import PlanOutput
from kubeallot.client.kubectl import Kubectl
from kubeallot.questions.plan.planner import Planner
from kubeallot.questions.plan.results import ROLLOUT_NOTE, Ending
from kubeallot.report.plan import applied_line
from kubeallot.report.text import printable


class ApplyOptions(msgspec.Struct, frozen=True):
    yes: bool
    seconds: int
    parallel: int
    stop_after: int
    undo_file: Path | None


class _Terminated(BaseException):
    def __init__(self, number: int) -> None:
        # A shell reports a process that a signal ended in the same way.
        self.status = 128 + number


def apply_plan(output: PlanOutput, planner: Planner, source: Source, options: ApplyOptions) -> int:
    plan, total = output.plan, sum(step.send for step in output.plan.steps)
    kubectl = Kubectl(source.context, source.kubeconfig)
    runner = StepRunner(
        kubectl,
        planner.cluster,
        planner.predicted,
        seconds=options.seconds,
        on_news=lambda applied: click.echo(applied_line(applied, total), err=True),
    )
    applier = Applier(plan, runner, most_at_once=options.parallel, stop_after=options.stop_after)
    applied, undo_file = list(applier.applied.values()), None
    click.echo(output.text + "\n", err=output.form in (*STRUCTURED, HTML))
    if total:
        warn(*[ROLLOUT_NOTE] * (output.emitted is None), *undo_warnings(plan))
    carry_on = "Run the same command again to carry on."
    if output.emitted or options.undo_file:
        carry_on += " Give --emit and --undo-file new names, since neither overwrites anything."
    try:
        with _ending_on_sigterm(), kubectl:
            if total and (options.yes or _confirmed(total, source)):
                pods = pods_to_change(plan, planner.cluster.snapshot.pods)
                undo_file = str(save_old_sizes(pods, options.undo_file))
                click.echo(
                    printable(f"The old sizes are saved. To undo: {output.undo_command(undo_file)}"),
                    err=True,
                )
                applier.run()
    except KeyboardInterrupt:
        warn(f"Interrupted. {carry_on}")
        raise
    except _Terminated as terminated:
        warn(f"Terminated. {carry_on}")
        return terminated.status
    finally:
        output.write_applied(applied, undo_file)
    if applier.has_stopped_early:
        different = sum(each.ending is Ending.DIFFERENT for each in applied)
        warn(f"Stopped early: {counted(different, 'step')} ended otherwise than predicted (--stop-after).")
    return 0 if output.goes_through and all(each.ending is Ending.DONE for each in applied) else 1


@contextmanager
def _ending_on_sigterm() -> Iterator[None]:
    def terminate(number: int, _frame: object) -> None:
        # A second signal must not cut the result short.
        signal.signal(number, signal.SIG_IGN)
        raise _Terminated(number)

    # Only the main thread may handle signals.
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _confirmed(total: int, source: Source) -> bool:
    where = f"the context {printable(source.context)}" if source.context else "the current context"
    click.echo(f"Send {counted(total, 'step')} to {where}? [y/N] ", nl=False, err=True)
    reply = sys.stdin.readline() if sys.stdin else ""
    if not reply:
        raise click.UsageError("Nobody answered, so nothing was sent. Give --yes to apply without asking.")
    return reply.strip().lower() in ("y", "yes")
