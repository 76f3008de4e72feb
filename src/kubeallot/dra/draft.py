"""An allocation in the making: the devices picked so far, and what they leave for the next one."""

from collections import defaultdict
from typing import NamedTuple

from kubeallot.api.release import Behaviour, Gate
from kubeallot.dra.capacity import Share
from kubeallot.dra.objects import AttributeValue
from kubeallot.dra.offers import Offer
from kubeallot.dra.problem import CandidateDevice, Choice, Problem, Tie


class Pick(NamedTuple):
    choice: Choice
    candidate: CandidateDevice
    drew_counters: bool


class Draft:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.picks: list[Pick] = []
        self.counters_left = dict(problem.counters_left)
        # Upstream looks at every counter in the scope, so one that is overdrawn blocks all its devices.
        self._overdrawn = {key.scope for key, left in self.counters_left.items() if left < 0}
        # The claims that took each device that is not shared. Admin access allows more than one.
        self._takers: defaultdict[Offer, set[int]] = defaultdict(set)
        self.shares: defaultdict[Offer, list[Share]] = defaultdict(list)
        self.tied_values: defaultdict[Tie, list[AttributeValue | None]] = defaultdict(list)

    def allows(self, choice: Choice, candidate: CandidateDevice) -> bool:
        offer = candidate.offer
        return (
            not (candidate.trap or candidate.taint or self.is_taken(choice, candidate))
            and self.has_room(choice, offer)
            and self.has_counters(offer)
            and self.keeps_ties(choice, offer)
        )

    def is_taken(self, choice: Choice, candidate: CandidateDevice) -> bool:
        """Admin access reuses any device, except one that its own claim took."""
        takers = self._takers.get(candidate.offer, ())
        return choice.claim in takers if choice.ask.admin_access else candidate.is_held or bool(takers)

    def is_untouched(self, offer: Offer) -> bool:
        return not self._takers.get(offer) and not self.shares.get(offer)

    def has_room(self, choice: Choice, offer: Offer) -> bool:
        """Only this draft's shares are new: the candidate had room beside the other claims'."""
        drafted = self.shares.get(offer)
        return not drafted or self.problem.has_room(choice.ask, offer, drafted)

    def has_counters(self, offer: Offer) -> bool:
        if not offer.counters:
            return True
        if not self.problem.release.enabled(Gate.DRA_PARTITIONABLE_DEVICES):
            return False
        return not self.would_draw(offer) or all(
            amount <= self.counters_left.get(key, amount) and key.scope not in self._overdrawn
            for key, amount in offer.counters.items()
        )

    def would_draw(self, offer: Offer) -> bool:
        problem = self.problem
        if offer.is_shared and problem.release.has(Behaviour.DRA_SHARED_DEVICE_DRAWS_COUNTERS_ONCE):
            sees_all = problem.release.has(Behaviour.DRA_SEES_SHARES_WITHOUT_CAPACITY)
            held = problem.holdings.holders(offer.id)
            return not self.shares.get(offer) and not any(sees_all or each.consumed for each in held)
        return bool(offer.counters)

    def keeps_ties(self, choice: Choice, offer: Offer) -> bool:
        for tie in choice.ties:
            value, earlier = tie.values[offer], self.tied_values[tie]
            if value is None or (earlier and (value in earlier) != bool(tie.constraint.match_attribute)):
                return False
        return True

    def draw_counters(self, offer: Offer, times: int = 1) -> None:
        for key, amount in offer.counters.items():
            if key in self.counters_left:
                self.counters_left[key] -= amount * times

    def mark(self, choice: Choice, offer: Offer) -> None:
        """The part of taking a device that later picks must respect, but for counters and capacity."""
        for tie in choice.ties:
            self.tied_values[tie].append(tie.values[offer])
        if not offer.is_shared:
            self._takers[offer].add(choice.claim)

    def take(self, choice: Choice, candidate: CandidateDevice) -> None:
        offer = candidate.offer
        draws = self.would_draw(offer)
        if draws:
            self.draw_counters(offer)
        self.mark(choice, offer)
        if offer.is_shared:
            self.shares[offer].append(candidate.share)
        self.picks.append(Pick(choice, candidate, draws))

    def put_back(self) -> Pick:
        """Undo the last `take`."""
        pick = self.picks.pop()
        offer = pick.candidate.offer
        if pick.drew_counters:
            self.draw_counters(offer, -1)
        for tie in pick.choice.ties:
            self.tied_values[tie].remove(tie.values[offer])
        if offer.is_shared:
            self.shares[offer].pop()
        else:
            self._takers[offer].discard(pick.choice.claim)
        return pick
