"""The figures at the head of a plan."""

from collections import Counter
from collections.abc import Sequence

from kubeallot.answers.words import quantity
from kubeallot.api.pod import RESIZABLE
from kubeallot.questions.plan.autoscaler import EVICTS_WHEN
from kubeallot.questions.plan.ordering import SHRINK
from kubeallot.questions.plan.results import PlannedResize, Summary
from kubeallot.questions.plan.search import OrderSearch
from kubeallot.simulation.resizes import Verdict


class Tally:
    """Adds up requests group by group, since a group's simulated nodes are dropped once it is planned."""

    def __init__(self) -> None:
        self._freed: Counter[str] = Counter()
        self._added: Counter[str] = Counter()
        self._waiting: Counter[str] = Counter()

    def add(self, search: OrderSearch) -> None:
        # A pod counts once, by its whole resize or else by the half that is sent.
        for step in {
            step.move: step if step.part == SHRINK else step.move.whole for step in search.final.steps
        }.values():
            for pool, amount in step.takes.items():
                if amount and not pool.is_quota:
                    (self._added if amount > 0 else self._freed)[pool.resource] += abs(amount)
        for step, outcome in search.unsent.items():
            if outcome.verdict is Verdict.DEFERRED:
                for pool, amount in step.takes.items():
                    if amount > 0 and not pool.is_quota:
                        self._waiting[pool.resource] += amount

    def summary(self, results: Sequence[PlannedResize]) -> Summary:
        counts = Counter(each.verdict for each in results)
        restarts = [len(each.restarts) for each in results if each.restarts and not each.held_back]
        return Summary(
            pods=len(results),
            verdicts={verdict: counts[verdict] for verdict in Verdict if counts[verdict]},
            split_pods=sum(len(each.steps) > 1 for each in results),
            restarted_pods=len(restarts),
            restarted_containers=sum(restarts),
            vpa_evictions=sum(bool(each.vpa_eviction) for each in results),
            evictions_if_in_place_or_recreate=sum(counts[verdict] for verdict in EVICTS_WHEN),
            freed=_quantities(self._freed),
            added=_quantities(self._added),
            waiting=_quantities(self._waiting),
            held_back=sum(bool(each.held_back) for each in results),
        )


def _quantities(totals: Counter[str]) -> dict[str, str]:
    return {resource: str(quantity(resource, totals[resource])) for resource in RESIZABLE}
