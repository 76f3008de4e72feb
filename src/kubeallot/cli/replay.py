"""`kubeallot replay`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from kubeallot.api.errors import InputError
from kubeallot.api.release import Release
from kubeallot.checkpoint.directory import DirectoryStore
from kubeallot.checkpoint.store import Store
from kubeallot.cli.options import output_option, release_options
from kubeallot.cli.output import STRUCTURED, warn, write_structured, write_text
from kubeallot.cli.streaming import write_fields
from kubeallot.inputs.formats.documents import read_document
from kubeallot.inputs.formats.text import display_name
from kubeallot.questions.replay.answer import NodeReplay, replay
from kubeallot.questions.replay.scenario import is_device_scenario
from kubeallot.report.replay import claims_replay_text, node_replay_text


@click.command()
@click.argument("scenario", type=click.Path(allow_dash=True, readable=False), required=False)
@click.option(
    "-f", "--filename", type=click.Path(allow_dash=True, readable=False), help="The same as SCENARIO."
)
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Keep the kubelet's checkpoints in this folder.",
)
@release_options
@output_option()
def command(
    scenario: str | None,
    filename: str | None,
    state_dir: Path | None,
    version: str | None,
    gates: dict[str, bool] | None,
    output: str,
) -> int:
    """Play a timeline of pods, resizes and restarts on one node, or of device claims on a cluster.

    SCENARIO is a YAML or JSON file, or - for standard input. A step that is refused gets an error, and
    the replay goes on.

    \b
    Example:
      kubeallot replay examples/scenarios/deferred.yaml --kube-version 1.34
    """
    path = scenario or filename
    if path is None or (scenario and filename):
        raise click.UsageError("Give one SCENARIO.")

    def store(release: Release) -> Store | None:
        return DirectoryStore(state_dir, release) if state_dir else None

    plain = read_document(path)
    try:
        if is_device_scenario(plain):
            _write_claims(plain, replay(plain, version=version, gates=gates), output)
        else:
            _write_node(plain, NodeReplay(plain, version, gates or {}, store), output)
    except InputError as error:
        raise error.within(file=display_name(path)) from None
    return 0


def _write_claims(scenario: Any, result: dict[str, Any], output: str) -> None:
    warn(*result["warnings"])
    if output in STRUCTURED:
        write_structured(result, output)
    else:
        write_text(claims_replay_text(scenario, result))


def _write_node(scenario: Any, played: NodeReplay, output: str) -> None:
    if output in STRUCTURED:
        # Every step lists every pod, so the whole answer can be far larger than memory.
        write_fields(_fields(played), output)
        warn(*played.notes()["warnings"])
        return
    steps, notes = list(played.steps()), played.notes()
    warn(*notes["warnings"])
    write_text(node_replay_text(scenario, played.allocatable, steps, notes, wide=output == "wide"))


def _fields(played: NodeReplay) -> Iterator[tuple[str, object]]:
    yield "allocatable", played.allocatable
    yield "steps", ([step] for step in played.whole_steps())
    yield from played.notes().items()
