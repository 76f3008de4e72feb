"""The tasks of a running `watch`: the watches, the checks, and the scans for findings."""

import asyncio
import gc
import time
from collections.abc import Iterable

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.api.kinds import Kind
from kubeallot.client.rest.client import Client
from kubeallot.client.rest.failures import ApiError, log, warn
from kubeallot.client.rest.watch import Watch
from kubeallot.watch.checker import Check, Checker
from kubeallot.watch.differences import SavedDifferences
from kubeallot.watch.findings import Reporter
from kubeallot.watch.outcomes import CheckKind, Difference
from kubeallot.watch.sources import SELECTORS, WATCHED, KubeletConfigs, find_kinds, server_version
from kubeallot.watch.view import ClusterView, KindHandler

_TICK_SECONDS = 0.1
# Concluding checks gives way to the watches after this long. It is longer than one batch of events takes, so
# a flood of events is read more slowly instead of piling up checks.
_LONGEST_TURN_SECONDS = 0.5
_DISCOVERY_SECONDS = 60
# Scans take at most about this share of a CPU, so a large cluster is scanned less often.
_SCAN_SHARE = 0.03
_SHORTEST_SCAN_PAUSE, _LONGEST_SCAN_PAUSE = 1.0, 120.0
# Findings also depend on the time, so a cluster in which nothing changes is scanned this often.
_IDLE_SCAN_SECONDS = 30
_MOST_LOGGED_DIFFERENCES = 100
# A check leaves reference cycles that keep old versions of the state alive. They have survived for too long
# for Python to collect them soon by itself.
_CHECKS_BETWEEN_COLLECTIONS = 1000


class Watcher:
    def __init__(
        self,
        client: Client,
        view: ClusterView,
        reporter: Reporter,
        saved: SavedDifferences | None = None,
    ) -> None:
        self.client = client
        self.view = view
        self.checker = view.observer = Checker(view, time.monotonic, self._on_difference)
        self.reporter = reporter
        self._saved = saved
        self._differences = 0
        self._watches: dict[str, tuple[Kind, Watch, asyncio.Task[None]]] = {}

    @property
    def health_problem(self) -> str:
        """Why the view may be behind the API server. It is empty when it is not."""
        if not self._watches:
            return "starting"
        return next(
            (f"not watching {each.path}" for _, each, _ in self._watches.values() if not each.is_open), ""
        )

    async def run(self, kinds: Iterable[Kind]) -> None:
        """Run until cancelled. `kinds` are those that can be listed now."""
        try:
            async with asyncio.TaskGroup() as tasks:
                self._start_watches(kinds, tasks)
                tasks.create_task(self._follow_discovery(tasks))
                tasks.create_task(KubeletConfigs(self.client, self.view).run())
                tasks.create_task(self._conclude_checks())
                tasks.create_task(self._scan())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    def _start_watches(self, kinds: Iterable[Kind], tasks: asyncio.TaskGroup) -> None:
        for kind in kinds:
            watch = Watch(
                self.client, kind.path(), SELECTORS.get(kind.name, {}), KindHandler(self.view, kind)
            )
            self._watches[kind.name] = kind, watch, tasks.create_task(watch.run())

    async def _follow_discovery(self, tasks: asyncio.TaskGroup) -> None:
        """Follow an upgrade of the control plane, and kinds that are installed, removed or allowed later."""
        while True:
            await asyncio.sleep(_DISCOVERY_SECONDS)
            watches = self._watches
            doubtful = [
                kind for kind in WATCHED if kind.name not in watches or not watches[kind.name][1].is_open
            ]
            try:
                version = await server_version(self.client)
                readable, forbidden = await find_kinds(self.client, doubtful)
            except (ApiError, msgspec.DecodeError) as error:
                warn("asking which kinds are served", ApiError(0, str(error)))
                continue
            if version != self.view.server_version:
                self.view.set_server_version(version)
            # A kind that has become forbidden keeps its failing watch, since its objects are out of date.
            for kind in doubtful:
                if kind.name in watches and watches[kind.name][0] not in readable and kind not in forbidden:
                    watches.pop(kind.name)[2].cancel()
                    self.view.keep_only(kind, set())
            self._start_watches([kind for kind in readable if kind.name not in watches], tasks)

    async def _conclude_checks(self) -> None:
        collected_at = 0
        while True:
            if self.health_problem:
                self.checker.missed_changes()
            ends = time.monotonic() + _LONGEST_TURN_SECONDS
            while (has_more := self.checker.conclude_next()) and time.monotonic() < ends:
                pass
            if self.checker.outcomes.total() - collected_at >= _CHECKS_BETWEEN_COLLECTIONS:
                collected_at = self.checker.outcomes.total()
                gc.collect()
            await asyncio.sleep(0 if has_more else _TICK_SECONDS)

    async def _scan(self) -> None:
        """Nothing appears or clears while the view is stale, and the metrics keep their last values."""
        revision, scanned_at = -1, 0.0
        while True:
            is_due = revision != self.view.revision or time.monotonic() - scanned_at > _IDLE_SCAN_SECONDS
            if self.health_problem or not is_due:
                await asyncio.sleep(_TICK_SECONDS)
                continue
            if revision < 0:
                objects = self.view.state.objects
                log.info(
                    "Watching %d nodes and %d pods on %s.",
                    len(objects.nodes),
                    len(objects.pods),
                    self.client.server,
                )
            revision, scanned_at, began = self.view.revision, time.monotonic(), time.process_time()
            try:
                await self.reporter.scan(self.view.cluster(), time.time())
            except BrokenPipeError:
                raise
            except Exception as fault:
                warn("looking for findings", fault)
            pause = (time.process_time() - began) / _SCAN_SHARE
            await asyncio.sleep(min(max(pause, _SHORTEST_SCAN_PAUSE), _LONGEST_SCAN_PAUSE))

    def _on_difference(self, kind: CheckKind, check: Check, difference: Difference) -> None:
        folder = None
        try:
            folder = self._saved.save(kind, difference) if self._saved else None
        except InputError as error:
            log.warning("A difference could not be saved: %s", error)
        self._differences += 1
        # After the first ones, only every hundredth is logged. The metric counts them all.
        if folder or self._differences <= _MOST_LOGGED_DIFFERENCES or not self._differences % 100:
            log.warning(
                'The %s of pod %s differed. Predicted: "%s". Reported: "%s".%s',
                kind,
                check.pod.full_name,
                difference.predicted,
                difference.reported,
                f" Saved in {folder}." if folder else "",
            )
