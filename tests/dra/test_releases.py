"""What differs between releases, and the scheduler's faults that an answer reproduces and warns of."""

import pytest

from kubeallot.dra.failure import FailureCause
from tests.dra import builders as b

RELEASES = ("1.34", "1.35", "1.36", "1.37")


def by_release(*objects, releases=RELEASES):
    fits = [b.fit(*objects, version=release) for release in releases]
    return [each.failure.cause if each.failure else b.picked(each) for each in fits]


def test_an_incomplete_pool_serves_only_in_1_34():
    objects = b.resource_slice(b.gpus(1), of=2), b.claim("c", b.ask())
    assert by_release(*objects) == [["g0"], FailureCause.NO_FIT, FailureCause.NO_FIT, FailureCause.NO_FIT]


def test_a_pool_that_spans_nodes_is_complete_from_1_35():
    slices = b.resource_slice(b.gpus(1), of=2), b.resource_slice([b.device("far")], "t", node="m", of=2)
    assert by_release(*slices, b.claim("c", b.ask("all"))) == [FailureCause.ERROR, ["g0"], ["g0"], ["g0"]]


def test_a_newer_generation_on_another_node_retires_a_slice_from_1_35():
    slices = b.resource_slice(b.gpus(1), of=2), b.resource_slice([], "t", node="m", generation=2, of=2)
    assert by_release(*slices, b.claim("c", b.ask("all"))) == [FailureCause.ERROR, *[FailureCause.NO_FIT] * 3]


def test_an_invalid_pool_is_an_error_in_1_34_and_then_passed_over():
    twice = [b.resource_slice(b.gpus(1), name, of=2) for name in "st"]
    sound = b.resource_slice([b.device("sound")], "u", pool="q")
    assert by_release(*twice, sound, b.claim("c", b.ask())) == [FailureCause.ERROR, *[["sound"]] * 3]
    assert b.fit(*twice, b.claim("c", b.ask())).refusal.message == "invalid resource pools were encountered"


def test_a_counter_set_that_the_pool_lacks_makes_it_invalid():
    objects = b.resource_slice([b.device("g0", consumesCounters=b.draws(1))]), b.claim("c", b.ask())
    assert b.fit(*objects).problem.pools[0].fault == "counter set chip not found"


def test_another_nodes_incomplete_pool_with_counters_stops_all_in_1_35_and_1_36():
    counters = [{"name": "chip", "counters": {"units": {"value": 1}}}]
    far = b.resource_slice([], "t", node="m", pool="q", of=2, sharedCounters=counters)
    objects = b.resource_slice(b.gpus(1)), far, b.claim("c", b.ask("all"))
    assert by_release(*objects) == [["g0"], FailureCause.ERROR, FailureCause.ERROR, ["g0"]]


def test_one_request_takes_a_shared_device_twice_before_1_36():
    objects = b.resource_slice([b.shared("a", 8), b.shared("b", 8)]), b.claim("c", b.ask(2, memory=1))
    assert by_release(*objects) == [["a", "a"], ["a", "a"], ["a", "b"], ["a", "b"]]


def test_a_full_first_device_blocks_its_slice_in_1_34():
    devices = b.resource_slice([b.shared("a", 8), b.shared("b", 8)])
    objects = devices, b.share_holder("other", "a", 8), b.claim("c", b.ask(memory=1))
    assert by_release(*objects) == [FailureCause.NO_FIT, ["b"], ["b"], ["b"]]
    assert "the claims would get b" in b.fit(*objects, version="1.34").warnings[0]


def test_a_slice_shorter_than_the_request_crashes_1_34():
    objects = b.resource_slice([b.shared("a", 8)]), b.claim("c", b.ask(2, memory=1))
    assert "crashes" in b.fit(*objects, version="1.34").warnings[0]
    assert not b.fit(*objects, version="1.35").warnings


def test_a_held_share_draws_counters_from_1_36_2():
    parts = [b.shared("a", 8, consumesCounters=b.draws(1)), b.device("b", consumesCounters=b.draws(1))]
    objects = *b.partitioned(parts, 1), b.share_holder("other", "a", 8), b.claim("c", b.ask())
    assert by_release(*objects, releases=("1.36.1", "1.36.2", "1.37")) == [
        ["b"],
        FailureCause.NO_FIT,
        FailureCause.NO_FIT,
    ]


def test_a_tainted_partition_keeps_the_counters_that_it_was_tried_with_before_1_36_3():
    parts = [
        b.device("a", consumesCounters=b.draws(1), taints=b.TAINTED),
        b.device("b", consumesCounters=b.draws(1)),
    ]
    objects = *b.partitioned(parts, 1), b.claim("c", b.ask())
    assert by_release(*objects, releases=("1.35", "1.36.2", "1.36.3", "1.37")) == [
        *[FailureCause.NO_FIT] * 2,
        ["b"],
        ["b"],
    ]
    assert "the claims would get b" in b.fit(*objects, version="1.36.2").warnings[0]


def test_a_held_share_of_no_capacity_draws_its_counters_again_in_1_36():
    part = b.device("a", allowMultipleAllocations=True, consumesCounters=b.draws(1))
    objects = *b.partitioned([part], 1), b.holder("other", "a", shareID="x"), b.claim("c", b.ask())
    assert by_release(*objects, releases=RELEASES[2:]) == [FailureCause.NO_FIT, ["a"]]


def test_a_choice_that_the_scheduler_would_permute_for_too_long_gets_a_warning():
    objects = b.resource_slice(b.gpus(10)), b.claim("c", [b.ask(11), b.ask(1)])
    old, new = (b.fit(*objects, version=release) for release in ("1.35", "1.36"))
    assert b.picked(old) == b.picked(new) == ["g0"]
    assert "may time out" in old.warnings[0]
    assert not new.warnings


def test_all_as_a_later_choice_is_cut_short_before_1_36():
    objects = b.resource_slice(b.gpus(2)), b.claim("c", [b.ask(where="false"), b.ask("all")])
    assert by_release(*objects) == [["g0"], ["g0"], ["g0", "g1"], ["g0", "g1"]]
    assert "confuses" in b.fit(*objects, version="1.35").warnings[0]


def test_distinct_attribute_lets_equal_values_pass_and_warns():
    """1.34 never compares values. 1.35 and 1.36 compare a device with the request's previous one only."""
    objects = (
        b.resource_slice(b.gpus(4, group_size=2)),
        b.claim("c", b.ask(2), constraints=[b.distinct("group")]),
    )
    assert by_release(*objects) == [["g0", "g1"], *[["g0", "g2"]] * 3]
    assert "lets equal values pass" in b.fit(*objects, version="1.34").warnings[0]
    assert not b.fit(*objects).warnings
    devices = [b.device(f"g{index}", {"group": index % 2}) for index in range(3)]
    three = b.resource_slice(devices), b.claim("c", b.ask(3), constraints=[b.distinct("group")])
    assert by_release(*three) == [*[["g0", "g1", "g2"]] * 3, FailureCause.NO_FIT]
    assert "lets equal values pass" in b.fit(*three, version="1.36").warnings[0]


def test_all_fails_on_a_full_shared_device_from_1_37():
    devices = b.resource_slice([b.shared("small", 2), b.shared("full", 10), b.shared("free", 10)])
    wanted = b.claim("c", b.ask("all", memory=5))
    outcomes = by_release(devices, b.share_holder("other", "full", 8), wanted, releases=RELEASES[2:])
    assert outcomes == [["free"], FailureCause.NO_FIT]
    assert b.picked(b.fit(devices, wanted)) == ["full", "free"]


@pytest.mark.parametrize(
    ("release", "crashes"), [("1.35.5", True), ("1.35.6", False), ("1.36.1", True), ("1.36.2", False)]
)
def test_all_on_partitions_warns_of_a_crash_until_its_patch(release, crashes):
    objects = *b.partitioned([b.device("a", consumesCounters=b.draws(1))], 1), b.claim("c", b.ask("all"))
    assert any("crashes" in each for each in b.fit(*objects, version=release).warnings) == crashes


def test_taint_rules_have_a_gate_of_their_own_from_1_35():
    rule = b.api_object("DeviceTaintRule", "r", {"taint": b.TAINTED[0], "deviceSelector": {"device": "g0"}})
    objects = b.resource_slice(b.gpus(2)), rule, b.claim("c", b.ask())
    assert by_release(*objects) == [["g1"], ["g0"], ["g0"], ["g1"]]
    assert "--feature-gates DRADeviceTaintRules=true" in b.fit(*objects, version="1.36").warnings[0]
    assert b.picked(b.fit(*objects, version="1.36", gates={"DRADeviceTaintRules": True})) == ["g1"]


def test_a_taint_rule_without_a_selector_taints_every_device_before_1_37_1():
    rule = b.api_object("DeviceTaintRule", "r", {"taint": b.TAINTED[0]})
    objects = b.resource_slice(b.gpus(2)), rule, b.claim("c", b.ask())
    outcomes = by_release(*objects, releases=("1.34", "1.37.0", "1.37.1"))
    assert outcomes == [FailureCause.NO_FIT, FailureCause.NO_FIT, ["g0"]]


def test_distinct_attribute_needs_its_gate_from_1_35():
    objects = b.resource_slice(b.gpus(2)), b.claim("c", b.ask(2), constraints=[b.distinct("group")])
    old, new = (b.fit(*objects, version=release, gates={}) for release in ("1.34", "1.35"))
    assert (b.picked(old), new.failure.cause) == (["g0", "g1"], FailureCause.ERROR)
    assert "--feature-gates DRAConsumableCapacity=true" in new.warnings[-1]


def test_the_order_of_pools_is_an_assumption_before_1_36():
    slices = b.resource_slice([b.device("z")], pool="z"), b.resource_slice([b.device("a")], "t", pool="a")
    fits = [b.fit(*slices, b.claim("c", b.ask()), version=release) for release in RELEASES]
    assert [(b.picked(each), len(each.assumptions)) for each in fits] == [(["a"], n) for n in (1, 1, 0, 0)]


def test_binding_conditions_follow_their_gate_and_come_last():
    slices = b.resource_slice([b.device("slow", bindingConditions=["Attached"])], pool="a")
    ready = b.resource_slice([b.device("ready")], "t", pool="z")
    both = ["ready", "slow"]
    assert by_release(slices, ready, b.claim("c", b.ask(2))) == [
        FailureCause.NO_FIT,
        FailureCause.NO_FIT,
        both,
        both,
    ]


def test_a_selector_error_names_the_device_from_1_37():
    objects = b.resource_slice(b.gpus(1)), b.claim("c", b.ask(where=f"{b.ATTRIBUTES}.size == 1"))
    assert [b.fit(*objects, version=release).failure.message for release in RELEASES[2:]] == [
        "claim default/c: selector #0: CEL runtime error: no such key: size",
        "claim default/c: selector #0 on device gpu.example.com/p/g0: CEL runtime error: no such key: size",
    ]


def test_taints_follow_their_gate_and_none_is_no_effect():
    devices = [b.device("a", taints=b.TAINTED), b.device("b", taints=[{"key": "note", "effect": "None"}])]
    objects = b.resource_slice(devices), b.claim("c", b.ask())
    off, on = (b.fit(*objects, version=release, gates={}) for release in ("1.35", "1.36"))
    assert (b.picked(off), b.picked(on)) == (["a"], ["b"])
    assert "--feature-gates DRADeviceTaints=true" in off.warnings[0]
