"""On small inputs the search finds an allocation exactly when brute force does, and finds the first."""

import random
from collections import Counter
from itertools import combinations, combinations_with_replacement, product
from typing import NamedTuple

import pytest

from kubeallot.dra.allocator import allocate
from kubeallot.dra.failure import Failure, FailureCause
from tests.dra import builders as b

MEMORY = 4


class Gpu(NamedTuple):
    index: int
    group: int | None
    tainted: bool
    is_shared: bool
    units: int
    is_held: bool


class Ask(NamedTuple):
    count: int | str
    allowed: list[int]
    tolerant: bool
    admin: bool
    memory: int


class Claim(NamedTuple):
    requests: list[list[Ask]]
    # "match" or "distinct", with the indices of the requests that it covers.
    constraints: list[tuple[str, list[int]]]


def random_case(rng, may_take_all):
    def chance(probability):
        return rng.random() < probability

    sharing, counting = chance(0.3), chance(0.4)
    gpus = []
    for index in range(rng.randint(3, 6)):
        is_shared = sharing and chance(0.4)
        group = None if chance(0.1) else rng.randrange(3)
        units = rng.randrange(4) if counting else 0
        gpus.append(Gpu(index, group, chance(0.1), is_shared, units, not is_shared and chance(0.12)))

    def random_ask(is_only, is_tied):
        count = "all" if may_take_all and not is_tied and chance(0.1) else rng.choice([1, 1, 1, 2, 2, 3])
        allowed = [gpu.index for gpu in gpus if chance(0.4 if count == "all" else 0.8)]
        return Ask(count, allowed, chance(0.5), is_only and chance(0.15), rng.randint(1, 3))

    def random_claim(size):
        kinds = [kind for kind in ("match", "distinct") if chance(0.25)]
        ways = [rng.choice([1, 1, 2]) for _ in range(size)]
        return Claim(
            [[random_ask(count == 1, bool(kinds)) for _ in range(count)] for count in ways],
            [(kind, rng.sample(range(size), rng.randint(1, size))) for kind in kinds],
        )

    return (
        gpus,
        rng.randint(4, 9),
        [random_claim(size) for size in rng.choice([[1], [2], [3], [1, 1], [2, 1]])],
    )


def brute_force(gpus, units, claims, may_repeat):
    """Every way to meet every request, in order, each judged as a whole."""

    def ways(request):
        for ask in request:
            matching = [gpu for gpu in gpus if gpu.index in ask.allowed]
            choose = combinations_with_replacement if may_repeat else combinations
            sets = [matching] if ask.count == "all" else choose(matching, ask.count)
            yield from ((ask, chosen) for chosen in sets if chosen)

    places = [(c, r) for c, claim in enumerate(claims) for r in range(len(claim.requests))]
    for attempt in product(*(list(ways(claims[c].requests[r])) for c, r in places)):
        picks = [
            (c, r, ask, gpu) for (c, r), (ask, chosen) in zip(places, attempt, strict=True) for gpu in chosen
        ]
        if are_available(picks) and are_within_limits(picks, gpus, units) and keep_constraints(picks, claims):
            return [f"g{gpu.index}" for *_, gpu in picks]
    return None


def are_available(picks):
    for position, (claim, _, ask, gpu) in enumerate(picks):
        earlier = {other for other, *_, same in picks[:position] if same == gpu and not gpu.is_shared}
        if (gpu.tainted and not ask.tolerant) or (claim in earlier if ask.admin else earlier or gpu.is_held):
            return False
    return True


def are_within_limits(picks, gpus, units):
    memory = Counter()
    for *_, ask, gpu in picks:
        memory[gpu] += ask.memory * gpu.is_shared
    drawn = sum(gpu.units for *_, gpu in picks if not gpu.is_shared)
    drawn += sum(gpu.units for gpu in memory if gpu.is_shared)
    held = sum(gpu.units for gpu in gpus if gpu.is_held)
    return max(memory.values()) <= MEMORY and (drawn == 0 or drawn + held <= units)


def keep_constraints(picks, claims):
    for index, claim in enumerate(claims):
        for kind, covered in claim.constraints:
            groups = [gpu.group for c, r, _, gpu in picks if c == index and r in covered]
            if None in groups or len(set(groups)) != (1 if kind == "match" else len(groups)):
                return False
    return True


def as_objects(gpus, units, claims):
    def device(gpu):
        return b.device(
            f"g{gpu.index}",
            {"index": gpu.index} | ({} if gpu.group is None else {"group": gpu.group}),
            taints=b.TAINTED * gpu.tainted,
            allowMultipleAllocations=gpu.is_shared,
            capacity={"memory": {"value": MEMORY}},
            consumesCounters=b.draws(gpu.units) if gpu.units else [],
        )

    def request(asks):
        written = [
            b.ask(
                ask.count,
                f"{b.ATTRIBUTES}.index in {ask.allowed}",
                ask.memory,
                adminAccess=ask.admin,
                tolerations=[{"operator": "Exists"}] * ask.tolerant,
            )
            for ask in asks
        ]
        return written if len(written) > 1 else written[0]

    def constraint(kind, covered):
        return getattr(b, kind)("group", *(f"r{index}" for index in covered))

    return [
        *b.partitioned([device(gpu) for gpu in gpus], units),
        b.holder("other", *(f"g{gpu.index}" for gpu in gpus if gpu.is_held)),
        *(
            b.claim(
                f"c{index}",
                *map(request, each.requests),
                constraints=[constraint(*c) for c in each.constraints],
            )
            for index, each in enumerate(claims)
        ),
    ]


@pytest.mark.parametrize(("version", "is_old"), [("1.35", True), ("1.36", False), ("1.37", False)])
def test_the_search_agrees_with_brute_force(version, is_old):
    """An old release lets a request take a shared device twice, and has its own idea of `All`."""
    rng, found = random.Random(version), Counter()
    for _ in range(400):
        case = random_case(rng, may_take_all=not is_old)
        problem = b.fit(*as_objects(*case), version=version).problem
        outcome = allocate(problem)
        expected = brute_force(*case, may_repeat=is_old)
        if expected is None:
            assert outcome.intended == Failure(FailureCause.NO_FIT, "cannot allocate all claims"), case
        else:
            assert [pick.candidate.device.id.device for pick in outcome.intended] == expected, case
        if not problem.may_repeat_distinct_values and (expected is None or not is_old):
            assert outcome.result == outcome.intended, case
        found[expected is not None] += 1
    assert min(found[True], found[False]) > 100
