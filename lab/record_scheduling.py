"""Asks a real kube-scheduler where it would put pods, and writes the cluster's snapshot with its answers.

A scenario is {"objects": [...], "questions": [POD, ...]}, and may have a KubeSchedulerConfiguration as
"config". Each pod is asked against the objects alone. docs/lab.md describes both formats.
"""

import argparse
import copy
import json
import re
import sys
import time
from pathlib import Path

import yaml
from controlplane import ApiError, ControlPlane, fetch, version_of, wait_for

# These plugins wait for a controller, and none runs here.
DISABLED_ADMISSION = "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection"
NAMESPACES = {"shop": {"team": "web"}, "data": {"team": "storage"}}
# For each kind: its API group's path, its plural, and whether it is namespaced.
KINDS = {
    "Namespace": ("api/v1", "namespaces", False),
    "PriorityClass": ("apis/scheduling.k8s.io/v1", "priorityclasses", False),
    "RuntimeClass": ("apis/node.k8s.io/v1", "runtimeclasses", False),
    "Node": ("api/v1", "nodes", False),
    "CSIDriver": ("apis/storage.k8s.io/v1", "csidrivers", False),
    "CSINode": ("apis/storage.k8s.io/v1", "csinodes", False),
    "CSIStorageCapacity": ("apis/storage.k8s.io/v1", "csistoragecapacities", True),
    "StorageClass": ("apis/storage.k8s.io/v1", "storageclasses", False),
    "VolumeAttachment": ("apis/storage.k8s.io/v1", "volumeattachments", False),
    "PersistentVolume": ("api/v1", "persistentvolumes", False),
    "PersistentVolumeClaim": ("api/v1", "persistentvolumeclaims", True),
    "DeviceClass": ("apis/resource.k8s.io/v1", "deviceclasses", False),
    "ResourceSlice": ("apis/resource.k8s.io/v1", "resourceslices", False),
    "ResourceClaim": ("apis/resource.k8s.io/v1", "resourceclaims", True),
    "Service": ("api/v1", "services", True),
    "ReplicationController": ("api/v1", "replicationcontrollers", True),
    "ReplicaSet": ("apis/apps/v1", "replicasets", True),
    "StatefulSet": ("apis/apps/v1", "statefulsets", True),
    "PodDisruptionBudget": ("apis/policy/v1", "poddisruptionbudgets", True),
    "Pod": ("api/v1", "pods", True),
}
TOTAL_SCORE = r'"Calculated node\'s final score for pod" pod="{}" node="([^"]+)" score=(\d+)'
PLUGIN_SCORE = r'"Plugin scored node for pod" pod="{}" plugin="(\w+)" node="([^"]+)" score=(\d+)'
PORT = 10259
MERGE = "application/merge-patch+json"
AT_ONCE = "?gracePeriodSeconds=0"
# The scheduler watches each kind separately, so a pod could overtake an object that was created before it.
WATCH_SECONDS = 0.5


def path_of(kind, namespace=None, name=None):
    group, plural, _ = KINDS[kind]
    return "/".join(filter(None, ["/" + group, namespace and f"namespaces/{namespace}", plural, name]))


def key_of(item):
    return item["metadata"].get("namespace"), item["metadata"]["name"]


def is_pending(item):
    return item["kind"] == "Pod" and not item["spec"].get("nodeName")


def ephemeral_claims(pod):
    """The claims that the ephemeral volume controller creates for a pod."""
    namespace, name = key_of(pod)
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "controller": True}
    return [
        {
            "kind": "PersistentVolumeClaim",
            "metadata": {
                "name": f"{name}-{each['name']}",
                "namespace": namespace,
                "ownerReferences": [owner],
            },
            "spec": each["ephemeral"]["volumeClaimTemplate"]["spec"],
        }
        for each in pod["spec"].get("volumes", [])
        if "ephemeral" in each
    ]


def scheduler_config(given, kubeconfig):
    """Change a configuration so that the scheduler binds no volume or device and retries no pod."""
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    config |= copy.deepcopy(given)
    config["clientConnection"] = {"kubeconfig": str(kubeconfig), "qps": 5000, "burst": 5000}
    config["podInitialBackoffSeconds"] = config["podMaxBackoffSeconds"] = 600
    disabled = {"disabled": [{"name": "VolumeBinding"}, {"name": "DynamicResources"}]}
    for profile in config.setdefault("profiles", [{"schedulerName": "default-scheduler"}]):
        profile.setdefault("plugins", {}).update(reserve=disabled, preBind=disabled)
    return config


class Recorder:
    def __init__(self, plane):
        self.plane, self.api = plane, plane.call
        self.version = version_of("kube-scheduler")
        self.log = plane.folder / "kube-scheduler.log"
        self.scheduler = None
        self.uids = {}
        for name, labels in NAMESPACES.items():
            self.api("POST", path_of("Namespace"), {"metadata": {"name": name, "labels": labels}})

    def record(self, scenario):
        try:
            self.set_up(scenario)
            snapshot, questions = self.snapshot(), []
            pods = [self.with_uids(pod) for pod in scenario["questions"]]
            for pod in pods:
                answer = self.ask(pod)
                questions.append({"pod": pod, **answer})
                if "nominatedNode" in answer["expected"]:
                    self.undo_preemption(scenario, answer["expected"]["victims"])
            return {"scheduler": self.version, "snapshot": snapshot, "questions": questions}
        finally:
            self.tear_down()

    def set_up(self, scenario):
        """Create the objects, and then start a scheduler: once it is ready, it has read them all."""
        for item in scenario["objects"]:
            self.create(item)
        config = self.plane.folder / "scheduler.json"
        config.write_text(json.dumps(scheduler_config(scenario.get("config", {}), self.plane.kubeconfig)))
        self.scheduler = self.plane.start_scheduler(
            f"--config={config}",
            # Without asynchronous preemption, the victims are deleted before the nomination is written.
            "--feature-gates=SchedulerPopFromBackoffQ=false,SchedulerAsyncPreemption=false",
            "--vmodule=schedule_one=10",
            "--bind-address=127.0.0.1",
            f"--secure-port={PORT}",
            "--authorization-always-allow-paths=/readyz",
        )
        wait_for(lambda: fetch(PORT, "/readyz") == "ok", "kube-scheduler")
        for pod in filter(is_pending, scenario["objects"]):
            if pod["spec"].get("schedulerName", "default-scheduler") != "default-scheduler":
                continue  # No scheduler of that name runs, so nothing tries the pod.
            if node := self.once_tried(pod)["spec"].get("nodeName"):
                raise ValueError(f"{pod['metadata']['name']} should stay pending, but was bound to {node}")

    def tear_down(self):
        if self.scheduler:
            self.scheduler.kill()
            self.scheduler.wait()
        for kind in reversed(KINDS):
            for item in self.api("GET", path_of(kind))["items"]:
                namespace, name = key_of(item)
                if kind == "Namespace" or namespace == "default" or name.startswith("system-"):
                    continue  # The API server or this recorder made it, not the scenario.
                self.remove(kind, item)

    def remove(self, kind, item):
        path = path_of(kind, *key_of(item))
        left = self.api("DELETE", path + AT_ONCE)
        if left["metadata"].get("finalizers"):
            self.api("PATCH", path, {"metadata": {"finalizers": None}}, MERGE)

    def with_uids(self, item):
        """Copy the item, and give each owner and claim reference the uid of the object that it names."""
        item = copy.deepcopy(item)
        for owner in item["metadata"].get("ownerReferences", []):
            owner["uid"] = self.uids[owner["kind"], owner["name"]]
        if claim := item.get("spec", {}).get("claimRef"):
            claim["uid"] = self.uids["PersistentVolumeClaim", claim["name"]]
        return item

    def create(self, item):
        """Create an object with its `status` as given. With a `deletionTimestamp` it is left terminating."""
        item, kind = self.with_uids(item), item["kind"]
        namespace, name = key_of(item)
        path = path_of(kind, namespace, name)
        terminating = item["metadata"].pop("deletionTimestamp", None)
        if kind == "Node":
            item["status"]["nodeInfo"] = {"kubeletVersion": self.version, "operatingSystem": "linux"}
        made = self.api("POST", path_of(kind, namespace), item)
        self.uids[kind, name] = made["metadata"]["uid"]
        if "status" in item and kind != "Node":
            self.api("PUT", f"{path}/status", made | {"status": made["status"] | item["status"]})
        if terminating:
            self.api("DELETE", f"{path}?gracePeriodSeconds=3600")

    def snapshot(self):
        items = []
        for kind in KINDS:
            listing = self.api("GET", path_of(kind))
            for item in listing["items"]:
                item["metadata"].pop("managedFields", None)
                items.append({"apiVersion": listing["apiVersion"], "kind": kind, **item})
        return {"apiVersion": "v1", "kind": "List", "items": items}

    def terminating(self):
        pods = self.api("GET", path_of("Pod"))["items"]
        return {"/".join(key_of(pod)) for pod in pods if "deletionTimestamp" in pod["metadata"]}

    def once_tried(self, pod, ignored_reason=None):
        """Wait until the pod is bound or has a PodScheduled condition, and return it."""

        def tried():
            now = self.api("GET", path_of("Pod", *key_of(pod)))
            reasons = [each.get("reason", "") for each in now["status"].get("conditions", [])]
            return now if any(reason != ignored_reason for reason in reasons) else None

        return wait_for(tried, f"the scheduler to try {pod['metadata']['name']}", 30, interval=0.05)

    def submit(self, pod, claims):
        if not claims:
            self.create(pod)
            return self.once_tried(pod)
        # The claims need their owner's uid, so a gate holds the pod back until they exist.
        self.create(pod | {"spec": pod["spec"] | {"schedulingGates": [{"name": "lab"}]}})
        for claim in claims:
            self.create(claim)
        time.sleep(WATCH_SECONDS)
        self.api("PATCH", path_of("Pod", *key_of(pod)), {"spec": {"schedulingGates": None}}, MERGE)
        return self.once_tried(pod, ignored_reason="SchedulingGated")

    def ask(self, pod):
        already_terminating, log_start = self.terminating(), self.log.stat().st_size
        claims = ephemeral_claims(pod)
        now = self.submit(pod, claims)
        if now["spec"].get("nodeName"):
            answer = placement(now, self.log.read_bytes()[log_start:].decode())
        else:
            expected = {"feasible": [], "best": [], "message": now["status"]["conditions"][0]["message"]}
            if node := now["status"].get("nominatedNodeName"):
                expected.update(nominatedNode=node, victims=sorted(self.terminating() - already_terminating))
            answer = {"expected": expected}
        self.remove("Pod", pod)
        for claim in claims:
            self.remove("PersistentVolumeClaim", claim)
        return answer

    def undo_preemption(self, scenario, victims):
        if any(map(is_pending, scenario["objects"])):
            # Preemption also takes their nominations away from pods of lower priority.
            self.tear_down()
            self.set_up(scenario)
            return
        for item in scenario["objects"]:
            if item["kind"] == "Pod" and "/".join(key_of(item)) in victims:
                self.remove("Pod", item)
                self.create(item)


def placement(pod, log):
    """Read a bound pod's scores from the scheduler's log. With one feasible node it scores nothing."""
    name = re.escape("/".join(key_of(pod)))
    scores = {node: int(score) for node, score in sorted(re.findall(TOTAL_SCORE.format(name), log))}
    by_plugin = {}
    for plugin, node, score in sorted(re.findall(PLUGIN_SCORE.format(name), log)):
        by_plugin.setdefault(plugin, {})[node] = int(score)
    only = [pod["spec"]["nodeName"]]
    best = [node for node, score in scores.items() if score == max(scores.values())]
    return {
        "expected": {"feasible": list(scores) or only, "best": best or only, "scores": scores},
        "pluginScores": by_plugin,
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scenarios", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    failures = 0
    with ControlPlane(disabled_admission=DISABLED_ADMISSION) as plane:
        recorder = Recorder(plane)
        for path in options.scenarios:
            try:
                result = recorder.record(yaml.safe_load(path.read_text()))
            except (ApiError, TimeoutError, ValueError) as error:
                failures += 1
                print(path.stem, f"FAILED: {error!r}", flush=True)
            else:
                (options.out / f"{path.stem}.json").write_text(json.dumps(result))
                print(path.stem, "recorded", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
