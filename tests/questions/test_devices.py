"""The explanations, as data and as text."""

import msgspec
import pytest

from kubeallot.questions.devices import explain_devices, pool_statuses
from kubeallot.report.devices import device_answer_text, pools_text
from tests.dra import builders as b


def explain(*objects, **options):
    return explain_devices(b.fit(*objects, **options))


def test_a_pod_without_claims_needs_no_answer():
    assert explain() is None


def test_the_devices_picked():
    answer = explain(b.resource_slice([b.shared("g0", "8Gi")]), b.claim("c", b.ask(memory="1Gi")))
    assert msgspec.to_builtins(answer.picked) == [
        {
            "claim": "default/c",
            "request": "r0",
            "driver": b.DRIVER,
            "pool": "p",
            "device": "g0",
            "adminAccess": False,
            "consumedCapacity": {"memory": "1Gi"},
            "isNew": True,
        }
    ]
    assert device_answer_text(answer).splitlines() == [
        "CLAIM       REQUEST   DEVICE                 NOTE",
        "default/c   r0        gpu.example.com/p/g0   memory 1Gi",
    ]


def test_each_device_counts_under_its_first_obstacle():
    def gpu(name, **attributes):
        return b.device(name, {"kind": "gpu", "big": True, "group": 0} | attributes)

    devices = [
        gpu("nic", kind="nic"),
        gpu("small", big=False),
        gpu("held") | {"consumesCounters": b.draws(1), "taints": b.TAINTED},
        gpu("full") | {"allowMultipleAllocations": True, "capacity": {"memory": {"value": 4}}},
        gpu("tainted") | {"taints": b.TAINTED},
        gpu("starved") | {"consumesCounters": b.draws(1)},
        gpu("apart", group=1),
        gpu("a"),
        gpu("b"),
    ]
    answer = explain(
        b.api_object("DeviceClass", "gpu", {"selectors": b.selectors(f'{b.ATTRIBUTES}.kind == "gpu"')}),
        *b.partitioned(devices, 1),
        b.holder("owner", "held"),
        b.share_holder("sharer", "full", 1),
        b.claim("c", b.ask(3, f"{b.ATTRIBUTES}.big"), constraints=[b.match("group")]),
    )
    assert device_answer_text(answer).splitlines() == [
        "The request r0 of claim default/c needs 3 devices of class gpu, and 2 are available.",
        "Claim default/c, request r0: wants 3 of gpu",
        "     9  on the node",
        "    -1  not of class gpu",
        '    -1  fail selector device.attributes["gpu.example.com"].big',
        "    -1  held by default/owner",
        "    -1  capacity: too little is free for 4 of memory; held by default/sharer",
        "    -1  tainted broken:NoSchedule",
        "    -1  counters: too little is left of chip; held by default/owner",
        "    -1  matchAttribute gpu.example.com/group: outside the largest group",
        "     2  left",
    ]
    assert msgspec.to_builtins(answer)["requests"][0]["ruledOut"][2] == {
        "by": "claims",
        "detail": "",
        "count": 1,
        "devices": ["gpu.example.com/p/held"],
        "claims": ["default/owner"],
    }


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([b.claim("c", b.ask())], "The node has no devices"),
        ([b.resource_slice(b.gpus(1)), b.claim("c", [b.ask(3), b.ask(2)])], "No choice of request r0"),
        ([b.resource_slice(b.gpus(2)), b.holder("h", "g0"), b.claim("c", b.ask("all"))], "needs all devices"),
        (
            [
                *b.partitioned([b.device(n, consumesCounters=b.draws(2)) for n in "xyz"], 5),
                b.claim("c", b.ask(3)),
            ],
            "the counters allow at most 2 together",
        ),
        ([b.resource_slice(b.gpus(1), of=2), b.claim("c", b.ask())], "has 1 of its 2 slices"),
        ([b.resource_slice(b.gpus(1)), b.claim("c", b.ask(memory=1))], "capacity: it has no memory"),
        ([b.resource_slice(b.gpus(33)), b.claim("c", b.ask("all"))], "exceeds the claim limit of 32"),
    ],
)
def test_the_text_says_what_is_short(objects, words):
    assert words in " ".join(device_answer_text(explain(*objects)).split())


def test_of_requests_that_compete_the_first_without_room_is_marked():
    answer = explain(b.resource_slice(b.gpus(3)), b.claim("c", b.ask(2), b.ask(2), b.ask(1)))
    assert [(each.left, each.is_unmet) for each in answer.requests] == [(3, False), (3, True), (3, False)]
    assert "beside the pod's other devices" in answer.explanation


def test_a_selector_error_is_not_a_shortage():
    where = f"{b.ATTRIBUTES}.model == 1"
    answer = explain(b.resource_slice(b.gpus(2)), b.claim("c", b.ask(where=where)))
    assert answer.cause == "SelectorError"
    assert msgspec.structs.astuple(answer.selector_error) == (
        where,
        "gpu.example.com/p/g0",
        "no such key: model",
    )
    assert [(each.by, each.count) for each in answer.requests[0].ruled_out] == [("selectorError", 2)]


def test_an_exhausted_budget_is_not_a_shortage():
    answer = explain(b.resource_slice(b.gpus(8)), b.claim("c", b.ask(8)), budget=3)
    assert (answer.cause, answer.requests[0].is_unmet) == ("BudgetExhausted", False)
    assert "not known" in answer.explanation


def test_a_pools_devices_and_holders():
    devices = [
        b.device("twice", consumesCounters=b.draws(1)),
        b.device("starved", consumesCounters=b.draws(1)),
        b.shared("shared", 8),
        b.device("watched", taints=b.TAINTED),
    ]
    holders = [
        *(b.holder(name, "twice") for name in "ab"),
        *(b.share_holder(name, "shared", 3) for name in "cd"),
        b.holder("e", "watched", adminAccess=True),
        b.holder("f", "gone"),
    ]
    (pool,) = pool_statuses(b.cluster(*b.partitioned(devices, 1), *holders), [b.node(), b.node("m")])
    assert pool.nodes == ["n"]
    assert [(each.state, each.conflict, len(each.holders)) for each in pool.devices] == [
        ("Held", True, 2),
        ("Blocked", False, 0),
        ("Shared", False, 2),
        ("Free", False, 1),
        ("Missing", False, 1),
    ]
    assert pool.devices[2].capacity_left == {"memory": "2"}
    assert pool.warnings == [
        "The device gpu.example.com/p/twice is held by more than one claim: default/a and default/b.",
        "The device gpu.example.com/p/gone is allocated, and no current slice lists it.",
    ]
    row = pools_text([pool]).splitlines()[1]
    assert row.split(maxsplit=3)[2:] == ["CONFLICT", "default/a (for a-pod); default/b (for b-pod)"]


def test_shares_are_no_conflict_where_the_gate_is_taken_to_be_off():
    shares = [b.share_holder(name, "g0", 3) for name in "ab"]
    devices = b.cluster(b.resource_slice([b.shared("g0", 8)]), *shares, version="1.35", gates={})
    (status,) = pool_statuses(devices, [b.node()])[0].devices
    assert (status.state, status.conflict) == ("Shared", False)


def test_a_pool_of_another_node_is_shown_only_when_asked_for():
    devices = b.cluster(b.resource_slice(b.gpus(1), node="m", of=2))
    assert pools_text(pool_statuses(devices, [b.node()])) == ""
    (pool,) = pool_statuses(devices, [b.node()], unreached=True)
    assert pool.warnings == ["The pool gpu.example.com/p is incomplete: it has 1 of its 2 slices."]
