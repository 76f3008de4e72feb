"""Counting arguments that show that a partial allocation cannot be completed.

A False from here is certain. A True only means that counting did not rule it out.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from kubeallot.api.release import Behaviour
from kubeallot.dra.capacity import Share
from kubeallot.dra.objects import MOST_DEVICES_PER_CLAIM, AttributeValue
from kubeallot.dra.partial_allocation import PartialAllocation
from kubeallot.dra.pool_device import PoolDevice
from kubeallot.dra.problem import CandidateDevice, Choice, ClaimConstraint

# A common measure for different counters and capacities: the sum of the fractions taken of each.
_ANY = ""
_WHOLE = 1 << 20


class DeviceDemand(NamedTuple):
    """A request needs `count_left` more devices out of `options`."""

    claim: int
    admin: bool
    count_left: int
    options: list[CandidateDevice]
    constraints: list[ClaimConstraint]


def may_complete(
    partial: PartialAllocation, started: DeviceDemand | None, requests: Iterable[list[Choice]]
) -> bool:
    demands = [started] if started else []
    for request in requests:
        alternatives = [demand_of(partial, choice) for choice in request]
        if len(alternatives) > 1:
            alternatives = [each for each in alternatives if _may_meet(partial, [each])]
        if not alternatives:
            return False
        demands.append(_weakest(alternatives))
    sizes = Counter(pick.choice.claim for pick in partial.picks)
    for demand in demands:
        sizes[demand.claim] += demand.count_left
    return max(sizes.values(), default=0) <= MOST_DEVICES_PER_CLAIM and _may_meet(partial, demands)


def demand_of(partial: PartialAllocation, choice: Choice, picked: int = 0) -> DeviceDemand:
    candidates, count = choice.candidates, choice.count - picked
    if choice.takes_all:
        cut_short = choice.rank and partial.problem.release.has(Behaviour.DRA_MIXES_UP_ALL_IN_SUBREQUESTS)
        candidates = candidates[:1] if cut_short else candidates[picked:]
        count = len(candidates) or 1  # All of nothing is a failure.
    options = [each for each in candidates if partial.allows(choice, each)]
    return DeviceDemand(choice.claim, choice.request.admin_access, count, options, choice.constraints)


def _weakest(alternatives: list[DeviceDemand]) -> DeviceDemand:
    """Return a demand that is met whenever one of the alternatives is."""
    return alternatives[0]._replace(
        count_left=min(each.count_left for each in alternatives),
        options=[option for each in alternatives for option in each.options],
        constraints=[
            constraint
            for constraint in alternatives[0].constraints
            if all(constraint in each.constraints for each in alternatives)
        ],
    )


def _may_meet(partial: PartialAllocation, demands: list[DeviceDemand]) -> bool:
    constraints = dict.fromkeys(constraint for demand in demands for constraint in demand.constraints)
    return _enough(partial, demands) and all(
        _may_satisfy(partial, constraint, demands) for constraint in constraints
    )


def _may_satisfy(
    partial: PartialAllocation, constraint: ClaimConstraint, demands: list[DeviceDemand]
) -> bool:
    covered = [demand for demand in demands if constraint in demand.constraints]
    groups = [_by_value(constraint, demand) for demand in covered]
    if constraint.spec.distinct_attribute:
        return _can_match([each.count_left for each in covered], [list(group) for group in groups], {})
    others = [demand for demand in demands if constraint not in demand.constraints]
    for value in groups[0]:
        narrowed = [each._replace(options=group[value]) for each, group in zip(covered, groups, strict=True)]
        if _enough(partial, narrowed) and (not others or _enough(partial, narrowed + others)):
            return True
    return False


def _by_value(
    constraint: ClaimConstraint, demand: DeviceDemand
) -> defaultdict[AttributeValue | None, list[CandidateDevice]]:
    groups = defaultdict(list)
    for option in demand.options:
        groups[constraint.values[option.device]].append(option)
    return groups


def _enough(partial: PartialAllocation, demands: list[DeviceDemand]) -> bool:
    """Ordinary requests compete with each other; one with admin access only with those of its claim."""
    rivals = [[demand for demand in demands if not demand.admin]]
    for claim in {demand.claim for demand in demands if demand.admin}:
        rivals.append([demand for demand in demands if demand.claim == claim])
    checks = _enough_devices, _enough_in_sum, _enough_counters
    return all(check(partial, group) for group in rivals for check in checks)


def _enough_devices(partial: PartialAllocation, demands: list[DeviceDemand]) -> bool:
    options = [[option.device for option in demand.options] for demand in demands]
    counts = [demand.count_left for demand in demands]
    may_repeat = partial.problem.release.has(Behaviour.DRA_RESTARTS_FOR_EACH_DEVICE)
    if not may_repeat and any(count > len(devices) for count, devices in zip(counts, options, strict=True)):
        return False
    return _can_match(counts, options, _most_shares(partial, demands))


def _most_shares(partial: PartialAllocation, demands: list[DeviceDemand]) -> dict[Hashable, int]:
    """Return the most shares that each shared device can still give, by taking the smallest first."""
    wanted: defaultdict[PoolDevice, list[Share]] = defaultdict(list)
    for demand in demands:
        for option in demand.options:
            if option.device.is_shared:
                wanted[option.device] += [option.share] * demand.count_left
    capacities: dict[Hashable, int] = {}
    for device, shares in wanted.items():
        available_amounts = partial.problem.free_capacity(device, partial.shares[device])
        by_capacity = (
            _most_within(left, [share[name].nano for share in shares])
            for name, left in available_amounts.items()
        )
        capacities[device] = min(by_capacity, default=len(shares))
    return capacities


def _enough_in_sum(partial: PartialAllocation, demands: list[DeviceDemand]) -> bool:
    """Check that the options together have enough for each demand's count of its cheapest option."""
    available_amounts: dict[tuple[Hashable, str], int] = {}
    least: Counter[str] = Counter()
    for demand in demands:
        costs = [_cost(partial, option, available_amounts) for option in demand.options]
        for name in costs[0] if costs else ():
            least[name] += demand.count_left * min(cost.get(name, 0) for cost in costs)
    total = Counter({_ANY: len(available_amounts) * _WHOLE})
    for (_, name), left in available_amounts.items():
        total[name] += left
    return all(amount <= total[name] for name, amount in least.items())


def _cost(
    partial: PartialAllocation, option: CandidateDevice, available_amounts: dict[tuple[Hashable, str], int]
) -> dict[str, int]:
    """Return what an option takes of each counter or capacity, and fill in `available_amounts`."""
    device = option.device
    uses: list[tuple[Hashable, str, int, int]]
    if device.is_shared:  # Its counters may be drawn only once, so they are left out.
        free = partial.problem.free_capacity(device, partial.shares[device])
        uses = [(device, name, amount.nano, free[name]) for name, amount in option.share.items()]
    elif device.counters:
        left = partial.counters_left
        uses = [
            (key, key.counter, amount, left[key]) for key, amount in device.counters.items() if key in left
        ]
    else:
        return {}
    cost: defaultdict[str, int] = defaultdict(int)
    for owner, name, amount, available in uses:
        if amount > 0:
            available_amounts[owner, name] = available
            cost[name] += amount
            cost[_ANY] += amount * _WHOLE // available
    return cost


def _enough_counters(partial: PartialAllocation, demands: list[DeviceDemand]) -> bool:
    if not partial.counters_left:
        return True
    groups = [[demand] for demand in demands] + ([demands] if len(demands) > 1 else [])
    for group in groups:
        devices = {option.device for demand in group for option in demand.options}
        needed = sum(demand.count_left for demand in group)
        if not any(device.is_shared for device in devices) and most_by_counters(partial, devices) < needed:
            return False
    return True


def most_by_counters(partial: PartialAllocation, devices: Iterable[PoolDevice]) -> int:
    """A bound on how many of these devices the counters allow together."""
    by_set = defaultdict(list)
    for device in devices:
        by_set[next((key[:2] for key in device.counters), None)].append(device)
    most = 0
    for group in by_set.values():
        keys = {key for device in group for key in device.counters if key in partial.counters_left}
        limits = (
            _most_within(partial.counters_left[key], [device.counters.get(key, 0) for device in group])
            for key in keys
        )
        most += min(limits, default=len(group))
    return most


def _most_within(available_amounts: int, amounts: list[int]) -> int:
    return sum(total <= available_amounts for total in accumulate(sorted(amounts)))


def _can_match(
    counts: list[int], options: Sequence[Sequence[Hashable]], capacities: Mapping[Hashable, int]
) -> bool:
    """Say, by bipartite matching, whether each demand can get its count of options.

    An option serves one demand, unless `capacities` gives it a higher number.
    """
    matched: defaultdict[Hashable, list[int]] = defaultdict(list)

    def augment(demand: int, asked: set[int]) -> bool:
        for option in options[demand]:
            if len(matched[option]) < capacities.get(option, 1):
                matched[option].append(demand)
                return True
        asked.add(demand)
        for option in options[demand]:
            for other in matched[option]:
                if other not in asked and augment(other, asked):
                    matched[option][matched[option].index(other)] = demand
                    return True
        return False

    return all(augment(demand, set()) for demand, count in enumerate(counts) for _ in range(count))
