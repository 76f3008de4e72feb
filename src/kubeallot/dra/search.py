"""The depth-first search, in the scheduler's order: claims, requests, choices, then devices as listed.

`Search` finds the solution that comes first in that order, and skips what cannot hold one. `LeakySearch`
follows the scheduler step by step, since there a dead end can leave traces that change the result.
"""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from kubeallot.api.release import Behaviour
from kubeallot.dra.counting import demand_of, may_complete
from kubeallot.dra.draft import Draft, Pick
from kubeallot.dra.objects import MOST_DEVICES_PER_CLAIM
from kubeallot.dra.offers import Offer
from kubeallot.dra.problem import Aborted, CandidateDevice, Choice, Failure, FailureCause, Problem

# What it costs to count one candidate, as against trying one.
_STEPS_TO_COUNT = 10


class Position(NamedTuple):
    request: int
    # None until one of the request's choices is being tried.
    choice: Choice | None = None
    # How many devices the request has so far, and the first candidate for the next.
    picked: int = 0
    start: int = 0


class Search:
    def __init__(self, problem: Problem, requests: list[list[Choice]], budget: int) -> None:
        self._problem = problem
        self._requests = requests
        self._choices = [choice for request in requests for choice in request]
        self._budget = self._steps_left = budget
        self._draft = Draft(problem)
        # Most searches never turn back, and need not pay for pruning.
        self._prunes = False

    def is_hopeless(self) -> bool:
        return not may_complete(self._draft, None, self._requests)

    @cached_property
    def has_traps(self) -> bool:
        """Whether some branch may end in an error. Skipping that branch would hide it."""
        return any(
            (choice.takes_all and choice.ties) or any(each.trap for each in choice.candidates)
            for choice in self._choices
        )

    def run(self) -> list[Pick] | None:
        """None if there is no solution. Raises Aborted."""
        branches: list[Iterator[Position]] = [iter([Position(0)])]
        while branches:
            position = next(branches[-1], None)
            if position is None:
                branches.pop()
                self._prunes = self._may_prune()
            elif position.request == len(self._requests):
                return self._draft.picks
            elif position.choice is None:
                branches.append(self._try_choices(position))
            else:
                branches.append(self._try_devices(position, position.choice))
        return None

    def _may_prune(self) -> bool:
        return not self.has_traps

    def _try_choices(self, at: Position) -> Iterator[Position]:
        return (Position(at.request, choice) for choice in self._requests[at.request] if choice.count > 0)

    def _try_devices(self, at: Position, choice: Choice) -> Iterator[Position]:
        """Take each possible device in turn. It stays taken while the position after it is explored."""
        size = sum(pick.choice.claim == choice.claim for pick in self._draft.picks)
        if size + choice.count - at.picked > MOST_DEVICES_PER_CLAIM:
            return
        indices = [at.picked] if choice.takes_all else range(at.start, len(choice.candidates))
        counted = False
        failed: set[Hashable] = set()
        for index in indices:
            if self._prunes and not counted:
                counted = True
                if not self._may_complete(at, choice):
                    return
            candidate = choice.candidates[index]
            self._spend(1)
            if failed and self._likeness(candidate.offer) in failed:
                continue
            if self._take(choice, candidate, at.picked):
                yield from self._after(at, choice, index)
                self._put_back()
                if self._prunes:
                    failed.add(self._likeness(candidate.offer))

    def _after(self, at: Position, choice: Choice, index: int) -> Iterator[Position]:
        start = self._next_start(index)
        if choice.takes_all and self._problem.release.has(Behaviour.DRA_MIXES_UP_ALL_IN_SUBREQUESTS):
            # After its first device, upstream carries on with the request's first choice.
            choice, start = self._requests[at.request][0], 0
        if at.picked + 1 < choice.count:
            yield Position(at.request, choice, at.picked + 1, start)
        elif choice.count:
            yield Position(at.request + 1)

    def _next_start(self, index: int) -> int:
        """Earlier candidates would only repeat a set in another order. A shared one may serve twice."""
        return index if self._problem.release.has(Behaviour.DRA_RESTARTS_FOR_EACH_DEVICE) else index + 1

    def _take(self, choice: Choice, candidate: CandidateDevice, picked: int) -> bool:
        draft, offer = self._draft, candidate.offer
        if draft.is_taken(choice, candidate):
            return False
        if candidate.trap:
            raise Aborted(candidate.trap)
        if not draft.has_room(choice, offer) or not draft.has_counters(offer):
            return False
        if candidate.taint or not draft.keeps_ties(choice, offer):
            if choice.takes_all and not candidate.taint:
                problem = f"cannot add device {offer.id} because a claim constraint would not be satisfied"
                raise self._problem.error(choice, problem)
            self._turn_down(offer)
            return False
        return self._accept(choice, candidate, picked)

    def _turn_down(self, offer: Offer) -> None:
        """A device had the counters it needs, and failed on a taint or a constraint."""

    def _accept(self, choice: Choice, candidate: CandidateDevice, picked: int) -> bool:
        self._draft.take(choice, candidate)
        return True

    def _put_back(self) -> None:
        self._draft.put_back()

    def _may_complete(self, at: Position, choice: Choice) -> bool:
        later = self._requests[at.request + 1 :]
        candidates = len(choice.candidates) + sum(
            len(each.candidates) for request in later for each in request
        )
        self._spend(candidates * _STEPS_TO_COUNT)
        return may_complete(self._draft, demand_of(self._draft, choice, at.picked), later)

    def _likeness(self, offer: Offer) -> Hashable:
        """Equal for devices that no request can tell apart: where one failed, the other would."""
        if offer.is_shared or offer.counters or not self._draft.is_untouched(offer):
            return offer
        return self._roles[offer]

    @cached_property
    def _roles(self) -> dict[Offer, Hashable]:
        roles: dict[Offer, list[Hashable]] = {}
        for choice in self._choices:
            for each in choice.candidates:
                values = (tie.values[each.offer] for tie in choice.ties)
                # The order of all devices matters when a request is cut short.
                own = each.offer if choice.takes_all else None
                roles.setdefault(each.offer, []).append((choice, own, each.taint is None, *values))
        return {offer: tuple(role) for offer, role in roles.items()}

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            message = f"the search for devices used up its budget of {self._budget} steps"
            raise Aborted(Failure(FailureCause.BUDGET_EXHAUSTED, message))


class LeakySearch(Search):
    """The scheduler's own search, which does not undo all that it tries."""

    @cached_property
    def _checks_by_position(self) -> bool:
        return self._problem.sharing and self._problem.release.has(Behaviour.DRA_CHECKS_CAPACITY_BY_POSITION)

    def can_differ(self) -> bool:
        if self._checks_by_position and (
            any(choice.ask.capacity for choice in self._choices)
            or any(offer.is_shared for pool in self._problem.pools for offer in pool.offers)
        ):
            return True
        leaks = self._problem.release.has(Behaviour.DRA_DEAD_ENDS_KEEP_COUNTERS)
        return (
            leaks
            and bool(self._problem.counters_left)
            and any(
                each.offer.counters and (each.taint or choice.ties or each.offer.is_shared)
                for choice in self._choices
                for each in choice.candidates
            )
        )

    def _may_prune(self) -> bool:
        return False

    def _next_start(self, index: int) -> int:
        return 0 if self._problem.release.has(Behaviour.DRA_RESTARTS_FOR_EACH_DEVICE) else index + 1

    def _turn_down(self, offer: Offer) -> None:
        self._lose_counters(offer)

    def _accept(self, choice: Choice, candidate: CandidateDevice, picked: int) -> bool:
        if self._checks_by_position and not self._position_has_room(choice, candidate.offer, picked):
            self._lose_counters(candidate.offer)
            self._draft.mark(choice, candidate.offer)
            return False
        return super()._accept(choice, candidate, picked)

    def _position_has_room(self, choice: Choice, offer: Offer, picked: int) -> bool:
        """The request's nth device is checked again, against the nth device of its slice."""
        siblings = [
            each for pool in self._problem.pools for each in pool.offers if each.source is offer.source
        ]
        if picked >= len(siblings):
            return True
        return self._problem.has_room(choice.ask, siblings[picked], self._draft.shares[siblings[picked]])

    def _put_back(self) -> None:
        pick = self._draft.put_back()
        if pick.drew_counters and pick.candidate.offer.is_shared:
            self._draft.draw_counters(pick.candidate.offer)

    def _lose_counters(self, offer: Offer) -> None:
        if self._draft.would_draw(offer):
            self._draft.draw_counters(offer)
