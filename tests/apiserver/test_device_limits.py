"""The limits on slices, taints and tolerations, which 1.35 changed."""

import pytest

from kubeallot.api.errors import Refusal
from kubeallot.api.release import Release
from kubeallot.apiserver.devices.admission import admit
from tests.dra import builders as b
from tests.real_cluster import ApiError

GATES = b.GATES | {"DRADeviceBindingConditions": True}


def one_device(**fields):
    return b.resource_slice([b.device("a", **fields)])


def taints(count):
    return [{"key": f"k{index}", "effect": "NoSchedule"} for index in range(count)]


def counter_sets(count):
    return [{"name": f"s{index}", "counters": {"units": {"value": "1"}}} for index in range(count)]


def rule(**taint):
    return b.api_object("DeviceTaintRule", "r", {"deviceSelector": {}, "taint": b.TAINTED[0] | taint})


MIXED = b.resource_slice(
    [b.device("a", consumesCounters=b.draws("1"))],
    sharedCounters=[{"name": "chip", "counters": {"units": {"value": "1"}}}],
)
# Each object, and whether 1.34 and 1.35 accept it.
CASES = {
    "mixed-layout": (MIXED, True, False),
    "65-devices": (b.resource_slice(b.gpus(65)), True, True),
    "65-with-a-taint": (b.resource_slice([*b.gpus(64), b.device("a", taints=taints(1))]), True, False),
    "5-taints": (one_device(taints=taints(5)), False, True),
    "17-taints": (one_device(taints=taints(17)), False, False),
    "9-counter-sets": (b.resource_slice([], sharedCounters=counter_sets(9)), True, False),
    "empty-counter-set": (b.resource_slice([], sharedCounters=[{"name": "s", "counters": {}}]), False, False),
    "taint-key": (one_device(taints=[{"key": "a b", "effect": "NoSchedule"}]), False, False),
    "binding": (one_device(bindingConditions=["A"], bindingFailureConditions=["B"]), True, True),
    "binding-alone": (one_device(bindingConditions=["A"]), False, False),
    "binding-overlap": (one_device(bindingConditions=["A"], bindingFailureConditions=["A"]), False, False),
    "rule-effect-none": (rule(effect="None"), False, True),
    "rule-value": (rule(value="a/b"), False, False),
    "toleration-key": (b.claim("c", b.ask(tolerations=[{"key": "a b", "operator": "Exists"}])), False, False),
}


@pytest.mark.parametrize("name", CASES)
def test_which_releases_accept_the_object(name):
    plain, *expected = CASES[name]
    answers = [
        admit(plain["kind"], plain, Release.of(each, GATES), is_strict=True) for each in ("1.34", "1.35")
    ]
    assert [not isinstance(each, Refusal) for each in answers] == expected


def test_the_real_api_server_of_1_34_agrees(start_cluster):
    gates = ",".join(f"{name}=true" for name in (*GATES, "DRAResourceClaimDeviceStatus"))
    cluster = start_cluster(f"--feature-gates={gates}", "--runtime-config=resource.k8s.io/v1alpha3=true")
    paths = {
        "ResourceSlice": "v1/resourceslices",
        "ResourceClaim": "v1/namespaces/default/resourceclaims",
        "DeviceTaintRule": "v1alpha3/devicetaintrules",
    }

    def is_accepted(plain):
        path = paths[plain["kind"]]
        body = plain | {"apiVersion": f"resource.k8s.io/{path.partition('/')[0]}"}
        try:
            cluster.request("POST", f"/apis/resource.k8s.io/{path}?dryRun=All", body)
        except ApiError as refusal:
            assert refusal.status == 422, refusal
            return False
        return True

    assert {name: is_accepted(case[0]) for name, case in CASES.items()} == {
        name: case[1] for name, case in CASES.items()
    }
