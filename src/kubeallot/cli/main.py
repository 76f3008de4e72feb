"""The command table, and how each way of ending becomes an exit status."""

import gc
import importlib
import io
import os
import re
import sys

import click

from kubeallot import __version__
from kubeallot.api.errors import InputError, not_found
from kubeallot.report.text import printable

BAD_INPUT = 2
# 128 plus the signal's number, as a shell reports them.
INTERRUPTED = 130
PIPE_CLOSED = 141

# Each is the module kubeallot.cli.NAME, imported only when it runs so that the others start quickly.
COMMANDS = {
    "why": "Why is this pod Pending, rejected or stuck, and what would help?",
    "resize": "Will this resize go through in place?",
    "status": "What is free on each node, and which resizes are waiting?",
    "fit": "Where would this pod run, and on which CPUs?",
    "plan": "Which of these resizes go through, and in what order?",
    "drain": "Can these nodes be drained, and where do their pods go?",
    "rollout": "Will this release roll out?",
    "replay": "What happens over this timeline?",
    "checkpoint": "Why won't this kubelet start, and can its files be repaired?",
    "collect": "Save a cluster, or this node's own files, as a snapshot.",
    "watch": "Report what goes wrong in a cluster, and check the predictions.",
    "fleet": "Run simulated nodes on an API server.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            # Completion asks about words that are still being typed.
            if ctx.resilient_parsing:
                return None
            raise not_found("command", cmd_name, COMMANDS)
        command: click.Command = importlib.import_module(f"kubeallot.cli.{cmd_name}").command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            status = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            # click would exit with 1, which here means a no. Python flushes once more on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return PIPE_CLOSED
        return status

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="kubeallot", message="%(prog)s %(version)s")
def kubeallot() -> None:
    """Explain why a pod does not get its CPU, memory or devices, and rehearse changes to a cluster.

    Commands read the current cluster through kubectl, or a snapshot given with -f. Only plan --apply,
    checkpoint repair --write and fleet change a cluster or a node. The exit status is 0 when everything goes
    through, 1 when something does not, and 2 for bad input.

    \b
    Examples:
      kubeallot why -A
      kubeallot resize deploy/web -n shop --cpu 2
    """


def main(arguments: list[str] | None = None, program: str = "kubeallot") -> int:
    try:
        status = kubeallot.main(arguments, program, "_KUBEALLOT_COMPLETE", standalone_mode=False)
    except click.ClickException as error:
        # click writes "Error", and every other error of kubeallot starts with "error".
        error.show(shown := io.StringIO())
        click.echo(re.sub("^Error: ", "error: ", shown.getvalue(), flags=re.MULTILINE), err=True, nl=False)
        return BAD_INPUT
    except InputError as error:
        click.echo("error: " + "\n".join(map(printable, str(error).split("\n"))), err=True)
        return BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    return int(status or 0)


def run() -> None:
    # Starting makes many objects and little garbage.
    gc.set_threshold(50_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    is_plugin = os.path.basename(sys.argv[0]).startswith("kubectl-")
    status = main(program="kubectl allot" if is_plugin else "kubeallot")
    # Otherwise Python frees a large cluster's objects one by one on its way out, which can take seconds.
    gc.freeze()
    sys.exit(status)
