"""Plays scenarios on a real kubelet and writes what it did. docs/lab.md describes both formats."""

import argparse
import copy
import json
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml
from controlplane import ApiError, ControlPlane, version_of
from kubelet import Kubelet
from machine import to_bytes
from runtime import ONCE

CHECKPOINTS = (
    "allocated_pods_state",
    "actuated_pods_state",
    "cpu_manager_state",
    "memory_manager_state",
    "device-plugins/kubelet_internal_checkpoint",
)
QUIET_SECONDS = 3  # the kubelet notices container changes once a second
PATIENCE_SECONDS = 45
FIRST_RETRY_SECONDS = 30  # a restarted kubelet looks at pending resizes only after this long


class Recorder:
    def __init__(self, plane, kubelet):
        self.api, self.kubelet = plane.call, kubelet
        self.space = f"/api/v1/namespaces/{kubelet.name}"
        self.api("POST", "/api/v1/namespaces", {"metadata": {"name": kubelet.name}})
        self._seen_events = {}

    def play(self, step):
        ((verb, argument),) = step.items()
        error = None
        try:
            getattr(self, verb)(argument)
        except ApiError as refusal:
            error = str(refusal)
        return {"error": error, **self.settle(0 if error else QUIET_SECONDS), "events": self._events()}

    def create(self, pod):
        pod = copy.deepcopy(pod)
        spec = pod["spec"]
        spec.update(nodeName=self.kubelet.name, dnsPolicy="Default", terminationGracePeriodSeconds=1)
        for container in spec["containers"]:
            container["image"] = "app:1"
        for container in spec.get("initContainers", []):
            container["image"] = "app:1" if container.get("restartPolicy") else f"{ONCE}:1"
        self.api("POST", f"{self.space}/pods", pod)

    def resize(self, change):
        self.api(
            "PATCH",
            f"{self.space}/pods/{change['pod']}/resize",
            change["patch"],
            "application/strategic-merge-patch+json",
        )

    def delete(self, name):
        self.api("DELETE", f"{self.space}/pods/{name}")

    def complete(self, name):
        self.kubelet.runtime.complete(name)

    def usage(self, use):
        self.kubelet.runtime.memory_usage[use["pod"], use["container"]] = to_bytes(use["memory"])

    def restart(self, _):
        self.kubelet.stop()
        self.kubelet.start()
        time.sleep(FIRST_RETRY_SECONDS + 3)

    def wait(self, seconds):
        for _ in range(seconds):
            time.sleep(1)
            self.pods()  # keeps the connection open

    def pods(self):
        return self.api("GET", f"{self.space}/pods")["items"]

    def settle(self, quiet=QUIET_SECONDS):
        start = changed = time.monotonic()
        last = None
        while True:
            pods = self.pods()
            state, now = self._observe(pods), time.monotonic()
            if state != last or any(map(_busy, pods)):
                last, changed = state, now
            if now - changed >= quiet and not any(map(_busy, pods)):
                return state
            if now - start > PATIENCE_SECONDS:
                return {**state, "stuck": True}
            time.sleep(0.5)

    def _observe(self, pods):
        cpus, memory, devices = (json.loads(self.kubelet.checkpoint(n) or "{}") for n in CHECKPOINTS[2:])
        observed = {}
        for pod in pods:
            uid, status = pod["metadata"]["uid"], pod["status"]
            view = {key: status[key] for key in ("phase", "reason", "message") if key in status}
            observed[pod["metadata"]["name"]] = view
            if status["phase"] != "Running":
                continue
            view.update(qosClass=status["qosClass"], generation=pod["metadata"]["generation"], containers={})
            view["conditions"] = sorted(
                (
                    {k: c[k] for k in ("type", "reason", "message", "observedGeneration") if k in c}
                    for c in status["conditions"]
                    if c["type"].startswith("PodResize")
                ),
                key=lambda c: c["type"],
            )
            for container in status.get("initContainerStatuses", []) + status["containerStatuses"]:
                if "running" not in container["state"]:
                    continue
                name = container["name"]
                entry = {
                    "allocatedResources": container.get("allocatedResources", {}),
                    "resources": container.get("resources", {}),
                    "restartCount": container["restartCount"],
                }
                if pinned := cpus.get("entries", {}).get(uid, {}).get(name):
                    entry["cpus"] = pinned
                if blocks := memory.get("entries", {}).get(uid, {}).get(name):
                    entry["memoryNodes"] = {b["type"]: b["numaAffinity"] for b in blocks}
                for held in devices.get("Data", {}).get("PodDeviceEntries") or []:
                    if (held["PodUID"], held["ContainerName"]) == (uid, name):
                        nodes = sorted(int(n) for n, ids in held["DeviceIDs"].items() for _ in ids)
                        entry.setdefault("deviceNodes", {})[held["ResourceName"]] = nodes
                view["containers"][name] = entry
        return {"pods": observed}

    def _events(self):
        fresh = []
        for event in self.api("GET", f"{self.space}/events")["items"]:
            key, reason = event["metadata"]["name"], event["reason"]
            relevant = reason.startswith(("Resize", "PodLevel", "Preempting"))
            if relevant and key not in self._seen_events:
                self._seen_events[key] = True
                fresh.append(
                    {
                        "pod": event["involvedObject"]["name"],
                        "type": event["type"],
                        "reason": reason,
                        "message": event["message"],
                    }
                )
        return sorted(fresh, key=lambda e: e["pod"])


def _busy(pod):
    status = pod["status"]
    if "deletionTimestamp" in pod["metadata"] or status["phase"] == "Pending":
        return True
    return status["phase"] == "Running" and (
        status.get("observedGeneration", pod["metadata"]["generation"]) != pod["metadata"]["generation"]
        or any(c["type"] == "PodResizeInProgress" and not c.get("reason") for c in status["conditions"])
        or any("running" not in c["state"] for c in status["containerStatuses"])
    )


def record(plane, path, out, dumps):
    scenario = yaml.safe_load(path.read_text())
    if not {"lscpu", "numa"} <= scenario["node"]["machine"].keys():
        raise ValueError("the lab needs node.machine as lscpu and numa, as in examples/scenarios/lab.yaml")
    name = f"n-{uuid.uuid4().hex[:8]}"
    with Kubelet(plane, name, scenario["node"]) as kubelet:
        recorder, status = Recorder(plane, kubelet), kubelet.status()
        result = {
            "kubelet": status["nodeInfo"]["kubeletVersion"],
            "allocatable": status["allocatable"],
            "steps": [],
        }
        # Both programs have a say in a recording, so one that mixes versions must show it.
        if (apiserver := version_of("kube-apiserver")) != result["kubelet"]:
            result["apiserver"] = apiserver
        snapshots = []
        for step in scenario["steps"]:
            result["steps"].append(recorder.play(step))
            if dumps:
                snapshots.append(
                    {
                        "node": plane.call("GET", f"/api/v1/nodes/{name}"),
                        "pods": recorder.pods(),
                        "checkpoints": {n: kubelet.checkpoint(n) for n in CHECKPOINTS},
                    }
                )
        (out / f"{path.stem}.json").write_text(json.dumps(result))
        if dumps:
            metrics = [line for line in kubelet.get("/metrics").splitlines() if "resize" in line]
            (out / f"{path.stem}.dumps.json").write_text(
                json.dumps(
                    {"configz": json.loads(kubelet.get("/configz")), "metrics": metrics, "steps": snapshots}
                )
            )
            (out / f"{path.stem}.log").write_text((kubelet.folder / "kubelet.log").read_text())
    plane.call("DELETE", f"/api/v1/namespaces/{name}/pods?gracePeriodSeconds=0")
    plane.call("DELETE", f"/api/v1/nodes/{name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=6, help="kubelets at once")
    parser.add_argument(
        "--dumps",
        action="store_true",
        help="also keep API objects and checkpoints after each step, metrics and the log",
    )
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    failures = 0
    with ControlPlane() as plane, ThreadPoolExecutor(options.jobs) as pool:
        runs = {p: pool.submit(record, plane, p, options.out, options.dumps) for p in options.scenarios}
        for path, run in runs.items():
            error = run.exception()
            failures += error is not None
            print(path.stem, f"FAILED: {error!r}" if error else "recorded", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
