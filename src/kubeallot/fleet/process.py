"""The life of a fleet's process: its connection, its Lease, its signals."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
import uvloop

from kubeallot.client.rest.client import Client
from kubeallot.client.rest.failures import NOT_FOUND, log, persist, together
from kubeallot.client.rest.serving import serving, stop_signals
from kubeallot.fleet.fleet import Fleet
from kubeallot.fleet.fleet_file import FleetFile, Shard
from kubeallot.fleet.monitoring import FleetCollector
from kubeallot.fleet.recovery import StateDir
from kubeallot.fleet.registration import remove_fleet
from kubeallot.fleet.shard_lease import ShardLease

_FIRST_CONTACT_SECONDS = 10
_LAST_WRITES_SECONDS = 3


class FleetSettings(msgspec.Struct, frozen=True, kw_only=True):
    file: FleetFile
    kubeconfig: str | None
    context: str | None = None
    shard: Shard = Shard()
    state_dir: Path | None = None
    listen: tuple[str, int] = ("127.0.0.1", 0)
    is_own_cluster: bool = False


def run_fleet(settings: FleetSettings, on_ready: Callable[[], None]) -> None:
    """Run the fleet until a signal stops it. The nodes stay registered."""
    # Nearly all that is allocated is freed by counting references, and young collections only cost time.
    gc.set_threshold(20_000)
    uvloop.run(_until_stopped(settings, on_ready))


def clean_up(settings: FleetSettings) -> int:
    """Returns the number of nodes removed. It refuses while any shard of the fleet runs."""

    async def remove() -> int:
        async with Client(settings.kubeconfig, settings.context) as client:
            lease = ShardLease(client, settings.file.name, Shard())
            async with _holding(client, lease):
                keeping = asyncio.create_task(lease.keep())
                try:
                    await lease.exclude_other_splits()
                    return await remove_fleet(client, settings.file)
                finally:
                    keeping.cancel()

    return uvloop.run(remove())


async def _until_stopped(settings: FleetSettings, on_ready: Callable[[], None]) -> None:
    state_dir = StateDir(settings.state_dir) if settings.state_dir else None
    async with Client(settings.kubeconfig, settings.context) as client:
        lease = ShardLease(client, settings.file.name, settings.shard)
        fleet = Fleet(client, settings.file, settings.shard, lease, state_dir, settings.is_own_cluster)
        running = asyncio.create_task(_serve(fleet, lease, settings, on_ready))
        stopping = asyncio.create_task(_stop_on_signal(fleet, running))
        await asyncio.wait([running])
        stopping.cancel()
        if not running.cancelled():
            running.result()


async def _serve(
    fleet: Fleet, lease: ShardLease, settings: FleetSettings, on_ready: Callable[[], None]
) -> None:
    def announce() -> None:
        log.info(
            "Running %d nodes with %d pods on %s.", len(fleet.nodes), fleet.pod_count, fleet.client.server
        )
        on_ready()

    async def run() -> None:
        await lease.exclude_other_splits()
        if settings.is_own_cluster:
            # Pods are refused until a controller has created the default ServiceAccount.
            account = "/api/v1/namespaces/default/serviceaccounts/default"
            await persist(lambda: fleet.client.request("GET", account), also=(NOT_FOUND,))
        await fleet.run(announce)

    async with (
        serving(FleetCollector(fleet), lambda: fleet.health_problem, *settings.listen),
        _holding(fleet.client, lease),
    ):
        await together(lease.keep(), run())


@asynccontextmanager
async def _holding(client: Client, lease: ShardLease) -> AsyncIterator[None]:
    await persist(lambda: client.request("GET", "/version"), seconds=_FIRST_CONTACT_SECONDS)
    try:
        await lease.acquire()
        yield
    finally:
        await lease.release()


async def _stop_on_signal(fleet: Fleet, running: asyncio.Task[None]) -> None:
    asked = asyncio.Event()
    loop = asyncio.get_running_loop()
    for number in stop_signals():
        loop.add_signal_handler(number, asked.set)
    await asked.wait()
    await fleet.finish_writes(_LAST_WRITES_SECONDS)
    running.cancel()
