"""An allocation manager with no pod sync behind it, and a record of all that it tells the outside."""

from kubeallot.api.codec import from_plain
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.release import Release
from kubeallot.checkpoint.store import MemoryStore, StoreError
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.manager import AllocationManager
from tests.builders import node, spelled


class FlakyStore(MemoryStore):
    failing = False

    def save(self, state):
        if self.failing:
            raise StoreError("disk full")
        super().save(state)


class Rig:
    def __init__(self, *pods, on=None, version="1.35", gates=None, config=None, store=None, **options):
        self.now = 1000.0
        self.events, self.syncs, self.faults = [], [], []
        self.store = store or FlakyStore()
        hooks = Hooks(
            now=lambda: self.now,
            record_event=self.events.append,
            request_sync=self.syncs.append,
            report_fault=self.faults.append,
        )
        config = from_plain(config or {}, KubeletConfig)
        release = Release.of(version, gates)
        self.manager = AllocationManager(
            on or node(), config, release, store=self.store, hooks=hooks, **options
        )
        assert self.manager.add_pods(pods) == {}
        self.syncs.clear()

    def held(self, uid, name="app"):
        resources = self.manager.allocation(uid).containers[name]
        return spelled(resources.requests), spelled(resources.limits)

    def conditions(self, uid):
        """Each as its reason, or InProgress where it has none."""
        return [each.reason or "InProgress" for each in self.manager.conditions(uid)]

    def message(self, uid):
        return self.manager.conditions(uid)[0].message

    def take_events(self):
        taken = [f"{event.type} {event.reason} {event.message}" for event in self.events]
        self.events.clear()
        return taken

    def counts(self, metric):
        values = self.manager.metrics.values(metric)
        return {",".join(value for _, value in labels): count for labels, count in values.items()}
