"""Large inputs. A small budget stands in for a clock: an answer within it needed no long search."""

import pytest

from kubeallot.dra.failure import FailureCause
from tests.dra import builders as b

SMALL = 50


def parts(count, units):
    return [b.device(f"g{index}", consumesCounters=b.draws(units)) for index in range(count)]


@pytest.mark.parametrize(
    "objects",
    [
        [b.resource_slice(b.gpus(31)), b.claim("c", *[b.ask(4)] * 8)],
        [b.resource_slice(b.gpus(63)), b.claim("c", b.ask(32)), b.claim("d", b.ask(32))],
        [b.resource_slice(b.gpus(64, 16)), b.claim("c", b.ask(9), b.ask(8), constraints=[b.match("group")])],
        [b.resource_slice(b.gpus(64, 8)), b.claim("c", *[b.ask()] * 9, constraints=[b.distinct("group")])],
        [b.resource_slice(b.gpus(64)), b.claim("c", b.ask(20), *[b.ask(3, f"{b.ATTRIBUTES}.index < 5")] * 2)],
        [b.resource_slice(b.gpus(20)), b.claim("c", b.ask(10), [b.ask(12), b.ask(11)])],
        [*b.partitioned(parts(40, 2), 31), b.claim("c", b.ask(8), b.ask(8))],
        [b.resource_slice([b.shared(f"g{i}", 7) for i in range(5)]), b.claim("c", *[b.ask(memory=2)] * 16)],
        [
            b.resource_slice([b.shared(f"g{i}", 8) for i in range(8)]),
            b.claim("c", *[b.ask(memory=4)] * 8, *[b.ask(memory=5)] * 7),
        ],
    ],
    ids=["count", "claims", "match", "distinct", "scarce", "choices", "counters", "capacity", "sum"],
)
def test_counting_refuses_without_a_search(objects):
    assert b.fit(*objects, budget=SMALL).failure.cause is FailureCause.NO_FIT


def test_an_early_request_leaves_what_only_a_later_one_can_use():
    claim = b.claim("c", b.ask(16), b.ask(16, f"{b.ATTRIBUTES}.index < 16"))
    decision = b.fit(b.resource_slice(b.gpus(32)), claim)
    assert b.picked(decision) == [f"g{index}" for index in (*range(16, 32), *range(16))]


def test_devices_that_are_alike_are_not_tried_in_turn():
    claims = [b.claim(name, b.ask(9), constraints=[b.match("group")]) for name in "cdef"]
    assert b.fit(b.resource_slice(b.gpus(48, 16)), *claims).failure.cause is FailureCause.NO_FIT


def test_a_search_that_runs_out_of_budget_says_so():
    claims = [b.claim(name, b.ask(9), constraints=[b.match("group")]) for name in "cdef"]
    decision = b.fit(b.resource_slice(b.gpus(48, 16)), *claims, budget=SMALL)
    assert decision.failure.cause is FailureCause.BUDGET_EXHAUSTED
    assert "budget" in decision.refusal.message


def test_the_depth_of_a_search_is_not_limited_by_the_stack():
    slices = [b.resource_slice(b.gpus(128), f"s{index}", pool=f"p{index}") for index in range(9)]
    decision = b.fit(*slices, *(b.claim(f"c{index}", b.ask(32)) for index in range(36)))
    assert len(b.picked(decision)) == 36 * 32


def test_a_selector_error_counts_only_if_the_search_reaches_its_device():
    devices = b.resource_slice([*b.gpus(1), b.device("bare")])
    where = f"{b.ATTRIBUTES}.index >= 0"
    assert b.picked(b.fit(devices, b.claim("c", b.ask(1, where)))) == ["g0"]
    failure = b.fit(devices, b.claim("c", b.ask(2, where))).failure
    assert (failure.cause, failure.selector, failure.device.device) == (
        FailureCause.SELECTOR_ERROR,
        where,
        "bare",
    )
