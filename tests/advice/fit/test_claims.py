"""Claims in `fit`, and pools in `status`."""

import pytest

from tests.advice.fit.snapshots import burstable, remedy, said
from tests.dra.builders import api_object, ask, claim, gpus, holder, resource_slice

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
    assert "default/trainer has left" in remedy(result, "move")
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
