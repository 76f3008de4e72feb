"""A node of a snapshot, whose kubelet is simulated as far as the snapshot tells of it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.meta import parse_time
from kubeallot.api.pod import RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod
from kubeallot.checkpoint.states import ActuatedState, AllocatedState, State
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.kubelet.actuation import BELOW_USAGE
from kubeallot.kubelet.forking import attach_managers
from kubeallot.kubelet.pods_at_rest import perhaps_resizing
from kubeallot.kubelet.preemption import victims_in
from kubeallot.kubelet.recovery import least_usage
from kubeallot.simulation.known_state import knows_assignments, under_api_uids
from kubeallot.simulation.node import SimulatedNode
from kubeallot.simulation.restore import NodeSetup
from kubeallot.simulation.snapshot import NodeFiles

# Most resizes need none of these, and loading them slows a command's start.
if TYPE_CHECKING:
    from kubeallot.simulation.admit_result import AdmitResult
    from kubeallot.simulation.snapshot_managers import SnapshotManagers
    from kubeallot.simulation.unknowns import Gap, Gaps
    from kubeallot.simulation.zones import Zones


class RestoredNode(SimulatedNode):
    """Resizes in flight stay where they are until their pod is synced.

    Resizes pass the resource managers only if the snapshot tells what the running pods hold. A new pod
    always does, and `gaps` then says what had to be left open.
    """

    def __init__(
        self, setup: NodeSetup, files: NodeFiles, pods: Sequence[Pod], report: Document | None = None
    ) -> None:
        """`report` is the node's NodeResourceTopology."""
        states = under_api_uids(files.states, pods)
        self.files = files if states is files.states else replace(files, states=tuple(states))
        # What the snapshot fails to tell, as far as it bears on the pods that were admitted here.
        self.gaps: tuple[Gap, ...] = ()
        self._report = report
        # It has a warning once the report was needed and could not be read.
        self.report_warnings: tuple[str, ...] = ()
        self._new_uids: frozenset[str] = frozenset()
        self._attached: SnapshotManagers | None = None
        # Managers that were built only to be read. They are dropped when anything changes.
        self._detached: SnapshotManagers | None = None
        resizing = [pod for pod in perhaps_resizing(pods) if pod.status.is_resizing]
        # The clock starts after every wait began, so that a new resize is the youngest in the queue.
        waits = [each for pod in resizing if (each := pod.status.condition(RESIZE_PENDING))]
        now = max((parse_time(each.last_transition_time) for each in waits), default=0.0) + 1
        super().__init__(setup, MemoryStore(states), now, pods)
        self.judges_resizes_by_assignments = False
        if knows_assignments(files):
            # Most resizes leave assignments alone. An answer that might not says that they were left out.
            with suppress(InputError):
                self._attach(for_resizes=True)
        for uid, used in files.memory_usage.items():
            self.runtime.injected_faults(uid).memory_usage = dict(used)
        for pod in resizing:
            self._keep_failing(pod)

    def _new_managers(self) -> SnapshotManagers | None:
        return self._attached

    def _keep_failing(self, pod: Pod) -> None:
        """What made a resize fail is taken to hold still, unless measured usage says otherwise."""
        in_progress = pod.status.condition(RESIZE_IN_PROGRESS)
        if in_progress is None or not in_progress.message:
            return
        faults = self.runtime.injected_faults(pod.uid)
        if not in_progress.message.startswith(BELOW_USAGE):
            faults.update_error = in_progress.message
            return
        for name, least in least_usage(pod).items():
            if self.files.usage_is_lower_bound or name not in faults.memory_usage:
                faults.memory_usage[name] = max(least, faults.memory_usage.get(name, 0))

    def fork(self) -> Self:
        twin = super().fork()
        twin._attached = twin.managers  # type: ignore[assignment]
        return twin

    def _settle(self) -> None:
        self._detached = None
        super()._settle()

    @property
    def active_pods(self) -> dict[str, Pod]:
        """By UID, the pods that have not ended, at their allocated sizes."""
        as_allocated = self.manager.as_allocated
        return {uid: as_allocated(pod) for uid, pod in self.pods.items() if not pod.has_ended}

    @property
    def new_pods(self) -> list[Pod]:
        """The active pods that the snapshot did not have on this node, oldest first."""
        return [pod for uid, pod in self.pods.items() if uid in self._new_uids and not pod.has_ended]

    @property
    def resource_managers(self) -> SnapshotManagers:
        """It raises UnusableNode if no kubelet would run with the node's files."""
        managers = self._attached or self._detached
        if managers is None:
            from kubeallot.simulation.snapshot_managers import SnapshotManagers

            running = [pod for pod in self.pods.values() if not pod.has_ended]
            managers = self._detached = SnapshotManagers(self.setup, self.files, running)
        return managers

    def _attach(self, *, for_resizes: bool) -> None:
        # Forks may share the managers that were built for reading.
        self._detached = None
        self.managers = self._attached = self.resource_managers
        self.judges_resizes_by_assignments = for_resizes
        attach_managers(self._kubelet, self._attached, for_resizes=for_resizes)

    @property
    def unknowns(self) -> Gaps:
        from kubeallot.simulation.unknowns import Gaps

        def restored() -> list[Pod]:
            return [pod for uid, pod in self.active_pods.items() if uid not in self._new_uids]

        return Gaps(self.setup, self.files, restored)

    @property
    def config(self) -> KubeletConfig:
        """The kubelet's, or if that is unknown, as much of it as a NodeResourceTopology in use tells."""
        zones = self.resource_managers.zones
        return self.files.config or (zones.config if zones else self.setup.config)

    def zones(self) -> Zones | None:
        """Return the node's NodeResourceTopology, as the snapshot has it. A damaged one counts as absent."""
        from kubeallot.simulation.zones import Zones

        try:
            return Zones(self._report, self.files.config, self.setup.release) if self._report else None
        except InputError as error:
            self.report_warnings = (f"An object is left out: {error}",)
            return None

    def admit(self, pod: Pod) -> AdmitResult:
        """Hand the kubelet a pod that was just bound to it. A rejected pod stays, as Failed."""
        from kubeallot.simulation.unhealthy_devices import refusal_for_health

        self.judge_unseen()
        if self._attached is None:
            self._attach(for_resizes=False)
        managers = self.resource_managers
        known = {(gap.unknown, gap.resource) for gap in self.gaps}
        if gaps := [gap for gap in self.unknowns.for_pod(pod) if (gap.unknown, gap.resource) not in known]:
            self.gaps += tuple(gaps)
            active = {uid for uid, each in self.pods.items() if not each.has_ended}
            managers.guess_assignments(gaps, managers.zones or self.zones(), active)
        managers.forget_last_answer()
        if refused := refusal_for_health(
            self.setup, pod, (each for each in self.pods.values() if not each.has_ended)
        ):
            managers.refused_for_health[pod.uid] = refused
        self._new_uids |= {pod.uid}
        seen = len(self.events)
        self.create(pod)
        victims = tuple(victims_in(self.events[seen:]))
        if refusal := self.manager.rejection(pod.uid):
            status = self.pods[pod.uid].status
            refusal = Refusal(status.reason, status.message, refusal.figures)
        return managers.last_answer(refusal, victims)

    def files_now(self) -> NodeFiles:
        """Return the node's files with the checkpoints that a new snapshot would find.

        Assignments that rest on a guess are not written down, so they stay unknown.
        """
        states: dict[type[State], State] = {type(state): state for state in self.files.states}
        for kind in (AllocatedState, ActuatedState):
            if kind in states:
                states[kind] = self.records(kind)
        if self._attached and self._attached.machine and not self.gaps:
            states |= {type(state): state for state in self._attached.states()}
        return replace(self.files, states=tuple(states.values()))

    def records(self, kind: type[AllocatedState | ActuatedState]) -> State:
        manager = self.manager
        read = manager.allocation if kind is AllocatedState else manager.actuated
        return kind({uid: record for uid in self.pods if (record := read(uid)) and record.containers})
