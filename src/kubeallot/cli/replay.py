"""`kubeallot replay`."""

from pathlib import Path

import click

from kubeallot.api.errors import InputError
from kubeallot.api.release import Release
from kubeallot.checkpoint.directory import DirectoryStore
from kubeallot.checkpoint.store import Store
from kubeallot.cli.options import output_option, release_options
from kubeallot.cli.output import STRUCTURED, warn, write_structured, write_text
from kubeallot.inputs.formats.documents import read_document
from kubeallot.inputs.formats.text import display_name
from kubeallot.questions.replay.answer import replay
from kubeallot.report.replay import replay_text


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
        result = replay(plain, version=version, gates=gates, store=store)
    except InputError as error:
        raise error.within(file=display_name(path)) from None
    warn(*result["warnings"])
    if output in STRUCTURED:
        write_structured(result, output)
    else:
        write_text(replay_text(plain, result, wide=output == "wide"))
    return 0
