"""`kubeallot fleet`."""

import shlex
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kubeallot.api.errors import InputError
from kubeallot.api.release import Gate
from kubeallot.cli.long_running import listen_option, log_to_standard_error, require_libraries
from kubeallot.cli.options import checked, kubectl_options, release_options
from kubeallot.cli.output import warn
from kubeallot.fleet.fleet_file import Shard, read_fleet_file
from kubeallot.report.text import printable

if TYPE_CHECKING:
    from kubeallot.fleet.process import FleetSettings


@click.command()
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@kubectl_options
@click.option("--start-cluster", is_flag=True, help="Start a private control plane, and stop it on exit.")
@click.option("--cleanup", is_flag=True, help="Remove the fleet's nodes from the cluster, and exit.")
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Keep each node's checkpoints in DIR/NODE.",
)
@click.option(
    "--shard",
    metavar="I/N",
    callback=checked(Shard.parse),
    help="Divide the nodes into N shards, and run shard I, counting from 0.",
)
@listen_option
@release_options
def command(
    file: str,
    context: str | None,
    kubeconfig: str | None,
    start_cluster: bool,
    cleanup: bool,
    state_dir: Path | None,
    shard: Shard | None,
    listen: tuple[str, int],
    version: str | None,
    gates: dict[str, bool] | None,
) -> int:
    """Run simulated nodes on an API server, until interrupted.

    FILE describes the nodes. They admit and resize pods and assign CPUs as kubelets do, but run no
    containers. This creates Node objects in the current cluster, unless --start-cluster starts a private one.

    \b
    Example:
      kubeallot fleet examples/fleet.yaml --start-cluster
    """
    if start_cluster and (kubeconfig or context or cleanup):
        raise click.UsageError("--start-cluster excludes --kubeconfig, --context and --cleanup.")
    if cleanup and shard:
        raise click.UsageError("--cleanup removes every shard's nodes, so it excludes --shard.")
    require_libraries("fleet")
    fleet = read_fleet_file(file, version or "", gates)
    warn(
        *dict.fromkeys(
            line for each in fleet.groups for line in (*each.release.warnings, *each.release.assumptions)
        )
    )

    from kubeallot.fleet.process import FleetSettings

    settings = FleetSettings(
        file=fleet,
        kubeconfig=kubeconfig,
        context=context,
        shard=shard or Shard(),
        state_dir=state_dir,
        listen=listen,
        is_own_cluster=start_cluster,
    )
    log_to_standard_error()
    return _clean_up(settings) if cleanup else _run(settings)


def _clean_up(settings: "FleetSettings") -> int:
    from kubeallot.client.rest.failures import FleetError
    from kubeallot.fleet.process import clean_up

    try:
        click.echo(f"Removed {clean_up(settings)} nodes of the fleet {settings.file.name}.")
    except FleetError as error:
        raise InputError(str(error)) from None
    return 0


def _run(settings: "FleetSettings") -> int:
    """A failure to start is bad input or usage; a later one is not."""
    from msgspec.structs import replace

    from kubeallot.client.rest.failures import FleetError
    from kubeallot.fleet.control_plane import ControlPlane, ControlPlaneError
    from kubeallot.fleet.process import run_fleet

    has_started = False

    def on_ready() -> None:
        nonlocal has_started
        has_started = True
        if settings.is_own_cluster:
            click.echo(f"export KUBECONFIG={shlex.quote(settings.kubeconfig or '')}")

    try:
        with ExitStack() as stack:
            if settings.is_own_cluster:
                # So that the programs and their credentials are removed even while they start.
                stack.enter_context(_interrupted_by_stop_signals())
                # Programs older than the nodes have this gate off, and would leave such pods Pending.
                extended = Gate.DRA_EXTENDED_RESOURCE
                gates = [extended] * any(each.release.enabled(extended) for each in settings.file.groups)
                plane = stack.enter_context(
                    ControlPlane(scheduler=True, controller_manager=True, gates=gates)
                )
                settings = replace(settings, kubeconfig=str(plane.kubeconfig()))
            run_fleet(settings, on_ready)
    except (FleetError, ControlPlaneError) as error:
        if not has_started:
            raise InputError(str(error)) from None
        click.echo(f"error: {printable(str(error))}", err=True)
        return 1
    return 0


@contextmanager
def _interrupted_by_stop_signals() -> Iterator[None]:
    from kubeallot.client.rest.serving import stop_signals

    earlier = {number: signal.signal(number, signal.default_int_handler) for number in stop_signals()}
    try:
        yield
    finally:
        for number, restored in earlier.items():
            signal.signal(number, restored)
