"""Plays a drain or a rollout several ways, because a real cluster leaves some of it to chance.

The scheduler picks among tied nodes at random, and pods reach it in no fixed order. A few opposite choices
are tried. That does not prove that all others end alike, but it finds most outcomes that hang on chance.
"""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from kubeallot.simulation.apply_objects import count_uncounted_quotas
from kubeallot.simulation.controller_queue import Choices
from kubeallot.simulation.state import ClusterState

# A play that creates more pods than this is not repeated with other choices.
MOST_PODS_VARIED = 500
# On more nodes than this, it is repeated only once.
_MOST_NODES_VARIED = 1000
# The search for remedies stops before its plays create more than about this many pods.
_MOST_PODS_FOR_REMEDIES = 6000


class RunResult(Protocol):
    @property
    def state(self) -> ClusterState: ...

    @property
    def severity(self) -> int:
        """It is 0 if all went well, and higher the worse the verdict is."""


P = TypeVar("P", bound=RunResult)


class DryRun:
    def __init__(self, state: ClusterState) -> None:
        """Every play starts from a fork of `start`, in which the pods that were terminating are gone."""
        self.start = start = state.fork()
        pods = start.objects.pods.flattened().values()
        self.terminating = [
            pod
            for pod in pods
            if pod.metadata.deletion_timestamp and not is_unreachable(start, pod.spec.node_name)
        ]
        count_uncounted_quotas(start.objects)
        for pod in self.terminating:
            start.delete(pod)
        # Forks share what is built now, and would otherwise each catch up by themselves.
        start.objects.scheduler.prepare()
        self._pods_left = _MOST_PODS_FOR_REMEDIES
        self._last_cost = 0

    def plays(self, play: Callable[[ClusterState], P]) -> Iterator[P]:
        """Yield the outcome of the plain choices, and then of each other one that could make a difference."""
        first = self._play(play, Choices())
        yield first
        met = first.state.controllers
        others = [
            Choices(last_of_ties, by_size)
            for by_size in ((0, -1, 1) if met.met_order else (0,))
            for last_of_ties in ((False, True) if met.met_tie else (False,))
            if by_size or last_of_ties
        ]
        if self.pods_created(first) <= MOST_PODS_VARIED:
            # The last is the likeliest to fail, since small pods that come first take the large ones' places.
            for choices in others[-1:] if len(self.start.objects.nodes) > _MOST_NODES_VARIED else others:
                yield self._play(play, choices)

    def _play(self, play: Callable[[ClusterState], P], choices: Choices) -> P:
        state = self.start.fork()
        state.controllers.choices = choices
        return play(state)

    def pods_created(self, outcome: RunResult) -> int:
        return len(outcome.state.controllers.placements) - len(self.start.controllers.placements)

    def worst(self, play: Callable[[ClusterState], P]) -> tuple[P, P | None]:
        """Return the worst outcome, and the best one if its verdict is another."""
        outcomes = list(self.plays(play))
        worst, best = (pick(outcomes, key=lambda each: each.severity) for pick in (max, min))
        return worst, best if best.severity != worst.severity else None

    def confirms(self, play: Callable[[ClusterState], P], is_good: Callable[[P], bool]) -> P | None:
        """Try a remedy. Return its worst outcome if all are good and the search is not spent."""
        outcomes = []
        for outcome in () if self.is_spent else self.plays(play):
            self._last_cost = self.pods_created(outcome) + 1
            self._pods_left -= self._last_cost
            if not is_good(outcome):
                return None
            outcomes.append(outcome)
        return max(outcomes, key=lambda each: each.severity, default=None)

    @property
    def is_spent(self) -> bool:
        return self._pods_left <= self._last_cost


def is_unreachable(state: ClusterState, name: str) -> bool:
    """Say whether the node's kubelet has stopped reporting. It then never confirms that a pod has ended."""
    node = state.objects.nodes.get(name)
    return bool(node) and any(
        (each.type, each.status) == ("Ready", "Unknown") for each in node.status.conditions
    )


def chance_warning(worst: RunResult, best: RunResult, verdict: str, order: str) -> str:
    """`verdict` is that of the best outcome, and `order` names what comes in no fixed order."""
    one, other = worst.state.controllers.choices, best.state.controllers.choices
    causes = [order] * (one.by_size != other.by_size)
    causes += ["a tie between nodes or pods"] * (one.last_of_ties != other.last_of_ties)
    return (
        f"The outcome depends on {' and on '.join(causes)}, which Kubernetes leaves to chance. "
        f"The worse case is shown, and the verdict can also be {verdict}."
    )
