"""What would let a workload roll out. Each remedy is played with the whole manifest before it is offered."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from kubeallot.answers.results import Remedy
from kubeallot.answers.words import counted
from kubeallot.api.pod import CPU, Pod
from kubeallot.api.requests import GUARANTEED, qos_class
from kubeallot.api.workload import DAEMON_SET, DEPLOYMENT, STATEFUL_SET, RollingUpdate, Strategy, Workload
from kubeallot.controllers import deployment
from kubeallot.questions.fit.sizes import differences, smaller_sizes
from kubeallot.questions.rehearsal.explain import Explanation
from kubeallot.questions.rehearsal.remedies import Change, larger_quota, more_nodes
from kubeallot.questions.rehearsal.runs import DryRun
from kubeallot.questions.rollout.manifest import Manifest
from kubeallot.questions.rollout.play import PlayedRollout, Progress, play
from kubeallot.remedies.size_search import Scale, largest_size
from kubeallot.simulation.node_changes import add_node_like

_MOST_PODS_WITHOUT_GUESS = 100
# Pairs of maxSurge and maxUnavailable, from the one that keeps most pods available.
_LIMITS: tuple[tuple[int, int | str], ...] = ((1, 0), (0, 1), (0, "25%"), (0, "50%"))


class RolloutRemedies:
    def __init__(
        self, rehearsal: DryRun, manifest: Manifest, played: PlayedRollout, progress: Progress
    ) -> None:
        self._rehearsal = rehearsal
        self._manifest = manifest
        self._played = played
        self._progress = progress
        self._key = progress.applied.workload.key
        self._written = next((each for each in manifest.workloads if each.key == self._key), None)

    def find(self, why: Explanation) -> Iterator[Remedy]:
        progress, state, written = self._progress, self._played.state, self._written
        setback = state.controllers.setbacks.get(self._key)
        is_pending = any(not pod.spec.node_name for pod in progress.unavailable)
        if progress.applied.refusal or not (setback or is_pending):
            return
        missing = max(1, progress.wanted - len(progress.updated))
        if written and progress.outdated:
            yield from self._strategy(written)
        # This takes few plays, so it is looked for before the search is spent, although it is offered later.
        fewer = list(self._fewer_replicas(written)) if written else []
        if setback:
            yield from larger_quota(state, setback, missing, self._after)
        if self._key[0] != DAEMON_SET and (is_pending or (setback and setback.rejection)):
            hosts = [pod.spec.node_name for pod in (*progress.updated, *progress.outdated)]
            yield from more_nodes([why.node, *hosts[:1]], missing, self._after, self._nodes_needed)
        yield from fewer
        if written:
            yield from self._smaller_pods(written)

    def _nodes_needed(self, model: str) -> int:
        """Guess from what one more node achieves. A large workload can be played too few times to search."""
        reached = len(self._progress.updated)
        missing = self._progress.wanted - reached
        if missing <= _MOST_PODS_WITHOUT_GUESS:
            return 1
        played = play(self._rehearsal.start.fork(), self._manifest, lambda state: add_node_like(state, model))
        gained = len(played.workloads[self._key].updated) - reached
        return math.ceil(missing / gained) if gained > 0 else 1

    def _after(self, change: Change | None, edited: Workload | None = None) -> str | None:
        """A remedy has to let this workload complete, and may not stall another."""
        workloads = [
            edited if edited and each.key == self._key else each for each in self._manifest.workloads
        ]
        manifest, others = replace(self._manifest, workloads=workloads), self._played.stalled - {self._key}
        played = self._rehearsal.confirms(
            lambda state: play(state, manifest, change), lambda each: each.stalled <= others
        )
        if played is None:
            return None
        text = f"It then completes, but {counted(len(played.stalled), 'other workload')} still cannot."
        text = text if played.stalled else "The rollout then completes."
        victims = played.state.controllers.victims.get(self._key, ())
        return f"{text} It preempts {counted(len(victims), 'pod')}." if victims else text

    def _strategy(self, written: Workload) -> Iterator[Remedy]:
        if written.kind not in (DEPLOYMENT, DAEMON_SET):
            return
        field = "strategy" if written.kind == DEPLOYMENT else "update_strategy"
        for surge, unavailable in _LIMITS:
            strategy = Strategy("RollingUpdate", RollingUpdate(surge, unavailable))
            if said := self._after(
                None, replace(written, settings=replace(written.settings, **{field: strategy}))
            ):
                cost = " Some replicas are unavailable while it runs." if unavailable else ""
                yield Remedy(
                    kind="strategy",
                    text=f"Set maxSurge: {surge} and maxUnavailable: {unavailable}. {said}{cost}",
                )
                return
        recreated = replace(
            written, settings=replace(written.settings, strategy=Strategy(deployment.RECREATE))
        )
        if written.kind == DEPLOYMENT and (said := self._after(None, recreated)):
            yield Remedy(
                kind="strategy", text=f"Use the Recreate strategy. {said} No pod serves for a while."
            )

    def _fewer_replicas(self, written: Workload) -> Iterator[Remedy]:
        """Fewer replicas than run today are not offered, since that takes something away."""
        before = self._rehearsal.start.objects.store.workloads.get(self._key)
        least = max(1, before.desired if before else 1)
        most = min(self._progress.wanted, len(self._progress.updated) + len(self._progress.outdated) + 1)
        if written.kind not in (DEPLOYMENT, STATEFUL_SET) or most <= least:
            return
        said: dict[int, str | None] = {}

        def passes(replicas: int) -> bool:
            said[replicas] = self._after(None, replace(written, replicas=replicas))
            return said[replicas] is not None

        # As a rule the pods that got in are the most that can, which saves the search.
        found = (
            most - 1
            if passes(most - 1)
            else largest_size(most - 1, [Scale(most - 1, lambda _, step: step, least)], passes)
        )
        if found and said.get(found):
            yield Remedy(kind="replicas", text=f"Ask for {counted(found, 'replica')}. {said[found]}")

    def _smaller_pods(self, written: Workload) -> Iterator[Remedy]:
        template, said = written.template, {}

        def gets_in(pod: Pod) -> bool:
            text = differences(template, pod)
            said[text] = self._after(None, replace(written, template=pod, template_json=b""))
            return said[text] is not None

        limits = [each.resources.limits.get(CPU) for each in template.spec.containers]
        defaulted = self._rehearsal.start.rules("").defaulted(template)
        may_be_pinned = qos_class(defaulted) == GUARANTEED and any(
            each and each.milli % 1000 == 0 for each in limits
        )
        for pod in smaller_sizes(template, gets_in, 1000 if may_be_pinned else None):
            if outcome := said.get(text := differences(template, pod)):
                yield Remedy(
                    kind="size", text=f"If the application can do with less, ask for {text}. {outcome}"
                )
