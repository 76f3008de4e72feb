"""The life of a `watch` process: its first contact with the API server, its endpoints, its signals."""

import asyncio
import gc
from collections.abc import Callable

import msgspec
import uvloop

from kubeallot.client.rest.client import Client
from kubeallot.client.rest.failures import FORBIDDEN, ApiError, FleetError, log, persist
from kubeallot.client.rest.serving import serving, stop_signals
from kubeallot.watch.differences import SavedDifferences
from kubeallot.watch.findings import Reporter
from kubeallot.watch.metrics import WatchCollector
from kubeallot.watch.sources import WATCHED, find_kinds, server_version
from kubeallot.watch.view import ClusterView, EngineSettings
from kubeallot.watch.watcher import Watcher

_FIRST_CONTACT_SECONDS = 10


class WatchSettings(msgspec.Struct, frozen=True, kw_only=True):
    kubeconfig: str | None
    context: str | None = None
    namespace: str | None = None
    listen: tuple[str, int] = ("127.0.0.1", 0)
    engine: EngineSettings = EngineSettings()
    saved: SavedDifferences | None = None


def run_watch(settings: WatchSettings, write_line: Callable[[bytes], None]) -> None:
    """Run until a signal ends it. Raises FleetError if the cluster cannot be read at the start."""
    # Nearly all that is allocated is freed by counting references, and young collections only cost time.
    gc.set_threshold(20_000)
    uvloop.run(_until_stopped(settings, write_line))


async def _until_stopped(settings: WatchSettings, write_line: Callable[[bytes], None]) -> None:
    running = asyncio.create_task(_serve(settings, write_line))
    for number in stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    await asyncio.wait([running])
    if not running.cancelled():
        running.result()


async def _serve(settings: WatchSettings, write_line: Callable[[bytes], None]) -> None:
    async with Client(settings.kubeconfig, settings.context) as client:
        try:
            version = await persist(lambda: server_version(client), seconds=_FIRST_CONTACT_SECONDS)
            kinds, forbidden = await persist(lambda: find_kinds(client, WATCHED))
        except msgspec.DecodeError as error:
            raise FleetError(f"{client.server} does not answer as an API server: {error}") from None
        except ApiError as error:
            hint = ". deploy/rbac.yaml has the role that is needed." * (error.status == FORBIDDEN)
            raise FleetError(f"{error}{hint}") from None
        if forbidden:
            names = ", ".join(kind.plural for kind in forbidden)
            log.warning(
                "The role does not allow listing %s, so answers that need them are less certain.", names
            )
        view, reporter = (
            ClusterView(settings.engine, version, kinds),
            Reporter(write_line, settings.namespace),
        )
        watcher = Watcher(client, view, reporter, settings.saved)
        async with serving(WatchCollector(watcher), lambda: watcher.health_problem, *settings.listen):
            await watcher.run(kinds)
