import pytest

from kubeallot.api.errors import InputError
from kubeallot.apiserver.devices.manifest import apply_manifest
from kubeallot.dra.failure import FailureCause
from tests.dra import builders as b

NODE = b.node()
TWO_GPUS = b.resource_slice(b.gpus(2))
TEMPLATE = b.api_object("ResourceClaimTemplate", "t", {"spec": b.claim("", b.ask())["spec"]})


def place(devices, pod, node=NODE):
    decision = devices.fit(pod, node)
    assert devices.hold(pod, decision) == (decision.failure is None)
    return b.picked(decision)


def test_a_pod_without_claims_fits():
    assert b.cluster().fit(b.pod(), NODE).refusal is None


def test_each_replica_gets_its_own_claim_from_a_template():
    devices, replica = b.cluster(TWO_GPUS, TEMPLATE), b.pod(template="t")
    assert [place(devices, replica) for _ in range(3)] == [["g0"], ["g1"], None]
    assert list(devices.claims) == ["default/pod-gpu", "default/pod-gpu-2"]
    devices.release_pod(replica)
    assert not devices.claims and not devices.tracker.snapshot().by_device


def test_a_pod_uses_the_claim_that_its_status_names():
    status = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "made"}]}
    decision = b.cluster(TWO_GPUS, TEMPLATE, b.holder("made", "g1")).fit(
        b.pod(template="t", status=status), NODE
    )
    assert ([claim.name for claim in decision.claims], decision.decided) == (["made"], {})


def test_a_shared_claim_ties_its_pods_to_the_node_until_the_last_is_gone():
    devices = b.cluster(TWO_GPUS, b.resource_slice(b.gpus(1), "t", node="m", pool="q"), b.claim("c", b.ask()))
    first, second, third = (b.pod("c", name=name) for name in "xyz")
    assert (place(devices, first), place(devices, second)) == (["g0"], [])
    devices.release_pod(first)
    assert devices.fit(third, b.node("m")).refusal.message == "resourceclaim not available on the node"
    devices.release_pod(second)
    assert place(devices, third, b.node("m")) == ["g0"]


def test_a_claim_named_twice_is_allocated_once_with_a_warning():
    decision = b.cluster(TWO_GPUS, b.claim("c", b.ask())).fit(b.pod("c", "c"), NODE)
    assert (b.picked(decision), len(decision.claims)) == (["g0"], 1)
    assert "names twice" in decision.warnings[0]


def test_a_decision_holds_nothing_and_cannot_be_held_once_overtaken():
    devices = b.cluster(TWO_GPUS, b.claim("c", b.ask()), b.claim("d", b.ask()))
    one, other = devices.fit(b.pod("c"), NODE), devices.fit(b.pod("d"), NODE)
    assert b.picked(one) == b.picked(other) == ["g0"]
    assert (devices.hold(b.pod("c"), one), devices.hold(b.pod("d"), other)) == (True, False)
    assert place(devices, b.pod("d")) == ["g1"]


@pytest.mark.parametrize(
    ("objects", "pod", "message"),
    [
        ([], b.pod("c"), 'could not find ResourceClaim "default/c"'),
        ([], b.pod(template="t"), 'pod "default/pod": ResourceClaim not created yet'),
        ([b.claim("c", b.ask(deviceClassName="x"))], b.pod("c"), "request r0: device class x does not exist"),
        (
            [b.claim("c") | {"metadata": {"name": "c", "deletionTimestamp": "2026-01-01T00:00:00Z"}}],
            b.pod("c"),
            'resourceclaim "c" is being deleted',
        ),
    ],
)
def test_what_a_pod_names_must_exist(objects, pod, message):
    decision = b.cluster(*objects).fit(pod, NODE)
    assert decision.failure.cause is FailureCause.UNRESOLVED
    assert (decision.refusal.reason, decision.refusal.message) == ("Unschedulable", message)


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_beta_dumps_read_as_v1(version):
    devices, claim = b.gpus(3), b.claim("c", b.ask(2, f"{b.ATTRIBUTES}.index > 0"))
    if version == "v1beta1":
        devices = [{"name": each.pop("name"), "basic": each} for each in devices]
        (request,) = claim["spec"]["devices"]["requests"]
        request.update(request.pop("exactly"))
    objects = [
        each | {"apiVersion": f"resource.k8s.io/{version}"} for each in (b.resource_slice(devices), claim)
    ]
    assert b.picked(b.fit(*objects)) == ["g1", "g2"]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({}, None),
        ({"driver": b.DRIVER, "device": "g0"}, ["g1"]),
        ({"pool": "another"}, ["g0"]),
        ({"deviceClassName": "gpu", "selectors": b.selectors(f"{b.ATTRIBUTES}.index == 0")}, ["g1"]),
    ],
)
def test_a_taint_rule_taints_the_devices_that_it_selects(selector, expected):
    rule = b.api_object("DeviceTaintRule", "r", {"deviceSelector": selector, "taint": b.TAINTED[0]})
    assert b.picked(b.fit(TWO_GPUS, rule, b.claim("c", b.ask()))) == expected


def test_a_manifests_claims_go_in_its_namespace_without_their_status():
    devices = b.cluster(TWO_GPUS)
    apply_manifest(devices, b.documents(b.holder("c", "g1"), {"kind": "Service"}), "team")
    assert place(devices, b.pod("c", metadata={"name": "x", "namespace": "team"})) == ["g0"]


def test_a_manifest_cannot_change_an_allocated_claim():
    devices = b.cluster(TWO_GPUS, b.holder("c", "g1"))
    apply_manifest(devices, b.documents(b.claim("c", b.ask(2))))
    decision = devices.fit(b.pod("c"), NODE)
    assert decision.decided == {}
    assert "stays as it is" in decision.warnings[0]


@pytest.mark.parametrize(
    ("labels", "warnings"), [({}, 1), ({"resource.kubernetes.io/admin-access": "true"}, 0)]
)
def test_admin_access_needs_a_labelled_namespace(labels, warnings):
    devices = b.cluster(TWO_GPUS)
    namespaces = [{"kind": "Namespace", "metadata": {"name": "default", "labels": labels}}]
    apply_manifest(
        devices, b.documents(b.claim("c", b.ask(adminAccess=True))), namespaces=b.documents(*namespaces)
    )
    assert len(devices.fit(b.pod("c"), NODE).warnings) == warnings


def test_an_invalid_manifest_is_an_input_error():
    with pytest.raises(InputError, match=r"objects.yaml: .*selectors\[0\].*compilation failed"):
        apply_manifest(b.cluster(), b.documents(b.claim("c", b.ask(where="device.model"))))
    with pytest.raises(InputError, match="--feature-gates DRAPrioritizedList=true"):
        claim = b.claim("c", [b.ask()])
        apply_manifest(b.cluster(version="1.35", gates={"DRAPrioritizedList": False}), b.documents(claim))


def test_a_malformed_object_is_named_with_its_file_and_field():
    with pytest.raises(InputError) as caught:
        b.cluster(b.resource_slice([b.shared("g", "lots")]))
    error = caught.value
    assert (error.file, error.subject) == ("objects.yaml", "ResourceSlice s")
    assert error.field.startswith("spec.devices[0].capacity")
