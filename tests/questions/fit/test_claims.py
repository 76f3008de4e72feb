"""Claims in `fit`, and pools in `status`."""

import pytest

from tests.dra.builders import ATTRIBUTES, api_object, ask, claim, device, gpus, holder, resource_slice
from tests.questions.fit.snapshots import burstable, said

FIRST, ANY = f"{ATTRIBUTES}.index == 0", f"{ATTRIBUTES}.index >= 0"
TEMPLATE = api_object("ResourceClaimTemplate", "one-gpu", {"spec": claim("any", ask())["spec"]})


def user(name, **entry):
    return burstable(name, 1, resourceClaims=[{"name": "gpu", **entry}])


def held_by(pod_name, device):
    held = holder(f"{pod_name}-gpu", device)
    held["status"]["reservedFor"] = [{"name": pod_name, "uid": f"uid-{pod_name}", "resource": "pods"}]
    return held


@pytest.fixture
def two_gpus(folder):
    """A running pod holds the first."""
    folder.node("n", pods=[user("trainer", resourceClaimName="trainer-gpu")])
    return folder.add(api_object("DeviceClass", "gpu", {}), resource_slice(gpus(2)), held_by("trainer", "g0"))


def test_the_devices_picked_are_shown(two_gpus):
    manifest = [user("new", resourceClaimTemplateName="one-gpu"), TEMPLATE]
    result = two_gpus.fit(manifest).result
    assert (result["verdict"], [each["device"] for each in result["claims"]["picked"]]) == (
        "Admitted",
        ["g1"],
    )
    assert "gpu.example.com/p/g1" in two_gpus.text(manifest).out
    assert "Only the scheduler allocates claims" in said(
        two_gpus.fit(manifest, "--node", "n").result, "warnings"
    )


@pytest.mark.parametrize("flags", [(), ("--node", "n")])
def test_a_pod_without_its_devices_is_unschedulable(two_gpus, flags):
    manifest = [user("new", resourceClaimName="both"), claim("both", ask(2))]
    result = two_gpus.fit(manifest, *flags).result
    assert (result["verdict"], result["reason"]) == ("Rejected", "Unschedulable")
    assert result["message"] == "cannot allocate all claims"
    assert result["claims"]["requests"][0]["ruledOut"][0]["claims"] == ["default/trainer-gpu"]
    assert "Moving default/trainer off n would have helped" in said(result, "warnings")
    assert "held by default/trainer-gpu" in two_gpus.text(manifest, *flags).out


def test_trying_a_move_frees_no_device_for_good(two_gpus):
    run = two_gpus.fit([user("new", resourceClaimName="both"), claim("both", ask(2))], "--replicas", 2)
    assert run.json["summaries"][0]["replicas"]["admitted"] == 0


def test_a_running_pod_does_not_compete_for_its_own_device(two_gpus):
    result = two_gpus.add(holder("other", "g1")).fit("trainer").result
    assert [each["device"] for each in result["claims"]["picked"]] == ["g0"]


def test_replicas_share_the_devices_that_all_nodes_reach(folder):
    everywhere = resource_slice(gpus(3), allNodes=True)
    del everywhere["spec"]["nodeName"]
    folder.node("n1").node("n2").add(api_object("DeviceClass", "gpu", {}), everywhere, TEMPLATE)
    run = folder.fit(user("new", resourceClaimTemplateName="one-gpu"), "--replicas", 5)
    assert [each["replicas"] for each in run.json["results"]] == [2, 1]


def test_status_shows_pools_and_flags_a_device_held_twice(two_gpus):
    two_gpus.add(holder("rival", "g0"))
    (pool,) = two_gpus.run("status", "-o", "json").json["pools"]
    assert [(each["name"], each["state"], each["conflict"]) for each in pool["devices"]] == [
        ("g0", "Held", True),
        ("g1", "Free", False),
    ]
    assert "CONFLICT" in two_gpus.run("status", "n").out


def test_status_counts_many_devices_by_pool(folder):
    folder.node("n").add(resource_slice(gpus(120)), holder("one", "g7"), holder("two", "g7"))
    out = folder.run("status").out
    assert "gpu.example.com/p   120       119    1" in out
    assert "held by more than one claim" in out
    assert "g119" in folder.run("status", "-o", "wide").out


@pytest.fixture
def one_odd_node(folder):
    """The device of m lacks the attribute that the claim reads."""
    folder.node("m").node("n").add(api_object("DeviceClass", "gpu", {}), resource_slice(gpus(2)))
    return folder.add(resource_slice([device("bare")], "odd", "m", "q"), claim("c", ask(where=FIRST)))


def test_a_selector_error_on_one_node_keeps_the_pod_from_all(one_odd_node):
    run = one_odd_node.fit(user("new", resourceClaimName="c"), "--replicas", 2)
    culprit, other = run.json["results"]
    assert (run.status, other["verdict"], other["reason"]) == (1, "Rejected", "Unschedulable")
    assert other["message"] == culprit["message"]
    assert "error on m" in other["explanation"]
    assert "gpu.example.com/q/bare" in one_odd_node.text(user("new", resourceClaimName="c")).out


def test_a_selector_error_does_not_count_on_a_node_that_is_not_tried(one_odd_node):
    one_odd_node.objects[2]["metadata"]["labels"] = {"good": "yes"}
    assert one_odd_node.fit(user("new", resourceClaimName="c"), "--node", "n").status == 0
    picky = user("new", resourceClaimName="c")
    picky["spec"]["nodeSelector"] = {"good": "yes"}
    assert one_odd_node.fit(picky).status == 0


def test_a_selector_error_at_a_later_replica_ends_the_count(folder):
    template = api_object("ResourceClaimTemplate", "t", {"spec": claim("any", ask(where=ANY))["spec"]})
    folder.node("m").node("n").add(api_object("DeviceClass", "gpu", {}), resource_slice(gpus(4)), template)
    folder.add(resource_slice([*gpus(1), device("bare")], "odd", "m", "q"))
    run = folder.fit(user("new", resourceClaimTemplateName="t"), "--replicas", 5)
    assert run.json["summaries"][0]["replicas"]["admitted"] == 1


@pytest.mark.parametrize("entry", [{"resourceClaimName": "lost"}, {"resourceClaimTemplateName": "one-gpu"}])
def test_a_running_pod_whose_claim_is_not_in_the_input_is_named(folder, entry):
    folder.node("n", pods=[user("old", **entry)])
    folder.add(api_object("DeviceClass", "gpu", {}), resource_slice(gpus(1)), TEMPLATE)
    result = folder.fit(user("new", resourceClaimTemplateName="one-gpu")).result
    for answer in (result, folder.run("status", "-o", "json").json):
        assert "no allocation for a claim of default/old" in said(answer, "assumptions")


def test_a_complete_input_needs_no_assumption(two_gpus):
    assert two_gpus.fit([user("new", resourceClaimName="c"), claim("c", ask())]).result["assumptions"] == []
    assert two_gpus.run("status", "-o", "json").json["assumptions"] == []


def test_an_input_without_devices_says_how_to_dump_them(folder):
    result = folder.node("n").fit([user("new", resourceClaimName="c"), claim("c", ask())]).result
    assert "kubectl get deviceclasses,resourceslices" in said(result, "assumptions")


def test_a_quota_on_devices_stops_the_claim_of_a_second_replica(two_gpus):
    hard = {"gpu.deviceclass.resource.k8s.io/devices": "1"}
    two_gpus.add(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}}
    )
    template = api_object("ResourceClaimTemplate", "t", {"spec": claim("c", ask())["spec"]})
    manifest = [user("new", resourceClaimTemplateName="t"), template]
    assert two_gpus.fit(manifest).status == 0
    assert "exceeded quota: q" in " ".join(two_gpus.fit(manifest, "--replicas", "2").out.split())


def test_claims_that_a_gate_drops_are_a_warning(two_gpus):
    manifest = [user("new", resourceClaimName="c"), claim("c", ask(9))]
    result = two_gpus.fit(manifest, "--feature-gates", "DynamicResourceAllocation=false").result
    assert "runs without its claims" in said(result, "warnings")


def test_a_user_that_is_listed_without_its_uid_frees_its_device_too(two_gpus):
    del two_gpus.objects[-1]["status"]["reservedFor"][0]["uid"]
    result = two_gpus.fit([user("new", resourceClaimName="both"), claim("both", ask(2))]).result
    assert "Moving default/trainer off n would have helped" in said(result, "warnings")
