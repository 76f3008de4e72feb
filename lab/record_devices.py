"""Plays device scenarios on a real kube-scheduler and writes what it allocated. See docs/lab.md."""

import argparse
import json
import re
import sys
import time
from collections import Counter
from pathlib import Path

import yaml
from controlplane import ApiError, ControlPlane, fetch, version_of, wait_for

GATES = dict.fromkeys(
    (
        "DRAAdminAccess",
        "DRAPrioritizedList",
        "DRAPartitionableDevices",
        "DRAConsumableCapacity",
        "DRADeviceTaints",
    ),
    True,
)
METRICS_PORT = 10259
MERGE = "application/merge-patch+json"
PODS = "/api/v1/namespaces/default/pods"
PATHS = {
    "ResourceClaim": "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims",
    "ResourceSlice": "/apis/resource.k8s.io/v1/resourceslices",
    "DeviceClass": "/apis/resource.k8s.io/v1/deviceclasses",
    "Node": "/api/v1/nodes",
}
CLAIMS = PATHS["ResourceClaim"]
MARKER_SPECS = {
    "ResourceSlice": {
        "driver": "marker.example.com",
        "allNodes": True,
        "pool": {"name": "marker", "resourceSliceCount": 1},
    }
}
EVENTS_HANDLED = re.compile(
    r'^scheduler_event_handling_duration_seconds_count\{event="(?:.*/)?(\w+)"\} (\d+)', re.M
)
HELD_BACK = 'scheduler_pending_pods{queue="gated"} 1\n'
RESULT_KEYS = ("request", "driver", "pool", "device", "adminAccess", "consumedCapacity")


def gates_flag(gates):
    return "--feature-gates=" + ",".join(f"{name}={str(on).lower()}" for name, on in gates.items())


def control_plane(gates):
    return ControlPlane(
        gates_flag(gates), "--runtime-config=resource.k8s.io/v1alpha3=true"
    )  # for DRADeviceTaints


def start_scheduler(plane, gates):
    """A scheduler with readable metrics and no rate limit to speak of, which is slow to retry a pod."""
    config = plane.folder / "scheduler.json"
    config.write_text(
        json.dumps(
            {
                "apiVersion": "kubescheduler.config.k8s.io/v1",
                "kind": "KubeSchedulerConfiguration",
                "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
                "podInitialBackoffSeconds": 600,
                "podMaxBackoffSeconds": 600,
            }
        )
    )
    process = plane.start_scheduler(
        f"--config={config}",
        gates_flag({**gates, "SchedulerPopFromBackoffQ": False}),
        "--bind-address=127.0.0.1",
        f"--secure-port={METRICS_PORT}",
        "--authorization-always-allow-paths=/metrics,/readyz",
    )
    wait_for(lambda: fetch(METRICS_PORT, "/readyz") == "ok", "kube-scheduler")
    return process


def poll(check, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.1)
    return value


class Recorder:
    def __init__(self, plane):
        self.api = plane.call
        self._changed, self._events = set(), Counter()
        self.api(
            "PATCH",
            "/api/v1/namespaces/default",
            {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}},
            MERGE,
        )

    def play(self, step):
        ((verb, argument),) = step.items()
        result = {"error": None, "node": None, "message": None}
        try:
            result.update(getattr(self, verb)(argument) or {})
        except ApiError as refusal:
            result["error"] = str(refusal)
        return {
            **result,
            "claims": {
                claim["metadata"]["name"]: [
                    {key: device[key] for key in RESULT_KEYS if device.get(key)}
                    for device in claim["status"]["allocation"]["devices"].get("results", [])
                ]
                for claim in self.claims()
                if "allocation" in claim["status"]
            },
        }

    def schedule(self, pod):
        self.catch_up()
        name = self.api("POST", PODS, pod)["metadata"]["name"]
        self._events["UnschedulablePodDelete"] += 1  # every pod leaves the queue once: bound or deleted
        time.sleep(0.1)
        outcome = poll(lambda: self._outcome(name), f"a verdict on pod {name}")
        if "node" in outcome:
            self._changed.add("ResourceClaim")
        else:
            self.delete(name)
        return outcome

    def delete(self, name):
        uid = self.api("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")["metadata"]["uid"]
        for claim in self.claims():
            users = claim["status"].get("reservedFor", [])
            others = [user for user in users if user["uid"] != uid]
            if others != users:
                path = f"{CLAIMS}/{claim['metadata']['name']}"
                status = {"reservedFor": others} if others else {"reservedFor": None, "allocation": None}
                self.api("PATCH", f"{path}/status", {"status": status}, MERGE)
                if not others:
                    self.api("PATCH", path, {"metadata": {"finalizers": None}}, MERGE)
                self._changed.add("ResourceClaim")

    def apply(self, item):
        path, name = PATHS[item["kind"]], item["metadata"]["name"]
        self._changed.add(item["kind"])
        try:
            self.api("POST", path, item)
            self._events[f"{item['kind']}Add"] += 1
        except ApiError as refusal:
            if refusal.status != 409:
                raise
            metadata = self.api("GET", f"{path}/{name}")["metadata"]
            self.api("PUT", f"{path}/{name}", {**item, "metadata": {**metadata, **item["metadata"]}})

    def claims(self):
        return self.api("GET", CLAIMS)["items"]

    def clear(self):
        self.catch_up()
        self.api("DELETE", f"{PODS}?gracePeriodSeconds=0")
        for claim in self.claims():
            if claim["metadata"].get("finalizers"):
                self.api(
                    "PATCH",
                    f"{CLAIMS}/{claim['metadata']['name']}",
                    {"metadata": {"finalizers": None}},
                    MERGE,
                )
        self._events["NodeDelete"] += len(self.api("GET", PATHS["Node"])["items"])
        for path in PATHS.values():
            self.api("DELETE", path)
        self._changed.update(PATHS)
        self.catch_up()

    def catch_up(self):
        """Watches are ordered: a scheduler that handled a marker saw all earlier changes of its kind."""
        markers = {}
        for kind in self._changed:
            marker = {
                "metadata": {"name": f"marker-{self._events.total()}"},
                "spec": MARKER_SPECS.get(kind, {}),
            }
            markers[kind] = f"{PATHS[kind]}/{self.api('POST', PATHS[kind], marker)['metadata']['name']}"
            self._events[f"{kind}Add"] += 1
        self._changed.clear()
        if "Node" in markers:  # the only marker that would show in a result
            self.api("DELETE", markers.pop("Node"))
            self._events["NodeDelete"] += 1

        def handled():
            return Counter(
                {event: int(n) for event, n in EVENTS_HANDLED.findall(fetch(METRICS_PORT, "/metrics"))}
            )

        poll(lambda: handled() >= self._events, "the scheduler's caches")
        for path in markers.values():
            self.api("DELETE", path)

    def _outcome(self, name):
        pod = self.api("GET", f"{PODS}/{name}")
        if node := pod["spec"].get("nodeName"):
            return {"node": node}
        for condition in pod["status"].get("conditions", []):
            if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
                return {"message": condition["message"]}
        # A pod with a missing claim is kept out of the queue, and gets no condition.
        return {"message": None} if HELD_BACK in fetch(METRICS_PORT, "/metrics") else None


def record(recorder, scenario):
    try:
        for item in scenario["objects"]:
            recorder.apply(item)
        return [recorder.play(step) for step in scenario["steps"]]
    finally:
        recorder.clear()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scenarios", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    version = version_of("kube-scheduler")
    by_gates, failures = {}, 0
    for path in options.scenarios:
        scenario = yaml.safe_load(path.read_text())
        by_gates.setdefault(frozenset(scenario.get("featureGates", GATES).items()), {})[path.stem] = scenario
    for gates, scenarios in by_gates.items():
        with control_plane(dict(gates)) as plane:
            start_scheduler(plane, dict(gates))
            recorder = Recorder(plane)
            for name, scenario in scenarios.items():
                try:
                    result = {"scheduler": version, "steps": record(recorder, scenario)}
                except (ApiError, TimeoutError) as error:
                    failures += 1
                    print(name, f"FAILED: {error!r}", flush=True)
                else:
                    (options.out / f"{name}.json").write_text(json.dumps(result))
                    print(name, "recorded", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
