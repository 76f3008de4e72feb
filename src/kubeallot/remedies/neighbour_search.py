"""The one search for the neighbours that have to shrink or leave, for a resize and for a new pod alike.

Arithmetic proposes a set of pods, and the simulation confirms it. Where sums do not tell the whole story, as
with NUMA alignment, host ports or devices, the simulation alone narrows down the set.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, permutations
from typing import Protocol

from kubeallot.api.requests import add_to
from kubeallot.kubelet.node_info import NodeUnits
from kubeallot.kubelet.predicates import Shortage
from kubeallot.remedies.cover import fewest_covering

# A neighbour's UID, and what it gives up.
Freeing = tuple[str, NodeUnits]

# The search for a large enough cover gets a round for each rival, and these.
_SPARE_ROUNDS = 3
# The orders that are tried one by one, times the rivals that each is tried against.
_MOST_RIVALS_TRIED = 15_000
_MOST_TRIED_SINGLY = 50


class Estimate(Protocol):
    """What a pod lacks on its node, by sums alone."""

    @property
    def rivals(self) -> int:
        """How many waiting resizes compete for whatever is freed."""

    def missing_after(self, freeings: Iterable[Freeing]) -> NodeUnits: ...


class NewPodEstimate:
    """The estimate for a new pod. Waiting resizes are left to the simulation."""

    rivals = 0

    def __init__(self, shortages: Sequence[Shortage]) -> None:
        self._missing = {each.resource: each.missing for each in shortages}

    def missing_after(self, freeings: Iterable[Freeing]) -> NodeUnits:
        freed: NodeUnits = {}
        for _, amounts in freeings:
            add_to(freed, amounts)
        left = {name: amount - freed.get(name, 0) for name, amount in self._missing.items()}
        return {name: amount for name, amount in left.items() if amount > 0}


def find_neighbours(
    offers: Mapping[str, NodeUnits],
    estimate: Estimate,
    works: Callable[[list[Freeing]], bool],
    *,
    is_partial: bool = False,
) -> list[Freeing] | None:
    """Return few neighbours that are enough, in the order to act on them. `works` has confirmed them.

    `offers` has the most that each neighbour can give up, by UID, with the pod that is best to disturb first.
    With `is_partial` a neighbour gives only what is needed, as when it shrinks.
    """
    for proposal in _proposals(offers, estimate, is_partial):
        if works(proposal):
            return proposal
    everyone = list(offers.items())
    if is_partial or not everyone or not works(everyone):
        return None
    needed = _narrowed(everyone, everyone, works)
    singles = everyone[:_MOST_TRIED_SINGLY] if len(needed) > 1 else []
    return next(([each] for each in singles if works([each])), needed)


def _proposals(
    offers: Mapping[str, NodeUnits], estimate: Estimate, is_partial: bool
) -> Iterator[list[Freeing]]:
    cover = _cover(offers, estimate, is_partial)
    if estimate.rivals and not is_partial:
        # With rivals, it also matters who leaves and in what order, so shorter ways are tried one by one.
        lengths = range(1, len(cover) if cover else len(offers) + 1)
        ways = chain.from_iterable(permutations(offers.items(), length) for length in lengths)
        tried = islice(ways, _MOST_RIVALS_TRIED // estimate.rivals)
        yield from islice((list(way) for way in tried if not estimate.missing_after(way)), 1)
    if cover:
        yield cover


def _cover(offers: Mapping[str, NodeUnits], estimate: Estimate, is_partial: bool) -> list[Freeing] | None:
    """Rivals take some of what is freed, so ask for more until enough is left for this pod."""
    needed = estimate.missing_after(())
    for _ in range(estimate.rivals + _SPARE_ROUNDS):
        chosen = fewest_covering(offers, needed) if needed else None
        if chosen is None:
            return None
        freeings = (
            list(_only_what_is_needed(chosen, offers, needed))
            if is_partial
            else [(uid, offers[uid]) for uid in chosen]
        )
        if not (still := estimate.missing_after(freeings)):
            return freeings
        for name, amount in still.items():
            needed[name] = amount + sum(freed.get(name, 0) for _, freed in freeings)
    return None


def _only_what_is_needed(
    chosen: list[str], offers: Mapping[str, NodeUnits], needed: NodeUnits
) -> Iterator[Freeing]:
    left = dict(needed)
    for uid in chosen:
        taken = {name: min(offers[uid].get(name, 0), amount) for name, amount in left.items()}
        left = {name: amount - taken[name] for name, amount in left.items()}
        yield uid, taken


def _narrowed(
    leaving: list[Freeing], optional: list[Freeing], works: Callable[[list[Freeing]], bool]
) -> list[Freeing]:
    """Return the pods that still have to leave, keeping as many of the optional ones as fit.

    The later ones are kept first, since they are the worse to disturb.
    """
    staying = {uid for uid, _ in optional}
    if (fewer := [each for each in leaving if each[0] not in staying]) and works(fewer):
        return fewer
    if not (half := len(optional) // 2):
        return leaving
    return _narrowed(_narrowed(leaving, optional[half:], works), optional[:half], works)
