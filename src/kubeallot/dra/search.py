"""The depth-first search, in the scheduler's order: claims, requests, choices, then devices as listed.

`Search` finds the solution that comes first in that order, and skips what cannot hold one. `LeakySearch`
follows the scheduler step by step, since there a dead end can leave traces that change the result.
"""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from kubeallot.api.release import Behaviour
from kubeallot.dra.counting import demand_of, may_complete
from kubeallot.dra.failure import Failure, FailureCause
from kubeallot.dra.objects import MOST_DEVICES_PER_CLAIM
from kubeallot.dra.partial_allocation import PartialAllocation, Pick, SchedulersAllocation
from kubeallot.dra.pool_device import PoolDevice
from kubeallot.dra.problem import Aborted, CandidateDevice, Choice, Problem

# How many steps it costs to count one candidate. Trying one costs one step.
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
        self._partial = PartialAllocation(problem)
        # Most searches never turn back, and need not pay for pruning.
        self._prunes = False

    def is_ruled_out(self) -> bool:
        return not may_complete(self._partial, None, self._requests)

    @cached_property
    def may_abort(self) -> bool:
        """Whether some branch may end in an error. Skipping that branch would hide it."""
        return any(
            (choice.takes_all and choice.constraints) or any(each.error for each in choice.candidates)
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
                return self._partial.picks
            elif position.choice is None:
                branches.append(self._try_choices(position))
            else:
                branches.append(self._try_devices(position, position.choice))
        return None

    def _may_prune(self) -> bool:
        return not self.may_abort

    def _try_choices(self, at: Position) -> Iterator[Position]:
        return (Position(at.request, choice) for choice in self._requests[at.request] if choice.count > 0)

    def _try_devices(self, at: Position, choice: Choice) -> Iterator[Position]:
        """Take each possible device in turn. It stays taken while the position after it is explored."""
        size = sum(pick.choice.claim == choice.claim for pick in self._partial.picks)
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
            if failed and self._equivalence_class(candidate.device) in failed:
                continue
            if self._take(choice, candidate, at.picked):
                yield from self._after(at, choice, index)
                self._put_back()
                if self._prunes:
                    failed.add(self._equivalence_class(candidate.device))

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
        partial, device = self._partial, candidate.device
        if partial.is_taken(choice, candidate):
            return False
        if candidate.error:
            raise Aborted(candidate.error)
        if not partial.has_capacity(choice, device) or not partial.has_counters(device):
            return False
        if candidate.taint or not partial.meets_constraints(choice, device):
            if choice.takes_all and not candidate.taint:
                problem = f"cannot add device {device.id} because a claim constraint would not be satisfied"
                raise self._problem.error(choice, problem)
            self._reject(device)
            return False
        return self._accept(choice, candidate, picked)

    def _reject(self, device: PoolDevice) -> None:
        """Handle a device that had the counters it needs, but failed on a taint or a constraint."""

    def _accept(self, choice: Choice, candidate: CandidateDevice, picked: int) -> bool:
        self._partial.take(choice, candidate)
        return True

    def _put_back(self) -> None:
        self._partial.put_back()

    def _may_complete(self, at: Position, choice: Choice) -> bool:
        later = self._requests[at.request + 1 :]
        candidates = len(choice.candidates) + sum(
            len(each.candidates) for request in later for each in request
        )
        self._spend(candidates * _STEPS_TO_COUNT)
        return may_complete(self._partial, demand_of(self._partial, choice, at.picked), later)

    def _equivalence_class(self, device: PoolDevice) -> Hashable:
        """Return a key that is equal for devices that no request can tell apart. If one fails, all do."""
        if device.is_shared or device.counters or not self._partial.is_untouched(device):
            return device
        return self._signatures[device]

    @cached_property
    def _signatures(self) -> dict[PoolDevice, Hashable]:
        signatures: dict[PoolDevice, list[Hashable]] = {}
        for choice in self._choices:
            for each in choice.candidates:
                values = (constraint.values[each.device] for constraint in choice.constraints)
                # The order of all devices matters when a request is cut short.
                own = each.device if choice.takes_all else None
                signatures.setdefault(each.device, []).append((choice, own, each.taint is None, *values))
        return {device: tuple(signature) for device, signature in signatures.items()}

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            message = f"the search for devices used up its budget of {self._budget} steps"
            raise Aborted(Failure(FailureCause.BUDGET_EXHAUSTED, message))


class LeakySearch(Search):
    """The scheduler's own search, which does not undo all that it tries."""

    def __init__(self, problem: Problem, requests: list[list[Choice]], budget: int) -> None:
        super().__init__(problem, requests, budget)
        self._partial = SchedulersAllocation(problem)
        self._leaks_counters = problem.release.has(Behaviour.DRA_DEAD_ENDS_KEEP_COUNTERS)

    @cached_property
    def _checks_by_position(self) -> bool:
        return self._problem.sharing and self._problem.release.has(Behaviour.DRA_CHECKS_CAPACITY_BY_POSITION)

    def can_differ(self) -> bool:
        if self._checks_by_position and (
            any(choice.request.capacity for choice in self._choices)
            or any(device.is_shared for pool in self._problem.pools for device in pool.devices)
        ):
            return True
        return (
            self._leaks_counters
            and bool(self._problem.counters_left)
            and any(
                each.device.counters and (each.taint or choice.constraints or each.device.is_shared)
                for choice in self._choices
                for each in choice.candidates
            )
        )

    def _may_prune(self) -> bool:
        return False

    def _next_start(self, index: int) -> int:
        return 0 if self._problem.release.has(Behaviour.DRA_RESTARTS_FOR_EACH_DEVICE) else index + 1

    def _reject(self, device: PoolDevice) -> None:
        self._lose_counters(device)

    def _accept(self, choice: Choice, candidate: CandidateDevice, picked: int) -> bool:
        if self._checks_by_position and not self._position_has_capacity(choice, candidate.device, picked):
            self._lose_counters(candidate.device)
            self._partial.mark(choice, candidate.device)
            return False
        return super()._accept(choice, candidate, picked)

    def _position_has_capacity(self, choice: Choice, device: PoolDevice, picked: int) -> bool:
        """The request's nth device is checked again, against the nth device of its slice."""
        siblings = [
            each for pool in self._problem.pools for each in pool.devices if each.source is device.source
        ]
        if picked >= len(siblings):
            return True
        return self._problem.has_capacity(
            choice.request, siblings[picked], self._partial.shares[siblings[picked]]
        )

    def _put_back(self) -> None:
        pick = self._partial.put_back()
        if self._leaks_counters and pick.drew_counters and pick.candidate.device.is_shared:
            self._partial.draw_counters(pick.candidate.device)

    def _lose_counters(self, device: PoolDevice) -> None:
        if self._leaks_counters and self._partial.would_draw(device):
            self._partial.draw_counters(device)
