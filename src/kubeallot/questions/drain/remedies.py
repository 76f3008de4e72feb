"""What would let a drain go through. Each remedy is played before it is offered."""

import shlex
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from kubeallot.answers.actions import cordon_action
from kubeallot.answers.results import Action, Remedy
from kubeallot.answers.words import counted, listing
from kubeallot.api.codec import to_plain
from kubeallot.api.disruption_budget import PodDisruptionBudget
from kubeallot.api.pod import Pod
from kubeallot.api.readiness import is_ready
from kubeallot.api.workload import DEPLOYMENT, STATEFUL_SET, Workload
from kubeallot.controllers.ownership import owners_of
from kubeallot.questions.drain.play import (
    LOCAL_STORAGE,
    NO_CONTROLLER,
    DrainOptions,
    Fate,
    PlayedDrain,
    has_local_storage,
)
from kubeallot.questions.drain.results import DrainVerdict
from kubeallot.questions.rehearsal.remedies import Change, fewest, larger_quota, more_nodes, patch_action
from kubeallot.questions.rehearsal.runs import DryRun
from kubeallot.remedies.moves import MoveSearch
from kubeallot.remedies.neighbour_search import NewPodEstimate
from kubeallot.simulation.apply_workloads import apply_workload
from kubeallot.simulation.budgets import KIND, budgets_of
from kubeallot.simulation.control_loop import run_controllers
from kubeallot.simulation.placement import ask_node
from kubeallot.simulation.replacement import move_pod
from kubeallot.simulation.state import ClusterState

Play = Callable[[ClusterState, DrainOptions], PlayedDrain]

_MOST_EXTRA_REPLICAS = 4


def cause_of(state: ClusterState, fate: Fate) -> object:
    """Pods with the same cause share their remedies."""
    if fate.refusal and fate.refusal.reason in (LOCAL_STORAGE.reason, NO_CONTROLLER.reason):
        return "kubectl"
    return fate.verdict, workload_of(state, fate.pod)


def workload_of(state: ClusterState, pod: Pod) -> object:
    return owners_of(pod, state.objects.store.workloads)[-1:] or pod.full_name


class DrainRemedies:
    """The remedies for one pod that blocks the drain or is stranded by it."""

    def __init__(
        self, rehearsal: DryRun, play: Play, options: DrainOptions, played: PlayedDrain, fate: Fate
    ) -> None:
        self._rehearsal = rehearsal
        self._play = play
        self._options = options
        self._played = played
        self._fate = fate
        self._workload = workload_of(played.state, fate.pod)

    def find(self, nodes: Sequence[str], closest: str) -> Iterator[Remedy]:
        """`nodes` are those that are drained, and `closest` came closest to taking the pod."""
        fate, state = self._fate, self._played.state
        if cause_of(state, fate) == "kubectl":
            yield from self._flags(nodes)
            return
        stranded = [each for each in self._played.failures if each.verdict is DrainVerdict.STRANDED]
        missing = sum(len(each.evicted) + len(each.staying) for each in self._played.nodes)
        if nodes and closest and fate.placement:
            yield from self._moves(nodes, closest, fate.placement.pod)
        if any(each.placement or (each.setback and each.setback.rejection) for each in stranded):
            yield from more_nodes([fate.pod.spec.node_name, closest], missing, self._verify)
        if fate.setback:
            yield from larger_quota(state, fate.setback, missing, self._verify)
        budgets = budgets_of(state, fate.pod) if fate.refusal else []
        if len(budgets) > 1:
            yield from self._one_budget(budgets)
        elif budgets:
            yield from self._more_replicas()
            yield from self._looser_budget(budgets[0])

    def _verify(self, change: Change, options: DrainOptions | None = None) -> str | None:
        """A remedy has to free this pod's workload, and may not stop a workload that moved before."""
        known = {workload_of(self._played.state, each.pod) for each in self._played.failures}
        tried = {
            workload_of(self._played.state, each.pod)
            for node in self._played.nodes
            for each in node.fates
            if each.verdict is DrainVerdict.DRAINED
        }

        def play(state: ClusterState) -> PlayedDrain:
            change(state)
            return self._play(state, options or self._options)

        def is_good(played: PlayedDrain) -> bool:
            failing = {workload_of(played.state, each.pod) for each in played.failures}
            return self._workload not in failing and failing.isdisjoint(tried - known)

        played = self._rehearsal.confirms(play, is_good)
        if played is None:
            return None
        if not played.failures:
            return "The drain then goes through."
        return (
            f"That solves this pod's problem, but the verdict is still {played.verdict} because of "
            f"{counted(len(played.failures), 'other pod')}."
        )

    def _flags(self, nodes: Sequence[str]) -> Iterator[Remedy]:
        refused = [
            each.pod for each in self._played.failures if cause_of(self._played.state, each) == "kubectl"
        ]
        bare = [pod.full_name for pod in refused if pod.metadata.controller is None]
        local = [pod.full_name for pod in refused if has_local_storage(pod)]
        options = DrainOptions(
            self._options.force or bool(bare), self._options.delete_emptydir_data or bool(local)
        )
        flags = ["--force"] * options.force + ["--delete-emptydir-data"] * options.delete_emptydir_data
        losses = [f"deletes {listing(bare)} for good"] * bool(bare)
        losses += [f"loses the emptyDir data of {listing(local)}"] * bool(local)
        if said := self._verify(lambda _: None, options):
            command = shlex.join(
                ["kubectl", "drain", "--ignore-daemonsets", *flags, *(f"node/{each}" for each in nodes)]
            )
            actions = [Action(verb="drain", namespace="", pod="", command=command)] * bool(nodes)
            yield Remedy(
                kind="flags",
                text=f"Drain with {' and '.join(flags)}, which {' and '.join(losses)}. {said}",
                actions=actions,
            )

    def _moves(self, nodes: Sequence[str], node: str, stranded: Pod) -> Iterator[Remedy]:
        """Find pods that could leave the node once the drain has ended, and move them before it starts."""
        state, start = self._played.state, self._rehearsal.start
        neighbours = [
            pod
            for pod in state.objects.pods_on(node)
            if not pod.has_ended and (old := start.get(pod)) and old.uid == pod.uid
        ]
        estimate = NewPodEstimate(state.objects.scheduler.shortages(stranded, node))
        search = MoveSearch(
            state, node, neighbours, estimate, lambda fork: not ask_node(fork, stranded, node).refusal
        )
        if (plan := search.find()) is None:
            return

        def move(state: ClusterState) -> None:
            for name in (*nodes, *[node] * plan.cordons):
                state.cordon(name)
            for each in plan.moves:
                move_pod(state, each.pod)
            if plan.cordons:
                state.cordon(node, unschedulable=False)

        if said := self._verify(move):
            pods = listing(each.pod.full_name for each in plan.moves)
            text = " ".join((f"First move {pods} off {node}.", said, *plan.caveats))
            yield Remedy(
                kind="move", text=text, actions=[*map(cordon_action, nodes), *plan.actions(must_wait=True)]
            )

    def _more_replicas(self) -> Iterator[Remedy]:
        workloads = self._rehearsal.start.objects.store.workloads
        owners = owners_of(self._fate.pod, workloads)
        workload: Workload | None = workloads.get(owners[-1]) if owners else None
        if workload is None or workload.kind not in (DEPLOYMENT, STATEFUL_SET):
            return
        stored = workload

        def with_replicas(more: int) -> str | None:
            def scale(state: ClusterState) -> None:
                apply_workload(state, replace(stored, replicas=stored.desired + more), keeps_template=True)
                run_controllers(state)
                state.controllers.applied.clear()

            return self._verify(scale)

        if found := fewest(_MOST_EXTRA_REPLICAS, with_replicas):
            replicas, resource = stored.desired + found[0], f"{stored.kind.lower()}/{stored.name}"
            command = shlex.join(
                ["kubectl", "scale", resource, f"--namespace={stored.namespace}", f"--replicas={replicas}"]
            )
            action = Action(verb="scale", namespace=stored.namespace, pod="", command=command)
            yield Remedy(
                kind="replicas", text=f"Scale {resource} to {replicas} first. {found[1]}", actions=[action]
            )

    def _looser_budget(self, budget: PodDisruptionBudget) -> Iterator[Remedy]:
        healthy = budget.status.current_healthy if budget.status else 0
        edits: list[dict[str, object]] = [{"unhealthyPodEvictionPolicy": "AlwaysAllow"}] * (
            not is_ready(self._fate.pod)
        )
        edits += (
            {"maxUnavailable": 1, "minAvailable": None},
            {"minAvailable": max(0, healthy - 1), "maxUnavailable": None},
        )
        for edit in edits:
            plain = {
                "kind": KIND,
                "metadata": to_plain(budget.metadata),
                "spec": to_plain(budget.spec) | edit,
            }
            if said := self._verify(lambda state: state.put(plain)):  # noqa: B023
                field, value = next(iter(edit.items()))
                action = patch_action(
                    "poddisruptionbudget", self._fate.pod.namespace, budget.name, {"spec": edit}
                )
                text = (
                    f"If the application can bear it, set {field}: {value} in the budget {budget.name}. "
                    f"{said}"
                )
                yield Remedy(kind="budget", text=text, actions=[action])
                return

    def _one_budget(self, budgets: Sequence[PodDisruptionBudget]) -> Iterator[Remedy]:
        """The strictest budget that lets the drain through is the one to keep."""
        namespace = self._fate.pod.namespace
        for kept in sorted(budgets, key=lambda each: each.status.disruptions_allowed if each.status else 0):
            others = [each.name for each in budgets if each is not kept]

            def without_others(state: ClusterState, others: Sequence[str] = others) -> None:
                for name in others:
                    state.objects.remove_document(KIND, name, namespace)

            if said := self._verify(without_others):
                text = (
                    f"Delete {listing(others)}, so that only the budget {kept.name} selects the pod. {said}"
                )
                yield Remedy(kind="budget", text=text)
                return
