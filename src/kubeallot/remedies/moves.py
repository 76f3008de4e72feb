"""Frees capacity on a node by evicting neighbours, where that is safe and each has somewhere else to run."""

from collections.abc import Callable, Iterator, Sequence

import msgspec

from kubeallot.answers.actions import await_replacement_actions, cordon_action, evict_action
from kubeallot.answers.results import Action
from kubeallot.answers.words import listing
from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.pod import Pod
from kubeallot.remedies.cover import smallest_first
from kubeallot.remedies.neighbour_search import Estimate, Freeing, find_neighbours
from kubeallot.remedies.pending_pods import invites_preemption, offer_node, pending_pods
from kubeallot.remedies.protection import costs_of_moving, protection, reluctance
from kubeallot.simulation.budgets import budget_assumptions
from kubeallot.simulation.replacement import Move, move_pod, why_not_replaced
from kubeallot.simulation.state import ClusterState

# Each round rules out a pod that cannot move. After the first few, all pods are tried one by one instead.
_ROUNDS_BEFORE_SCREENING = 2
_MOST_ROUNDS = 12
# Lower priorities are tried before higher ones are let in, in at most this many steps.
_MOST_PRIORITY_STEPS = 3
_UNUSABLE = "UnusableInput"
_CONTESTED = "ContestedNode"
_PREEMPTED = "PreemptedMeanwhile"


class MovePlan(msgspec.Struct, frozen=True):
    """Evictions that were played in this order, with the node cordoned meanwhile if `cordons`."""

    node: str
    moves: tuple[Move, ...]
    cordons: bool
    # Whole sentences on what is lost or was assumed.
    caveats: tuple[str, ...]

    @property
    def destinations(self) -> str:
        return listing((f"{each.pod.full_name} to {each.node}" for each in self.moves), most=len(self.moves))

    def actions(self, *, must_wait: bool = False) -> Iterator[Action]:
        """With `must_wait` another action follows, which must find the pods gone.

        A replacement has to be Ready before the next eviction, or a budget might refuse that, and it has to
        have its node before the uncordon, or it might come back.
        """
        if self.cordons:
            yield cordon_action(self.node)
        for position, move in enumerate(self.moves, 1):
            yield evict_action(move.pod, move.node)
            if must_wait or self.cordons or position < len(self.moves):
                yield from await_replacement_actions(move.pod)
        if self.cordons:
            yield cordon_action(self.node, unschedulable=False)


class MoveSearch:
    """`gets_in` says whether the request goes through on a fork from which pods have gone."""

    def __init__(
        self,
        state: ClusterState,
        node: str,
        neighbours: Sequence[Pod],
        estimate: Estimate,
        gets_in: Callable[[ClusterState], bool],
    ) -> None:
        self._state = state
        self._node = node
        self._estimate = estimate
        self._gets_in = gets_in
        # By the UIDs of the pods that leave, whether the request then goes through.
        self._tried: dict[tuple[str, ...], bool] = {}
        manager = state.node(node).manager
        by_name = sorted(neighbours, key=lambda pod: pod.full_name)
        self._pods = {pod.uid: pod for pod in by_name}
        by_size = smallest_first(
            {uid: manager.requested_by(uid) for uid in self._pods}, estimate.missing_after(())
        )
        self._offers = {
            uid: by_size[uid] for uid in sorted(by_size, key=lambda uid: reluctance(self._pods[uid]))
        }
        # By UID, a clause that says why the pod cannot move.
        self._obstacles = {uid: why for uid, pod in self._pods.items() if (why := protection(pod))}
        if state.cluster.snapshot.lacks_nodes:
            partial = "only a part of the cluster was read, so its replacement cannot be checked"
            self._obstacles = dict.fromkeys(self._pods, partial) | self._obstacles
        elif len(state.objects.nodes) == 1:
            self._obstacles = dict.fromkeys(self._pods, "the input has no other node") | self._obstacles

    def find(self) -> MovePlan | None:
        for attempt in range(_MOST_ROUNDS):
            if attempt == _ROUNDS_BEFORE_SCREENING:
                self._screen()
            known = len(self._obstacles)
            if not (leaving := self._proposal()):
                return None
            if plan := self._played(leaving):
                return plan
            if len(self._obstacles) == known:
                self._obstacles[leaving[-1].uid] = "another pod would take what it frees"
        return None

    def what_would_have_helped(self) -> str:
        """Return a sentence on the pods whose leaving would do and what keeps them, or nothing."""
        free_first = sorted(self._offers, key=lambda uid: uid in self._obstacles)
        found = find_neighbours(
            {uid: self._offers[uid] for uid in free_first}, self._estimate, self._is_enough
        )
        pods = [self._pods[uid] for uid, _ in found or ()]
        kept = [pod for pod in pods if pod.uid in self._obstacles]
        if not pods:
            return ""
        opening = f"Moving {listing(pod.full_name for pod in pods)} off {self._node} would have helped"
        if not kept:
            return f"{opening}, but the search found no safe way within its {_MOST_ROUNDS} rounds."
        if len(pods) == 1:
            return f"{opening}, but {self._obstacles[pods[0].uid]}."
        reasons = "; ".join(f"{pod.full_name} stays because {self._obstacles[pod.uid]}" for pod in kept[:3])
        return f"{opening}, but {reasons}."

    def _proposal(self) -> list[Pod]:
        free = [uid for uid in self._offers if uid not in self._obstacles]
        priorities = sorted({self._pods[uid].spec.priority or 0 for uid in free})
        for highest in dict.fromkeys((*priorities[: _MOST_PRIORITY_STEPS - 1], *priorities[-1:])):
            offers = {
                uid: self._offers[uid] for uid in free if (self._pods[uid].spec.priority or 0) <= highest
            }
            if found := find_neighbours(offers, self._estimate, self._is_enough):
                return [self._pods[uid] for uid, _ in found]
        return []

    def _is_enough(self, freeings: list[Freeing]) -> bool:
        uids = [uid for uid, _ in freeings]
        # The order of leaving matters only if waiting resizes compete for what each pod frees.
        key = tuple(uids if self._estimate.rivals else sorted(uids))
        if key not in self._tried:
            state = self._state.fork()
            for uid in uids:
                state.delete(self._pods[uid])
            self._tried[key] = self._gets_in(state)
        return self._tried[key]

    def _screen(self) -> None:
        cordoned = self._state.fork()
        cordoned.cordon(self._node)
        for uid, pod in self._pods.items():
            if uid not in self._obstacles and (obstacle := _obstacle(cordoned, _moved(cordoned.fork(), pod))):
                self._obstacles[uid] = obstacle

    def _played(self, leaving: list[Pod]) -> MovePlan | None:
        """Play the evictions without a cordon, and again with one if a replacement might come back."""
        is_open = not self._state.objects.node(self._node).spec.unschedulable
        # A Pending pod could take what the first eviction frees before the last one is made.
        is_contested = len(leaving) > 1 and bool(self._state.objects.pods_on(""))
        for cordons in (True,) if is_open and is_contested else (False, True)[: 1 + is_open]:
            state, moves = self._state.fork(), []
            if cordons:
                state.cordon(self._node)
            for pod in leaving:
                move = _moved(state, pod)
                if move.placement and self._node in (move.node, *move.placement.decision.tied):
                    break
                if obstacle := _obstacle(self._state, move):
                    self._obstacles[pod.uid] = obstacle
                    return None
                moves.append(move)
            else:
                if cordons:
                    state.cordon(self._node, unschedulable=False)
                if not self._gets_in(state):
                    return None
                if invites_preemption(self._state, state, self._node):
                    self._obstacles[leaving[-1].uid] = "a Pending pod would then preempt other pods"
                    return None
                return MovePlan(self._node, tuple(moves), cordons, tuple(self._caveats(moves)))
        self._obstacles[leaving[len(moves)].uid] = "its replacement would come back, even to a cordoned node"
        return None

    def _caveats(self, moves: Sequence[Move]) -> Iterator[str]:
        for move in moves:
            yield from costs_of_moving(self._state, move.pod)
        if any(move.placement and move.placement.decision.tied for move in moves):
            yield "Several nodes tie for a replacement, so the scheduler may pick another of them."
        yield from budget_assumptions(self._state, (move.pod for move in moves))


def _moved(state: ClusterState, pod: Pod) -> Move:
    """An eviction can let a Pending pod in on the replacement's node too, and either of the two may win."""
    try:
        pending = pending_pods(state)
        node = move_pod(state.fork(), pod).node if pending else ""
        if node in ("", pod.spec.node_name):
            return move_pod(state, pod)
        victims: list[Pod] = []
        move = move_pod(state, pod, meanwhile=lambda: victims.extend(offer_node(state, node, pending)))
        if victims:
            return Move(pod, Refusal(_PREEMPTED, listing(each.full_name for each in victims)))
        return move if move.node == node else Move(pod, Refusal(_CONTESTED, node))
    except InputError as error:
        # A faulty description of another node must not end the question about this one.
        return Move(pod, Refusal(_UNUSABLE, str(error)))


def _obstacle(state: ClusterState, move: Move) -> str:
    """Return a clause that says why this move is not safe, or nothing if it is."""
    if move.refusal and move.refusal.reason == _UNUSABLE:
        return f"its replacement cannot be checked ({move.refusal.message})"
    if move.refusal and move.refusal.reason == _CONTESTED:
        return f"a Pending pod could take the place of its replacement on {move.refusal.message}"
    if move.refusal and move.refusal.reason == _PREEMPTED:
        return f"a Pending pod would then preempt {move.refusal.message}"
    if move.refusal:
        budget = move.refusal.figures.get("budget")
        return (
            f"its PodDisruptionBudget {budget} allows no eviction"
            if budget
            else f"its eviction is refused ({move.refusal.message})"
        )
    if move.creation_refusal:
        return f"the API server would refuse its replacement ({move.creation_refusal.message})"
    if move.placement is None:
        why = why_not_replaced(state.objects, move.pod).rstrip(".")
        return f"nothing would replace it ({why[:1].lower()}{why[1:]})"
    if move.victims:
        return f"its replacement would preempt {listing(each.full_name for each in move.victims)}"
    admitted = move.placement.admit_result
    if admitted is None:
        return "its replacement fits on no other node"
    if admitted.refusal or admitted.doubt:
        return f"the kubelet of {move.node} {'would' if admitted.refusal else 'might'} reject its replacement"
    return ""
