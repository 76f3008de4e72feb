"""`kubeallot watch`."""

import os
import sys
from pathlib import Path

import click

from kubeallot.api.errors import InputError
from kubeallot.cli.long_running import listen_option, log_to_standard_error, require_libraries
from kubeallot.cli.options import kubectl_options, release_options
from kubeallot.cli.printed_commands import gates_text


@click.command()
@kubectl_options
@click.option("-n", "--namespace", metavar="NAME", help="Report findings in this namespace only.")
@listen_option
@click.option(
    "--save-differences",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Keep a redacted snapshot of each prediction that differed, up to 20.",
)
@click.option(
    "--node-files",
    multiple=True,
    metavar="[NODE|LABEL=VALUE:]FOLDER",
    help="Add a node's or a pool's hardware and kubelet configuration. Repeatable.",
)
@release_options
@click.option(
    "--scheduler-config",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Use this KubeSchedulerConfiguration instead of the default profile.",
)
# Other commands need these two to do what this one always does, so they are accepted.
@click.option("-A", "--all-namespaces", is_flag=True, hidden=True, expose_value=False)
@click.option("-o", "--output", type=click.Choice(["json"]), hidden=True, expose_value=False)
def command(
    context: str | None,
    kubeconfig: str | None,
    namespace: str | None,
    listen: tuple[str, int],
    save_differences: Path | None,
    node_files: tuple[str, ...],
    version: str | None,
    gates: dict[str, bool] | None,
    scheduler_config: str | None,
) -> int:
    """Follow the whole cluster until interrupted, and change nothing in it.

    It prints a JSON line when a finding of `why` appears or clears. It also predicts each resize, admission
    and scheduling decision, and counts in /metrics how often the cluster agrees.

    \b
    Example:
      kubeallot watch --listen 9090 --save-differences differences/
    """
    require_libraries("watch")

    from kubeallot.client.rest.failures import FleetError
    from kubeallot.inputs.nodes.node_files import add_node_files
    from kubeallot.inputs.scheduler_config import read_scheduler_config
    from kubeallot.simulation.snapshot import Snapshot
    from kubeallot.watch.differences import SavedDifferences
    from kubeallot.watch.process import WatchSettings, run_watch
    from kubeallot.watch.view import EngineSettings

    # A folder that cannot be read is reported now, and not when its first node arrives.
    add_node_files(Snapshot(), node_files, has_all_nodes=False)
    engine = EngineSettings(
        version=version,
        gates=gates,
        scheduler_config=read_scheduler_config(scheduler_config) if scheduler_config else None,
        node_files=node_files,
    )
    flags = _flags_to_repeat(version, gates, scheduler_config)
    saved = SavedDifferences(save_differences, flags) if save_differences else None
    log_to_standard_error()
    try:
        settings = WatchSettings(
            kubeconfig=kubeconfig,
            context=context,
            namespace=namespace,
            listen=listen,
            engine=engine,
            saved=saved,
        )
        run_watch(settings, _write_line)
    except FleetError as error:
        raise InputError(str(error)) from None
    return 0


def _flags_to_repeat(version: str | None, gates: dict[str, bool] | None, scheduler: str | None) -> list[str]:
    """A saved snapshot has the kubelets' configuration, so --node-files is not among these."""
    values = {
        "--kube-version": version,
        "--feature-gates": gates_text(gates),
        "--scheduler-config": scheduler and os.path.abspath(scheduler),
    }
    return [word for flag, value in values.items() if value for word in (flag, value)]


def _write_line(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()
