"""After `kill -9` the fleet carries on, from its checkpoints or from the API."""

import time
import uuid

import pytest

from kubeallot.api.meta import format_time
from tests.command_line import kubeallot
from tests.fleet.running import PINNING, SMALL, condition, container, pins
from tests.real_cluster import eventually


@pytest.fixture
def names():
    suffix = uuid.uuid4().hex[:6]
    return f"small-{suffix}", f"pinning-{suffix}"


@pytest.fixture
def fleet(new_fleet, names):
    return new_fleet([{"name": names[0], "machine": SMALL}, {"name": names[1], **PINNING}])


def sizes(pod):
    app = pod["status"]["containerStatuses"][0]
    return app["allocatedResources"]["cpu"], app["resources"]


@pytest.mark.parametrize("has_state_dir", [False, True])
def test_every_allocation_and_pin_comes_back(fleet, names, pods, tmp_path, has_state_dir):
    small, pinning = names
    flags = ["--state-dir", tmp_path / "state"] * has_state_dir
    fleet.start(*flags)
    init = [container("2", name="setup", guaranteed=True)]
    pods.run("pinned", pinning, container("2", guaranteed=True, gpus=1), initContainers=init)
    pods.run("blocker", small, container("2"))
    for name in ("first", "second", "reverted", "limited"):
        pods.run(name, small, container("250m", guaranteed=name == "limited"))
    for name in ("second", "first", "reverted"):
        pods.resize(name, requests={"cpu": "2"})
        since = pods.with_condition(name, "PodResizePending", "Deferred")["lastTransitionTime"]
        # Waiting is ordered by this time, which is in whole seconds.
        eventually(lambda since=since: format_time(int(time.time())) > since)
    # Allocated 512Mi, actuated 1Gi, and desired something else again: no status shows all three.
    pods.run("stuck", pinning, {"name": "app", "image": "app:1", "resources": limited("100m", "1Gi")})
    pods.annotate("stuck", {"memory-usage": "600Mi"})
    pods.resize("stuck", **limited("100m", "512Mi"))
    pods.with_condition("stuck", "PodResizeInProgress", "Error")
    pods.resize("stuck", **limited("6", "2Gi"))
    pods.with_condition("stuck", "PodResizePending", "Deferred")
    before = {name: pods.get(name) for name in (pod["metadata"]["name"] for pod in pods.all())}

    fleet.kill()
    pods.resize("reverted", requests={"cpu": "250m"})
    pods.resize("limited", requests={"cpu": "3"}, limits={"cpu": "3"})
    pods.create("new", pinning, container("2", guaranteed=True, gpus=1))
    fleet.start(*flags)

    assert "Waiting" not in fleet.log
    new = pods.in_phase("new", "Running")
    assert (pins(new)["app"]["cpus"], pins(new)["app"]["devices"]) == ("4-5", {"example.com/gpu": ["gpu1"]})
    assert new["status"]["podIP"] not in [pod["status"]["podIP"] for pod in before.values()]
    pods.settled("reverted")
    pods.with_condition("limited", "PodResizePending", "Deferred")
    assert sizes(pods.get("limited")) == sizes(before["limited"])
    for name in ("pinned", "blocker", "first", "second"):
        assert pods.get(name) == before[name]
    pods.delete("limited", force=True)
    pods.delete("blocker")
    assert sizes(pods.settled("second"))[0] == "2"
    assert condition(pods.get("first"), "PodResizePending")["reason"] == "Deferred"
    now, then = (condition(pod, "PodResizeInProgress") for pod in (pods.get("stuck"), before["stuck"]))
    assert (now["message"], now["observedGeneration"]) == (then["message"], 2)
    pods.annotate("stuck", {"memory-usage": "1Mi"})
    assert sizes(pods.when("stuck", lambda pod: not condition(pod, "PodResizeInProgress")))[1] == limited(
        "100m", "512Mi"
    )


def limited(cpu, memory):
    return {"requests": {"cpu": cpu, "memory": "100Mi"}, "limits": {"memory": memory}}


def test_checkpoints_are_the_kubelets_and_bad_ones_are_rebuilt(fleet, names, pods, tmp_path):
    small, pinning = names
    state = tmp_path / "state"
    fleet.start("--state-dir", state)
    first = pods.run("a", pinning, container("2", guaranteed=True, gpus=1))
    pods.run("grows", small)
    assert kubeallot("checkpoint", "verify", state / pinning).status == 0

    # With the annotations gone, only the checkpoints know. One of them is damaged.
    fleet.kill()
    pods.annotate("a", {"pins": None, "allocation": None})
    (state / small / "allocated_pods_state").write_text("{")
    fleet.start("--state-dir", state)
    assert pins(pods.when("a", pins)) == pins(first)
    assert "rebuilt from the API" in fleet.log
    assert (state / small / "allocated_pods_state.backup-1").read_text() == "{"

    # A run without the folder leaves it out of date.
    fleet.kill()
    fleet.start()
    pods.resize("grows", requests={"cpu": "3"})
    pods.settled("grows")
    fleet.kill()
    pods.resize("grows", requests={"cpu": "5"})
    fleet.start("--state-dir", state)
    pods.with_condition("grows", "PodResizePending", "Infeasible")
    assert sizes(pods.get("grows"))[0] == "3"


def test_what_happened_meanwhile_is_caught_up_with(fleet, names, pods):
    small, pinning = names
    fleet.start()
    pods.run("deleted", small)
    pods.run("timed", small, restartPolicy="Never")
    pods.run("spoilt", pinning, container(guaranteed=True))
    fleet.kill()
    pods.delete("deleted")
    pods.create("unborn", small)
    pods.delete("unborn")
    pods.annotate("timed", {"run-time": "100ms"})
    pods.annotate("spoilt", {"pins": '{"app":{"cpus":"99"}}', "allocation": "["})
    fleet.start()
    pods.wait_until_gone("deleted")
    pods.wait_until_gone("unborn")
    pods.in_phase("timed", "Succeeded")
    assert "cannot give out CPUs 99" in fleet.log
    pods.run("after", pinning, container(guaranteed=True))
    assert pods.get("spoilt")["status"]["phase"] == "Running"
