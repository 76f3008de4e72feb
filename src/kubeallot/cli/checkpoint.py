"""`kubeallot checkpoint`."""

import functools
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.checkpoint.atomic import replace_with_backup
from kubeallot.checkpoint.recognition import kinds_by_content
from kubeallot.cli.options import Command, output_option, release_options
from kubeallot.cli.output import STRUCTURED, warn, write_structured, write_text
from kubeallot.inputs.checkpoints.kubelet_folder import read_state_files
from kubeallot.inputs.checkpoints.node_context import Given, read_node_context
from kubeallot.inputs.checkpoints.running_kubelet import kubelet_using
from kubeallot.inputs.formats.text import STANDARD_INPUT
from kubeallot.questions.checkpoint.diagnosis import StartVerdict, diagnose, inspect_file
from kubeallot.questions.checkpoint.node_context import NodeContext, StateFile
from kubeallot.questions.checkpoint.repair import FileRepair, plan_repair
from kubeallot.report.checkpoint_contents import contents_plain, contents_text
from kubeallot.report.checkpoints import diagnosis_plain, diagnosis_text, repair_plain, repair_text
from kubeallot.report.text import printable

_ANY_PATH = click.Path(allow_dash=True, readable=False)


class _NotWrittenError(Exception):
    """The file that the message names is as it was."""


def _with_files(subcommand: Command) -> Command:
    """Add PATH and the flags that describe its node, and pass what they name as `files` and `known`."""

    @click.argument("path", type=_ANY_PATH)
    @click.option(
        "-f",
        "--filename",
        "snapshots",
        multiple=True,
        type=_ANY_PATH,
        metavar="FILE|FOLDER|-",
        help="A snapshot with the node's pods. Repeatable.",
    )
    @click.option(
        "--node-files",
        multiple=True,
        metavar="[NODE|LABEL=VALUE:]FOLDER",
        help="The node's hardware and kubelet configuration. Repeatable.",
    )
    @click.option("--node", metavar="NAME", help="The snapshot's node that the files belong to.")
    @click.option("--this-node", is_flag=True, help="Take the hardware from this machine.")
    @click.option("--host-root", metavar="DIR", help="Take the hardware from the machine mounted here.")
    @release_options
    @output_option()
    @functools.wraps(subcommand)
    def reading(path: str, this_node: bool, **flags: Any) -> Any:
        flags["host_root"] = flags["host_root"] or ("/" if this_node else None)
        given = Given(**{name: flags.pop(name) for name in Given.__struct_fields__})
        files, assumptions = read_state_files(path)
        known, warnings = read_node_context(path, files, given)
        warn(*warnings)
        return subcommand(files, replace(known, assumptions=(*assumptions, *known.assumptions)), **flags)

    return reading


@click.group()
def command() -> None:
    """Read, check and repair the state files that a kubelet needs to start.

    PATH is a kubelet's folder, or one file under any name. These commands do not contact a cluster, and
    only repair --write changes a file.

    \b
    Example:
      kubeallot checkpoint verify /var/lib/kubelet --this-node
    """


@command.command(short_help="Print what the files hold.")
@_with_files
def show(files: list[StateFile], known: NodeContext, output: str) -> int:
    """Print what the files hold. For a damaged file, print what can still be read.

    \b
    Example:
      kubeallot checkpoint show /var/lib/kubelet -f pods.json
    """
    # All of a file is shown, even if this node's kubelet would read less of it or take it for another.
    known = replace(known, knows_release=False)
    shown = [contents_plain(file, inspect_file(file, known), known) for file in map(_by_content, files)]
    if output in STRUCTURED:
        write_structured({"files": shown}, output)
    else:
        write_text(contents_text(shown, wide=output == "wide"))
    return int(any(file["damage"] for file in shown))


@command.command(short_help="Say whether the kubelet would start.")
@_with_files
def verify(files: list[StateFile], known: NodeContext, output: str) -> int:
    """Say whether the kubelet would start, naming each fault and its usual cause.

    \b
    Example:
      kubeallot checkpoint verify /var/lib/kubelet --this-node -f pods.json
    """
    diagnosis = diagnose(files, known)
    if output in STRUCTURED:
        write_structured(diagnosis_plain(diagnosis), output)
    else:
        write_text(diagnosis_text(diagnosis, wide=output == "wide"))
    return int(diagnosis.verdict is not StartVerdict.STARTS)


@command.command(short_help="Propose a repair, or with --write make it.")
@click.option("--write", is_flag=True, help="Make the changes, keeping a backup of each file.")
@click.option("--partial", is_flag=True, help="Keep the readable pod records, if no -f supplies the rest.")
@_with_files
def repair(files: list[StateFile], known: NodeContext, output: str, write: bool, partial: bool) -> int:
    """Repair the files so that the kubelet starts, and keep as many assignments as possible.

    Without --write, it only prints what it would change. It exits with 0 once the files on disk are sound.

    \b
    Example:
      kubeallot checkpoint repair /var/lib/kubelet --this-node -f pods.json --write
    """
    if write and files[0].path == STANDARD_INPUT:
        raise InputError("standard input cannot be written", subject="--write")
    plan = plan_repair(files, known, partial=partial)
    pending = [each for each in plan.files if each.data is not None]
    backups: dict[str, str] = {}
    try:
        _write(pending if write else [], backups)
    except _NotWrittenError as error:
        done = "".join(f" {path} was written; the old file is {backup}." for path, backup in backups.items())
        click.echo(printable(f"error: {error}{done}"), err=True)
        return 1
    if output in STRUCTURED:
        write_structured(repair_plain(plan, backups), output)
    else:
        write_text(repair_text(plan, backups, wide=output == "wide"))
    return int(plan.after.verdict is not StartVerdict.STARTS or len(backups) < len(pending))


def _by_content(file: StateFile) -> StateFile:
    kinds = kinds_by_content(file.data)
    return replace(file, kind=kinds[0]) if kinds and file.kind not in kinds else file


def _write(repairs: list[FileRepair], backups: dict[str, str]) -> None:
    for each in repairs:
        if sign := kubelet_using(Path(each.result.path)):
            raise _NotWrittenError(
                f"{each.result.path} is not written, since a running kubelet uses its folder ({sign}). "
                "Stop it first, as with `systemctl stop kubelet`."
            )
    for each in repairs:
        file = each.diagnosis.file
        try:
            backups[file.path] = str(replace_with_backup(Path(file.path), file.on_disk, each.result.data))
        except OSError as error:
            raise _NotWrittenError(f"{file.path} cannot be written: {error.strerror}.") from None
