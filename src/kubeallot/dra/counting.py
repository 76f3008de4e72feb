"""Proofs by counting that a draft cannot be completed. A yes from here means only "not ruled out"."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from kubeallot.api.release import Behaviour
from kubeallot.dra.capacity import Share
from kubeallot.dra.draft import Draft
from kubeallot.dra.objects import MOST_DEVICES_PER_CLAIM, AttributeValue
from kubeallot.dra.offers import Offer
from kubeallot.dra.problem import CandidateDevice, Choice, Tie

# A measure across unlike counters and capacities: the parts of each that are taken, added up.
_ANY = ""
_WHOLE = 1 << 20


class DeviceDemand(NamedTuple):
    """So many more devices out of these."""

    claim: int
    admin: bool
    count_left: int
    options: list[CandidateDevice]
    ties: list[Tie]


def may_complete(draft: Draft, started: DeviceDemand | None, requests: Iterable[list[Choice]]) -> bool:
    demands = [started] if started else []
    for request in requests:
        ways = [demand_of(draft, choice) for choice in request]
        if len(ways) > 1:
            ways = [way for way in ways if _may_meet(draft, [way])]
        if not ways:
            return False
        demands.append(_loosest(ways))
    sizes = Counter(pick.choice.claim for pick in draft.picks)
    for demand in demands:
        sizes[demand.claim] += demand.count_left
    return max(sizes.values(), default=0) <= MOST_DEVICES_PER_CLAIM and _may_meet(draft, demands)


def demand_of(draft: Draft, choice: Choice, picked: int = 0) -> DeviceDemand:
    candidates, count = choice.candidates, choice.count - picked
    if choice.takes_all:
        cut_short = choice.rank and draft.problem.release.has(Behaviour.DRA_MIXES_UP_ALL_IN_SUBREQUESTS)
        candidates = candidates[:1] if cut_short else candidates[picked:]
        count = len(candidates) or 1  # All of nothing is a failure.
    options = [each for each in candidates if draft.allows(choice, each)]
    return DeviceDemand(choice.claim, choice.ask.admin_access, count, options, choice.ties)


def _loosest(ways: list[DeviceDemand]) -> DeviceDemand:
    """A demand that is met whenever one of the ways is."""
    return ways[0]._replace(
        count_left=min(way.count_left for way in ways),
        options=[option for way in ways for option in way.options],
        ties=[tie for tie in ways[0].ties if all(tie in way.ties for way in ways)],
    )


def _may_meet(draft: Draft, demands: list[DeviceDemand]) -> bool:
    ties = dict.fromkeys(tie for demand in demands for tie in demand.ties)
    return _enough(draft, demands) and all(_may_keep(draft, tie, demands) for tie in ties)


def _may_keep(draft: Draft, tie: Tie, demands: list[DeviceDemand]) -> bool:
    tied = [demand for demand in demands if tie in demand.ties]
    groups = [_by_value(tie, demand) for demand in tied]
    if tie.constraint.distinct_attribute:
        return _can_seat([each.count_left for each in tied], [list(group) for group in groups], {})
    others = [demand for demand in demands if tie not in demand.ties]
    for value in groups[0]:
        narrowed = [each._replace(options=group[value]) for each, group in zip(tied, groups, strict=True)]
        if _enough(draft, narrowed) and (not others or _enough(draft, narrowed + others)):
            return True
    return False


def _by_value(tie: Tie, demand: DeviceDemand) -> defaultdict[AttributeValue | None, list[CandidateDevice]]:
    groups = defaultdict(list)
    for option in demand.options:
        groups[tie.values[option.offer]].append(option)
    return groups


def _enough(draft: Draft, demands: list[DeviceDemand]) -> bool:
    """Ordinary requests compete with each other; one with admin access only with those of its claim."""
    rivals = [[demand for demand in demands if not demand.admin]]
    for claim in {demand.claim for demand in demands if demand.admin}:
        rivals.append([demand for demand in demands if demand.claim == claim])
    checks = _enough_devices, _enough_in_sum, _enough_counters
    return all(check(draft, group) for group in rivals for check in checks)


def _enough_devices(draft: Draft, demands: list[DeviceDemand]) -> bool:
    options = [[option.offer for option in demand.options] for demand in demands]
    counts = [demand.count_left for demand in demands]
    may_repeat = draft.problem.release.has(Behaviour.DRA_RESTARTS_FOR_EACH_DEVICE)
    if not may_repeat and any(count > len(offers) for count, offers in zip(counts, options, strict=True)):
        return False
    return _can_seat(counts, options, _seats_on_shared(draft, demands))


def _seats_on_shared(draft: Draft, demands: list[DeviceDemand]) -> dict[Hashable, int]:
    """How many shares each shared device can still give at most: the smallest ones."""
    wanted: defaultdict[Offer, list[Share]] = defaultdict(list)
    for demand in demands:
        for option in demand.options:
            if option.offer.is_shared:
                wanted[option.offer] += [option.share] * demand.count_left
    seats: dict[Hashable, int] = {}
    for offer, shares in wanted.items():
        room = draft.problem.room(offer, draft.shares[offer])
        by_capacity = (
            _most_within(left, [share[name].nano for share in shares]) for name, left in room.items()
        )
        seats[offer] = min(by_capacity, default=len(shares))
    return seats


def _enough_in_sum(draft: Draft, demands: list[DeviceDemand]) -> bool:
    """Each demand takes at least its count of its cheapest option, of what all the options have together."""
    room: dict[tuple[Hashable, str], int] = {}
    least: Counter[str] = Counter()
    for demand in demands:
        costs = [_cost(draft, option, room) for option in demand.options]
        for name in costs[0] if costs else ():
            least[name] += demand.count_left * min(cost.get(name, 0) for cost in costs)
    total = Counter({_ANY: len(room) * _WHOLE})
    for (_, name), left in room.items():
        total[name] += left
    return all(amount <= total[name] for name, amount in least.items())


def _cost(draft: Draft, option: CandidateDevice, room: dict[tuple[Hashable, str], int]) -> dict[str, int]:
    """By the name of the counter or capacity. What is left of those is noted in `room`."""
    offer = option.offer
    uses: list[tuple[Hashable, str, int, int]]
    if offer.is_shared:  # Its counters may be drawn only once, so they are left out.
        free = draft.problem.room(offer, draft.shares[offer])
        uses = [(offer, name, amount.nano, free[name]) for name, amount in option.share.items()]
    elif offer.counters:
        left = draft.counters_left
        uses = [
            (key, key.counter, amount, left[key]) for key, amount in offer.counters.items() if key in left
        ]
    else:
        return {}
    cost: defaultdict[str, int] = defaultdict(int)
    for owner, name, amount, available in uses:
        if amount > 0:
            room[owner, name] = available
            cost[name] += amount
            cost[_ANY] += amount * _WHOLE // available
    return cost


def _enough_counters(draft: Draft, demands: list[DeviceDemand]) -> bool:
    if not draft.counters_left:
        return True
    groups = [[demand] for demand in demands] + ([demands] if len(demands) > 1 else [])
    for group in groups:
        offers = {option.offer for demand in group for option in demand.options}
        needed = sum(demand.count_left for demand in group)
        if not any(offer.is_shared for offer in offers) and most_by_counters(draft, offers) < needed:
            return False
    return True


def most_by_counters(draft: Draft, offers: Iterable[Offer]) -> int:
    """A bound on how many of these devices the counters allow together."""
    by_set = defaultdict(list)
    for offer in offers:
        by_set[next((key[:2] for key in offer.counters), None)].append(offer)
    most = 0
    for group in by_set.values():
        keys = {key for offer in group for key in offer.counters if key in draft.counters_left}
        limits = (
            _most_within(draft.counters_left[key], [offer.counters.get(key, 0) for offer in group])
            for key in keys
        )
        most += min(limits, default=len(group))
    return most


def _most_within(room: int, amounts: list[int]) -> int:
    return sum(total <= room for total in accumulate(sorted(amounts)))


def _can_seat(
    counts: list[int], options: Sequence[Sequence[Hashable]], seats: Mapping[Hashable, int]
) -> bool:
    """Bipartite matching: whether each party gets its count of seats. A place has one unless `seats` says."""
    seated: defaultdict[Hashable, list[int]] = defaultdict(list)

    def seat(party: int, asked: set[int]) -> bool:
        for place in options[party]:
            if len(seated[place]) < seats.get(place, 1):
                seated[place].append(party)
                return True
        asked.add(party)
        for place in options[party]:
            for other in seated[place]:
                if other not in asked and seat(other, asked):
                    seated[place][seated[place].index(other)] = party
                    return True
        return False

    return all(seat(party, set()) for party, count in enumerate(counts) for _ in range(count))
