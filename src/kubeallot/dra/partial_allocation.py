"""An allocation in the making: the devices picked so far, and what they leave for the next one."""

from collections import defaultdict
from typing import NamedTuple

from kubeallot.api.release import Behaviour, Gate
from kubeallot.dra.capacity import Share
from kubeallot.dra.objects import AttributeValue
from kubeallot.dra.pool_device import PoolDevice
from kubeallot.dra.problem import CandidateDevice, Choice, ClaimConstraint, Problem


class Pick(NamedTuple):
    choice: Choice
    candidate: CandidateDevice
    drew_counters: bool


class PartialAllocation:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.picks: list[Pick] = []
        self.counters_left = dict(problem.counters_left)
        # Upstream looks at every counter in the scope, so one that is overdrawn blocks all its devices.
        self._overdrawn = {key.scope for key, left in self.counters_left.items() if left < 0}
        # The claims that took each device that is not shared. Admin access allows more than one.
        self._claims_by_device: defaultdict[PoolDevice, set[int]] = defaultdict(set)
        self.shares: defaultdict[PoolDevice, list[Share]] = defaultdict(list)
        self.constraint_values: defaultdict[ClaimConstraint, list[AttributeValue | None]] = defaultdict(list)

    def allows(self, choice: Choice, candidate: CandidateDevice) -> bool:
        device = candidate.device
        return (
            not (candidate.error or candidate.taint or self.is_taken(choice, candidate))
            and self.has_capacity(choice, device)
            and self.has_counters(device)
            and self.meets_constraints(choice, device)
        )

    def is_taken(self, choice: Choice, candidate: CandidateDevice) -> bool:
        """Admin access reuses any device, except one that its own claim took."""
        claims = self._claims_by_device.get(candidate.device, ())
        return candidate.is_held or (choice.claim in claims if choice.request.admin_access else bool(claims))

    def is_untouched(self, device: PoolDevice) -> bool:
        return not self._claims_by_device.get(device) and not self.shares.get(device)

    def has_capacity(self, choice: Choice, device: PoolDevice) -> bool:
        """Check the capacity again if this allocation already has shares of the device."""
        pending = self.shares.get(device)
        return not pending or self.problem.has_capacity(choice.request, device, pending)

    def has_counters(self, device: PoolDevice) -> bool:
        if not device.counters:
            return True
        if not self.problem.release.enabled(Gate.DRA_PARTITIONABLE_DEVICES):
            return False
        return not self.would_draw(device) or all(
            amount <= self.counters_left.get(key, amount) and key.scope not in self._overdrawn
            for key, amount in device.counters.items()
        )

    def would_draw(self, device: PoolDevice) -> bool:
        problem = self.problem
        if device.is_shared and problem.release.has(Behaviour.DRA_SHARED_DEVICE_DRAWS_COUNTERS_ONCE):
            sees_all = problem.release.has(Behaviour.DRA_SEES_SHARES_WITHOUT_CAPACITY)
            held = problem.holdings.holders(device.id)
            return not self.shares.get(device) and not any(sees_all or each.consumed for each in held)
        return bool(device.counters)

    def meets_constraints(self, choice: Choice, device: PoolDevice) -> bool:
        return all(self._meets(constraint, device) for constraint in choice.constraints)

    def _meets(self, constraint: ClaimConstraint, device: PoolDevice) -> bool:
        value, earlier = constraint.values[device], self.constraint_values[constraint]
        return value is not None and (
            not earlier or (value in earlier) == bool(constraint.spec.match_attribute)
        )

    def draw_counters(self, device: PoolDevice, times: int = 1) -> None:
        for key, amount in device.counters.items():
            if key in self.counters_left:
                self.counters_left[key] -= amount * times

    def mark(self, choice: Choice, device: PoolDevice) -> None:
        """Record a device as taken for constraints and exclusivity, without its counters and capacity."""
        for constraint in choice.constraints:
            self.constraint_values[constraint].append(constraint.values[device])
        if not device.is_shared:
            self._claims_by_device[device].add(choice.claim)

    def take(self, choice: Choice, candidate: CandidateDevice) -> None:
        device = candidate.device
        draws = self.would_draw(device)
        if draws:
            self.draw_counters(device)
        self.mark(choice, device)
        if device.is_shared:
            self.shares[device].append(candidate.share)
        self.picks.append(Pick(choice, candidate, draws))

    def put_back(self) -> Pick:
        """Undo the last `take`."""
        pick = self.picks.pop()
        device = pick.candidate.device
        if pick.drew_counters:
            self.draw_counters(device, -1)
        for constraint in pick.choice.constraints:
            self.constraint_values[constraint].remove(constraint.values[device])
        if device.is_shared:
            self.shares[device].pop()
        else:
            self._claims_by_device[device].discard(pick.choice.claim)
        return pick


class SchedulersAllocation(PartialAllocation):
    """Checks `distinctAttribute` as a scheduler before 1.37 does, which lets some equal values pass.

    The scheduler remembers one value for each request, that of its latest device. When it puts a device
    back it forgets that value, and does not recall the one before.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._remembered: defaultdict[ClaimConstraint, dict[str, object]] = defaultdict(dict)

    def _compared(self, constraint: ClaimConstraint, device: PoolDevice) -> object:
        # Comparing pointers makes a value equal only to itself, on the same device.
        by_pointer = self.problem.release.has(Behaviour.DRA_DISTINCT_ATTRIBUTE_COMPARES_POINTERS)
        return device if by_pointer else constraint.values[device]

    def _meets(self, constraint: ClaimConstraint, device: PoolDevice) -> bool:
        if constraint.spec.match_attribute or constraint.values[device] is None:
            return super()._meets(constraint, device)
        return self._compared(constraint, device) not in self._remembered[constraint].values()

    def meets_constraints(self, choice: Choice, device: PoolDevice) -> bool:
        for position, constraint in enumerate(choice.constraints):
            if not self._meets(constraint, device):
                # The device was added to the constraints before this one, and is now removed from them.
                self._forget(choice, choice.constraints[:position])
                return False
        return True

    def mark(self, choice: Choice, device: PoolDevice) -> None:
        super().mark(choice, device)
        for constraint in choice.constraints:
            self._remembered[constraint][choice.request_name] = self._compared(constraint, device)

    def put_back(self) -> Pick:
        pick = super().put_back()
        self._forget(pick.choice, pick.choice.constraints)
        return pick

    def _forget(self, choice: Choice, constraints: list[ClaimConstraint]) -> None:
        for constraint in constraints:
            self._remembered[constraint].pop(choice.request_name, None)
