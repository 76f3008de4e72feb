"""What a fleet writes about pods. Each test has a node of its own in one shared fleet."""

import itertools
import json

import pytest

from tests.fleet.running import PINNING, SMALL, FleetProcess, condition, container, pins
from tests.real_cluster import eventually

VERSIONS = ("1.34", "1.35", "1.36", "1.37")
GROUPS = [
    {"name": "small", "count": 30, "machine": SMALL},
    {"name": "pinning", **PINNING},
    *({"name": f"v{version}", "version": version, "machine": SMALL} for version in VERSIONS),
]
_numbers = itertools.count()


@pytest.fixture(scope="module", autouse=True)
def fleet(plane, tmp_path_factory):
    with FleetProcess(tmp_path_factory.mktemp("fleet"), GROUPS, "--kubeconfig", plane.kubeconfig()) as shared:
        yield shared.start()


@pytest.fixture
def node():
    return f"small-{next(_numbers)}"


def app(pod):
    return pod["status"]["containerStatuses"][0]


def test_a_pod_becomes_ready_with_the_status_that_a_kubelet_writes(plane, pods, node):
    init = [container(name="setup"), container(name="proxy", restartPolicy="Always")]
    pods.create("a", node, container("1500m"), initContainers=init)
    plane.kubectl("-n", pods.namespace, "wait", "pod/a", "--for=condition=Ready", "--timeout=60s")
    pod = pods.get("a")
    status = pod["status"]
    assert (status["phase"], status["observedGeneration"], status["qosClass"]) == ("Running", 1, "Burstable")
    assert status["startTime"] and status["podIPs"] == [{"ip": status["podIP"]}]
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    assert [(each["type"], each["status"]) for each in status["conditions"]] == [
        (each, "True") for each in kinds
    ]
    sizes = {"cpu": "1500m", "memory": "1Gi"}
    assert (app(pod)["allocatedResources"], app(pod)["resources"]) == (sizes, {"requests": sizes})
    assert app(pod)["ready"] and app(pod)["started"] and app(pod)["state"]["running"]["startedAt"]
    setup, proxy = status["initContainerStatuses"]
    assert (setup["state"]["terminated"]["reason"], setup["ready"], setup["started"]) == (
        "Completed",
        True,
        False,
    )
    assert proxy["state"].keys() == {"running"}
    assert pods.run("b", node)["status"]["podIP"] != status["podIP"]


def test_a_pod_that_does_not_fit_is_rejected(pods, node):
    pods.create("big", node, container("5"))
    status = pods.in_phase("big", "Failed")["status"]
    message = "Node didn't have enough resource: cpu, requested: 5000, used: 0, capacity: 4000"
    assert (status["reason"], status["message"]) == ("OutOfcpu", f"Pod was rejected: {message}")
    assert "conditions" not in status and "podIP" not in status
    event = pods.event("big", "OutOfcpu")
    assert (event["type"], event["message"], event["source"]["host"]) == ("Warning", message, node)


def test_a_resize_is_deferred_and_goes_through_once_there_is_room(plane, pods, node, fleet):
    before = pods.run("a", node, container("1"))
    pods.run("b", node, container("2"))
    patch = json.dumps({"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "3"}}}]}})
    plane.kubectl("-n", pods.namespace, "patch", "pod", "a", "--subresource", "resize", "--patch", patch)
    pending = pods.with_condition("a", "PodResizePending", "Deferred")
    assert (
        pending["message"]
        == "Node didn't have enough resource: cpu, requested: 3000, used: 2000, capacity: 4000"
    )
    assert pending["observedGeneration"] == 2
    assert fleet.metric("kubelet_pod_pending_resizes", reason="deferred") >= 1

    pods.delete("b")
    pods.wait_until_gone("b")
    after = pods.settled("a")
    assert app(after)["allocatedResources"]["cpu"] == app(after)["resources"]["requests"]["cpu"] == "3"
    assert (app(after)["containerID"], app(after)["state"]) == (
        app(before)["containerID"],
        app(before)["state"],
    )
    assert condition(after, "Ready")["lastTransitionTime"] == condition(before, "Ready")["lastTransitionTime"]
    eventually(lambda: len(pods.events("a")) == 3)
    assert [each["reason"] for each in pods.events("a")] == [
        "ResizeDeferred",
        "ResizeStarted",
        "ResizeCompleted",
    ]
    assert fleet.metric("kubelet_pod_deferred_accepted_resizes_total") >= 1
    assert (
        fleet.metric("kubelet_container_requested_resizes_total", resource="cpu", operation="increase") >= 1
    )
    assert fleet.metric("kubelet_pod_resize_duration_milliseconds_bucket", success="true", le="+Inf") >= 1


@pytest.mark.parametrize(
    ("version", "verdict", "events"),
    [
        ("1.34", "Infeasible", ["ResizeCompleted"]),
        ("1.35", "Infeasible", ["ResizeInfeasible", "ResizeStarted", "ResizeCompleted"]),
        ("1.36", "Deferred", ["ResizeDeferred", "ResizeStarted", "ResizeCompleted"]),
        ("1.37", "Deferred", ["ResizeDeferred", "ResizeStarted", "ResizeCompleted"]),
    ],
)
def test_each_node_follows_its_own_release(plane, pods, version, verdict, events):
    info = plane.request("GET", f"/api/v1/nodes/v{version}")["status"]["nodeInfo"]
    assert info["kubeletVersion"] == f"v{version}.0"
    pods.run("a", f"v{version}")
    pods.resize("a", requests={"cpu": "5"})
    pods.with_condition("a", "PodResizePending", verdict)
    pods.resize("a", requests={"cpu": "2"})
    pods.settled("a")
    eventually(lambda: [each["reason"] for each in pods.events()] == events)


def test_a_restart_shows_in_the_container_and_a_repeated_event_is_counted(pods, node):
    policy = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]
    first = app(pods.run("a", node, container(resizePolicy=policy)))
    for cpu in ("2", "3"):
        pods.resize("a", requests={"cpu": cpu})
        last = app(pods.settled("a"))
    assert last["restartCount"] == 2 and last["containerID"] != first["containerID"]
    assert last["lastState"]["terminated"]["reason"] == "Completed"
    eventually(lambda: pods.event("a", "Killing")["count"] == 2)
    (killing,) = [each for each in pods.events() if each["reason"] == "Killing"]
    assert killing["involvedObject"]["fieldPath"] == "spec.containers{app}"


def test_a_deleted_pod_reports_its_end_first(plane, pods, node):
    pods.run("a", node)
    plane.request("PATCH", f"{pods.path}/a", {"metadata": {"finalizers": ["example.com/keep"]}})
    pods.delete("a")
    pod = pods.when("a", lambda pod: pod["metadata"]["deletionGracePeriodSeconds"] == 0)
    assert (pod["status"]["phase"], app(pod)["state"]["terminated"]["exitCode"]) == ("Succeeded", 0)
    assert (condition(pod, "Ready")["status"], condition(pod, "Ready")["reason"]) == ("False", "PodCompleted")


def test_readiness_waits_for_its_gates(plane, pods, node):
    pods.run("a", node, readinessGates=[{"conditionType": "example.com/warm"}])
    assert pods.with_condition("a", "Ready", "ReadinessGatesNotReady")["status"] == "False"
    warm = {"type": "example.com/warm", "status": "True"}
    plane.request("PATCH", f"{pods.path}/a/status", {"status": {"conditions": [warm]}})
    assert pods.with_condition("a", "Ready")["status"] == "True"
    assert condition(pods.get("a"), "example.com/warm")["status"] == "True"


def test_a_status_that_someone_else_changed_is_put_right(plane, pods, node):
    pods.run("a", node)
    unready = {"type": "Ready", "status": "False", "reason": "NodeNotReady"}
    plane.request("PATCH", f"{pods.path}/a/status", {"status": {"conditions": [unready]}})
    assert pods.with_condition("a", "Ready")["status"] == "True"


def test_admission_follows_the_nodes_labels(plane, pods, node):
    pods.create("early", node, nodeSelector={"zone": "a"})
    assert pods.in_phase("early", "Failed")["status"]["reason"] == "NodeAffinity"
    plane.kubectl("label", "node", node, "zone=a")
    names = (f"late-{number}" for number in itertools.count())

    def is_admitted():
        pods.create(name := next(names), node, nodeSelector={"zone": "a"})
        return (
            pods.when(name, lambda pod: pod["status"]["phase"] != "Pending")["status"]["phase"] == "Running"
        )

    eventually(is_admitted)


def test_pins_are_an_annotation_that_cannot_be_dictated(pods):
    forged = {"pins": '{"app":{"cpus":"7"}}'}
    first = pods.run("a", "pinning", container("2", guaranteed=True, gpus=1), annotations=forged)
    second = pods.run("b", "pinning", container("2", guaranteed=True))
    assert pins(first) == {
        "app": {
            "cpus": "1-2",
            "numaNodes": [0],
            "memoryNodes": {"memory": [0]},
            "memoryBytes": {"memory": 1 << 30},
            "devices": {"example.com/gpu": ["gpu0"]},
        }
    }
    assert (pins(second)["app"]["cpus"], pins(second)["app"]["numaNodes"]) == ("4-5", [1])
    pods.create("c", "pinning", container("3", guaranteed=True))
    assert pods.in_phase("c", "Failed")["status"]["reason"] == "TopologyAffinityError"
    pods.annotate("a", {"pins": None})
    assert pins(pods.when("a", pins)) == pins(first)


def test_memory_usage_holds_back_a_lower_limit(pods, node):
    pods.run("a", node, container(guaranteed=True), annotations={"memory-usage": "app=900Mi"})
    pods.resize("a", requests={"memory": "500Mi"}, limits={"memory": "500Mi"})
    message = pods.with_condition("a", "PodResizeInProgress", "Error")["message"]
    assert message.startswith("cannot decrease memory limits: ") and f"({900 << 20})" in message
    assert app(pods.get("a"))["resources"]["limits"]["memory"] == "1Gi"
    pods.annotate("a", {"memory-usage": "400Mi"})
    assert app(pods.settled("a"))["resources"]["limits"]["memory"] == "500Mi"


def test_actuation_can_fail_and_be_slow(pods, node):
    pods.run("a", node, annotations={"resize-error": "the runtime is busy"})
    pods.resize("a", requests={"cpu": "2"})
    assert pods.with_condition("a", "PodResizeInProgress", "Error")["message"] == "the runtime is busy"
    assert "the runtime is busy" in pods.event("a", "ResizeError")["message"]
    pods.annotate("a", {"resize-error": None, "resize-delay": "1h"})
    pods.resize("a", requests={"cpu": "3"})
    assert pods.with_condition("a", "PodResizeInProgress")["observedGeneration"] == 3
    slow = app(pods.get("a"))
    assert (slow["allocatedResources"]["cpu"], slow["resources"]["requests"]["cpu"]) == ("3", "1")
    pods.annotate("a", {"resize-delay": "200ms"})
    assert app(pods.settled("a"))["resources"]["requests"]["cpu"] == "3"


def test_the_runtime_can_refuse_a_change_to_the_pod(pods):
    pods.run("a", "v1.36", annotations={"pod-resize-error": "no"})
    pods.resize("a", requests={"cpu": "1100m"})
    assert pods.with_condition("a", "PodResizeInProgress", "Error")["message"].endswith("resize rejected: no")
    pods.delete("a", force=True)


def test_containers_end_after_their_run_time(pods, node):
    small = container("100m")
    pods.create("done", node, small, restartPolicy="Never", annotations={"run-time": "300ms"})
    pods.create("fails", node, small, restartPolicy="Never", annotations={"run-time": "0", "exit-code": "3"})
    two = small, container("100m", name="other")
    pods.create("again", node, *two, annotations={"run-time": "app=100ms", "exit-code": "137"})
    assert app(pods.in_phase("done", "Succeeded"))["state"]["terminated"]["reason"] == "Completed"
    failed = pods.in_phase("fails", "Failed")
    assert (app(failed)["state"]["terminated"]["exitCode"], condition(failed, "Ready")["reason"]) == (
        3,
        "PodFailed",
    )
    again = pods.when("again", lambda pod: app(pod)["restartCount"] >= 2)
    assert app(again)["lastState"]["terminated"]["exitCode"] == 137
    assert again["status"]["containerStatuses"][1]["restartCount"] == 0
    pods.delete("again", force=True)


def test_a_bad_annotation_is_an_event_and_stops_nothing(pods, node):
    pods.run(
        "a", node, annotations={"run-time": "soon", "memory-usage": "ap=1Gi", "resize-error": "still read"}
    )
    eventually(lambda: len(pods.events()) == 2)
    assert {(each["reason"], each["message"]) for each in pods.events()} == {
        ("InvalidAnnotation", 'kubeallot.dev/memory-usage: container "ap" not found (did you mean app?)'),
        (
            "InvalidAnnotation",
            'kubeallot.dev/run-time: "soon" is not a length of time (write 500ms, 30s or 1m30s)',
        ),
    }
    pods.resize("a", requests={"cpu": "2"})
    assert pods.with_condition("a", "PodResizeInProgress", "Error")["message"] == "still read"


@pytest.mark.parametrize("cpu", ["1e9", "1e999"])
def test_a_pod_of_absurd_size_stops_nothing_else(pods, node, cpu):
    pods.create("absurd", node, container(cpu))
    reason = pods.in_phase("absurd", "Failed")["status"]["reason"]
    assert reason == ("UnreadablePod" if cpu == "1e999" else "OutOfcpu")
    pods.run("sane", node)
    pods.resize("sane", requests={"cpu": cpu})
    pods.run("after", node)
    for name in ("absurd", "sane"):
        pods.delete(name)
        pods.wait_until_gone(name)


def test_a_pod_created_again_under_its_name_is_a_new_pod(pods, node):
    pods.run("a", node, container("3"))
    pods.resize("a", requests={"cpu": "4"})
    old = pods.settled("a")
    pods.delete("a", force=True)
    new = pods.run("a", node, container("2"))
    assert app(new)["allocatedResources"]["cpu"] == "2"
    assert new["status"]["podIP"] != old["status"]["podIP"]
    pods.run("b", node, container("2"))


def test_health_and_metrics_are_served_on_loopback(fleet):
    assert fleet.url.startswith("http://127.0.0.1:")
    assert fleet.get("/healthz") == (200, "ok")
    assert fleet.get("/other")[0] == 404
    assert fleet.metric("kubeallot_fleet_nodes") == 35
    assert "# TYPE kubelet_pod_in_progress_resizes gauge" in fleet.get("/metrics")[1]


def test_a_container_becomes_ready_late_after_each_start(pods, node):
    restarting = container(resizePolicy=[{"resourceName": "memory", "restartPolicy": "RestartContainer"}])
    pod = pods.run("a", node, restarting, annotations={"ready-after": "never"})
    assert (app(pod)["started"], app(pod)["ready"]) == (True, False)
    assert condition(pod, "Ready")["message"] == "containers with unready status: [app]"
    pods.annotate("a", {"ready-after": "1s"})
    pods.when("a", lambda pod: condition(pod, "Ready")["status"] == "True")

    pods.annotate("a", {"ready-after": "1h"})
    pods.resize("a", requests={"cpu": "2"})
    assert app(pods.settled("a"))["ready"]
    pods.resize("a", requests={"memory": "2Gi"})
    pod = pods.when("a", lambda pod: app(pod)["restartCount"] == 1 and "running" in app(pod)["state"])
    assert (app(pod)["ready"], condition(pod, "Ready")["status"]) == (False, "False")
    pods.annotate("a", {"ready-after": None})
    pods.when("a", lambda pod: condition(pod, "Ready")["status"] == "True")


def test_a_pod_may_request_ephemeral_storage_up_to_what_is_allocatable(pods, node):
    def asking(amount):
        return {"name": "app", "image": "app:1", "resources": {"requests": {"ephemeral-storage": amount}}}

    pods.run("a", node, asking("80Gi"))
    pods.create("b", node, asking("11Gi"))
    assert pods.in_phase("b", "Failed")["status"]["reason"] == "OutOfephemeral-storage"
