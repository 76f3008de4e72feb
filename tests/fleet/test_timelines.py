"""Timelines that a real kubelet played, played through the API on a fleet."""

import copy

import pytest

from tests import recorded
from tests.fleet.running import FleetProcess, Pods, pins
from tests.real_cluster import ApiError, eventually
from tests.recorded_views import replay_view

# These show what comes of a restarted kubelet admitting its running pods again, which a fleet does not do.
READMISSIONS = ("rule-restart-with-init-memory", "report-129078-whole-cores-restart")


def is_playable(case):
    return case["name"] not in READMISSIONS and not any("wait" in step for step in case["scenario"]["steps"])


FILES = ("resize-lab", "resize-base", "topology-lab", "topology-base")
CASES = [case for file in FILES for case in recorded.load(file) if is_playable(case)]
SAMPLE = [
    case
    for number, case in enumerate(CASES)
    if case["name"].startswith(("rule-", "report-")) or number % 12 == 0
]
BY_NODE = {f"node-{number}": case for number, case in enumerate(SAMPLE)}


@pytest.fixture(scope="module")
def plane(start_cluster):
    """As in the lab, a pod states its own priority and overhead."""
    return start_cluster("--disable-admission-plugins=Priority,RuntimeClass,DefaultTolerationSeconds")


def has_restart(case):
    return any("restart" in step for step in case["scenario"]["steps"])


@pytest.fixture(scope="module")
def steady_fleet(plane, tmp_path_factory):
    yield from running_fleet(plane, tmp_path_factory, restarts=False)


@pytest.fixture(scope="module")
def restarted_fleet(plane, tmp_path_factory):
    """A restart registers each of a fleet's nodes again, so the few that need one are kept apart."""
    yield from running_fleet(plane, tmp_path_factory, restarts=True)


@pytest.fixture
def fleet(request, case):
    return request.getfixturevalue("restarted_fleet" if has_restart(case) else "steady_fleet")


def running_fleet(plane, tmp_path_factory, restarts):
    # The recordings leave out ephemeral storage, which depends on the disk of the machine that made them.
    shared_fields = {"version": "1.34", "capacity": {"ephemeral-storage": 0}}
    groups = [
        {"name": node, **shared_fields, **case["scenario"]["node"]}
        for node, case in BY_NODE.items()
        if has_restart(case) == restarts
    ]
    with FleetProcess(tmp_path_factory.mktemp("fleet"), groups, "--kubeconfig", plane.kubeconfig()) as shared:
        yield shared.start()


class Player:
    def __init__(self, plane, fleet, node, devices):
        self.plane, self.fleet, self.node, self.pods = plane, fleet, node, Pods(plane)
        self.numa_of = {
            (kind, each["id"]): each.get("numa", -1) for kind in devices for each in devices[kind]
        }
        self.usages = {}

    def play(self, step):
        ((verb, argument),) = step.items()
        try:
            getattr(self, verb)(argument)
        except ApiError as refusal:
            return refusal.message
        return None

    def create(self, pod):
        pod = copy.deepcopy(pod)
        pod["spec"]["nodeName"] = self.node
        for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
            container["image"] = "app:1"
        self.plane.request("POST", self.pods.path, pod)

    def resize(self, change):
        self.plane.request("PATCH", f"{self.pods.path}/{change['pod']}/resize", change["patch"])

    def delete(self, name):
        self.pods.delete(name)

    def complete(self, name):
        """The run time is taken away again, so that containers which restart then run on."""

        def runs(pod):
            statuses = pod["status"].get("containerStatuses", [])
            return {each["containerID"] for each in statuses if "running" in each["state"]}

        before = runs(self.pods.get(name))
        self.pods.annotate(name, {"run-time": "0s"})
        self.pods.when(name, lambda pod: before.isdisjoint(runs(pod)))
        self.pods.annotate(name, {"run-time": None})

    def restart(self, _):
        """Events that a killed fleet has not written are lost, and the next step may need any of them."""
        eventually(lambda: self.fleet.metric("kubeallot_fleet_queued_writes", queue="events") == 0)
        self.fleet.kill()
        self.fleet.start()

    def usage(self, use):
        parts = self.usages.setdefault(use["pod"], [])
        parts.append(f"{use['container']}={use['memory']}")
        self.pods.annotate(use["pod"], {"memory-usage": ",".join(parts)})

    def observe(self, error):
        """In the lab's form, with all the events so far."""
        fields = ("type", "reason", "message")
        events = [
            {"pod": each["involvedObject"]["name"], **only(each, fields)} for each in self.pods.events()
        ]
        pods = {pod["metadata"]["name"]: self.view(pod) for pod in self.pods.all()}
        return {"error": error, "pods": pods, "events": events}

    def view(self, pod):
        status = pod["status"]
        view = only(status, ("phase", "reason", "message"))
        if status["phase"] != "Running":
            return view
        held = pins(pod) if "kubeallot.dev/pins" in pod["metadata"].get("annotations", ()) else {}
        containers = status.get("initContainerStatuses", []) + status["containerStatuses"]
        return view | {
            "qosClass": status["qosClass"],
            "generation": status["observedGeneration"],
            "conditions": [each for each in status["conditions"] if each["type"].startswith("PodResize")],
            "containers": {
                each["name"]: self.container_view(each, held.get(each["name"], {}))
                for each in containers
                if "running" in each["state"]
            },
        }

    def container_view(self, status, held):
        view = {key: status.get(key, {}) for key in ("allocatedResources", "resources", "restartCount")}
        devices = held.get("devices", {})
        nodes = {kind: sorted(self.numa_of[kind, each] for each in ids) for kind, ids in devices.items()}
        return view | only(held, ("cpus", "memoryNodes")) | ({"deviceNodes": nodes} if nodes else {})


def only(fields, names):
    return {name: fields[name] for name in names if name in fields}


@pytest.mark.parametrize(("node", "case"), BY_NODE.items(), ids=[case["name"] for case in SAMPLE])
def test_the_api_shows_what_it_showed_with_a_real_kubelet(plane, fleet, node, case):
    scenario, record = case["scenario"], case["recorded"]
    allocatable = plane.request("GET", f"/api/v1/nodes/{node}")["status"]["allocatable"]
    player, events = Player(plane, fleet, node, scenario["node"].get("devices", {})), []
    for step, recorded_step in zip(scenario["steps"], record["steps"], strict=False):
        events += recorded_step["events"]
        expected = replay_view(record | {"steps": [recorded_step | {"events": events}]})
        error = player.play(step)

        def agrees(error=error, expected=expected):
            assert replay_view({"allocatable": allocatable, "steps": [player.observe(error)]}) == expected
            return True

        eventually(agrees)
