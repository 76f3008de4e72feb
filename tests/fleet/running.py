"""Runs `kubeallot fleet` as a user does, and works with its pods through the API."""

import json
import re
import subprocess
import sys
import urllib.error
import urllib.request
import uuid

from prometheus_client.parser import text_string_to_metric_families

from tests.real_cluster import MERGE_PATCH, ApiError, eventually

COMMAND = [sys.executable, "-m", "kubeallot", "fleet"]
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
SMALL = {"cpus": 4, "memory": "16Gi"}
# Two NUMA nodes, with CPUs 0-3 and 4-7, on which everything is pinned.
PINNING = {
    "machine": {"sockets": 2, "coresPerSocket": 4, "memory": "32Gi"},
    "kubelet": {
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0",
        "memoryManagerPolicy": "Static",
        "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}],
        "topologyManagerPolicy": "single-numa-node",
    },
    "devices": {"example.com/gpu": [{"id": "gpu0", "numa": 0}, {"id": "gpu1", "numa": 1}]},
}


class FleetProcess:
    """`start` may be called again after `stop` or `kill`."""

    def __init__(self, folder, groups, *flags, name=None):
        self.file = folder / f"fleet-{uuid.uuid4().hex[:8]}.json"
        self.file.write_text(json.dumps({"nodes": groups} | ({"name": name} if name else {})))
        self.flags = [str(flag) for flag in flags]
        self.process = None

    def launch(self, *more_flags):
        with open(self.file.with_suffix(".err"), "w") as log, open(self.file.with_suffix(".out"), "w") as out:
            command = [*COMMAND, str(self.file), *self.flags, *map(str, more_flags)]
            self.process = subprocess.Popen(command, stdout=out, stderr=log)
        return self

    def start(self, *more_flags):
        return self.launch(*more_flags).wait_until_ready()

    def wait_until_ready(self):
        eventually(lambda: "\nRunning " in self.log or self.process.poll() is not None, 240)
        assert self.process.poll() is None, self.log
        return self

    def run_once(self, *more_flags):
        """Another process with the same file, which is expected to exit."""
        command = [*COMMAND, str(self.file), *self.flags, *more_flags]
        return subprocess.run(command, capture_output=True, text=True, timeout=240)

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.kill()
            print(self.log)
            assert "Traceback" not in self.log

    @property
    def log(self):
        return self.file.with_suffix(".err").read_text()

    @property
    def output(self):
        return self.file.with_suffix(".out").read_text()

    @property
    def url(self):
        return re.search(r"Serving (\S+)/metrics", self.log)[1]

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(self.url + path, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def container(cpu="1", memory="1Gi", *, name="app", guaranteed=False, gpus=0, **fields):
    sizes = {"cpu": cpu, "memory": memory} | ({"example.com/gpu": str(gpus)} if gpus else {})
    resources = {"requests": sizes, "limits": sizes} if guaranteed else {"requests": sizes}
    return {"name": name, "image": "app:1", "resources": resources, **fields}


def condition(pod, kind):
    return next((each for each in pod["status"].get("conditions", []) if each["type"] == kind), None)


def pins(pod):
    return json.loads(pod["metadata"]["annotations"]["kubeallot.dev/pins"])


class Pods:
    """The pods of a new namespace."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.namespace = cluster.new_namespace()
        self.path = f"/api/v1/namespaces/{self.namespace}/pods"

    def create(self, name, node, *containers, annotations=None, **spec):
        metadata = {"name": name, "annotations": _prefixed(annotations or {})}
        spec = {"nodeName": node, "containers": containers or [container()], **spec}
        return self.cluster.request("POST", self.path, {"metadata": metadata, "spec": spec})

    def run(self, name, node, *containers, **more):
        self.create(name, node, *containers, **more)
        return self.in_phase(name, "Running")

    def get(self, name):
        return self.cluster.request("GET", f"{self.path}/{name}")

    def all(self):
        return self.cluster.request("GET", self.path)["items"]

    def when(self, name, check):
        """The pod, once `check` holds for it."""

        def attempt():
            pod = self.get(name)
            assert check(pod), json.dumps(pod["status"])
            return pod

        return eventually(attempt)

    def in_phase(self, name, phase):
        return self.when(name, lambda pod: pod["status"]["phase"] == phase)

    def with_condition(self, name, kind, reason=None):
        found = self.when(name, lambda pod: (each := condition(pod, kind)) and each.get("reason") == reason)
        return condition(found, kind)

    def settled(self, name):
        """Once the latest spec is in force."""

        def is_settled(pod):
            resizing = condition(pod, "PodResizePending") or condition(pod, "PodResizeInProgress")
            return pod["status"].get("observedGeneration") == pod["metadata"]["generation"] and not resizing

        return self.when(name, is_settled)

    def resize(self, name, **resources):
        patch = {"spec": {"containers": [{"name": "app", "resources": resources}]}}
        return self.cluster.request("PATCH", f"{self.path}/{name}/resize", patch)

    def annotate(self, name, annotations):
        patch = {"metadata": {"annotations": _prefixed(annotations)}}
        self.cluster.request("PATCH", f"{self.path}/{name}", patch, MERGE_PATCH)

    def delete(self, name, *, force=False):
        self.cluster.request("DELETE", f"{self.path}/{name}" + "?gracePeriodSeconds=0" * force)

    def wait_until_gone(self, name):
        eventually(lambda: is_gone(self.cluster, f"{self.path}/{name}"))

    def events(self, name=None):
        found = self.cluster.request("GET", f"/api/v1/namespaces/{self.namespace}/events")["items"]
        return [event for event in found if name in (None, event["involvedObject"]["name"])]

    def event(self, name, reason):
        return eventually(lambda: [each for each in self.events(name) if each["reason"] == reason])[-1]


def is_gone(cluster, path):
    try:
        cluster.request("GET", path)
    except ApiError as error:
        return error.status == 404
    return False


def _prefixed(annotations):
    return {f"kubeallot.dev/{key}": value for key, value in annotations.items()}
