"""Writes snapshot folders whose checkpoints come from admitting their pods, one after another."""

import json

from kubeallot import DirectoryStore, Pod, Release, ResourceManagers, from_plain, to_plain
from kubeallot.topology.allocatable import node_allocatable, node_capacity
from kubeallot.topology.node_block import parse_node_block
from tests.command_line import kubeallot
from tests.topology.nodes import format_lscpu

VERSION = "v1.34.3"
ENDED = {"phase": "Succeeded"}
# NUMA node 0 has CPUs 0-3 and 8-11, and core 0 is CPUs 0 and 8.
TWO_SOCKETS = {"sockets": 2, "coresPerSocket": 4, "threadsPerCore": 2, "memory": "32Gi"}
STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0,8"}
SINGLE = {**STATIC, "topologyManagerPolicy": "single-numa-node"}
FULL_CORES = {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
STATIC_MEMORY = {
    "memoryManagerPolicy": "Static",
    "evictionHard": {"memory.available": "1Gi"},
    "reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}],
}


def container(cpu, memory="1Gi", name="app", **more):
    sizes = {"cpu": str(cpu), "memory": memory, **more}
    return {"name": name, "image": "example.com/app:1", "resources": {"requests": sizes, "limits": sizes}}


def pod(name, cpu=2, memory="1Gi", **spec):
    """Guaranteed, unless `containers` says otherwise."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"containers": [container(cpu, memory)], **spec},
    }


def burstable(name, cpu, **spec):
    app = {"name": "app", "image": "example.com/app:1", "resources": {"requests": {"cpu": str(cpu)}}}
    return pod(name, containers=[app], **spec)


def workload(kind, template, **spec):
    labels = {"app": template["metadata"]["name"]}
    inner = {"metadata": {"labels": labels}, "spec": template["spec"]}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": template["metadata"],
        "spec": {"selector": {"matchLabels": labels}, "template": inner, **spec},
    }


def owned(plain, kind, name):
    owner = {"kind": kind, "name": name, "controller": True}
    return {**plain, "metadata": {**plain["metadata"], "ownerReferences": [owner]}}


class Folder:
    def __init__(self, path):
        self.path = path / "snapshot"
        self.path.mkdir()
        # Pods of one namespace alone would be taken for part of a cluster.
        self.objects = [{**pod("done"), "metadata": {"name": "done", "namespace": "batch"}, "status": ENDED}]

    def add(self, *objects):
        self.objects += objects
        return self

    def node(self, name="n1", kubelet=SINGLE, pods=(), machine=TWO_SOCKETS, devices=None, gone=(), **fields):
        """Pods named in `gone` are admitted in their turn, and left out of the dump."""
        plain = {"machine": machine, "kubelet": kubelet, "devices": devices or {}}
        block, release = parse_node_block(plain), Release.of(VERSION)
        capacity = node_capacity(block.machine, block.config, block.devices)
        status = {
            "capacity": to_plain(capacity),
            "allocatable": to_plain(node_allocatable(capacity, block.config)),
            "nodeInfo": {"kubeletVersion": VERSION},
            **fields.pop("status", {}),
        }
        metadata = {"name": name, "labels": fields.pop("labels", {})}
        self.add({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": fields, "status": status})
        folder = self.path / "nodes" / name
        folder.mkdir(parents=True)
        (folder / "node.json").write_text(json.dumps(plain))
        (folder / "lscpu.txt").write_text(format_lscpu(block.machine))
        (folder / "config.yaml").write_text(json.dumps(kubelet))
        store = DirectoryStore(folder, release)
        managers = ResourceManagers(block.machine, block.config, release, block.devices, store=store)
        running = [_running(each, name, age) for age, each in enumerate(pods)]
        for each in running:
            typed = from_plain(each, Pod)
            assert managers.admit(typed, {other["metadata"]["uid"] for other in running}).refusal is None
            managers.container_started(typed.uid, typed.spec.containers[0].name)
        return self.add(*(each for each in running if each["metadata"]["name"] not in gone))

    def spare(self):
        """Adds a large node for replacements, and gives every running pod without a controller one."""
        for each in self.objects:
            if each["kind"] == "Pod" and "nodeName" in each["spec"]:
                owner = {"kind": "ReplicaSet", "name": each["metadata"]["name"], "controller": True}
                each["metadata"].setdefault("ownerReferences", [owner])
        return self.node("spare", kubelet={})

    def forget(self, *patterns):
        for pattern in patterns:
            for file in self.path.glob(f"nodes/*/**/{pattern}"):
                file.unlink()
        return self

    def write(self):
        (self.path / "cluster.json").write_text(json.dumps({"kind": "List", "items": self.objects}))
        return self.path

    def run(self, command, *arguments):
        return kubeallot(command, *arguments, "-f", self.write())

    def text(self, asked, *flags):
        """`asked` is a target's name, a manifest's object, or a list of those."""
        if not isinstance(asked, str):
            manifest = self.path.parent / "manifest.json"
            manifest.write_text(json.dumps(asked))
            asked = manifest
        return self.run("fit", asked, *flags)

    def fit(self, asked, *flags):
        return self.text(asked, *flags, "-o", "json")


def _running(plain, node, age):
    name = plain["metadata"]["name"]
    metadata = {**plain["metadata"], "uid": f"uid-{name}", "creationTimestamp": f"2026-01-01T00:{age:02}:00Z"}
    spec, status = {**plain["spec"], "nodeName": node}, {"phase": "Running", **plain.get("status", {})}
    return {**plain, "metadata": metadata, "spec": spec, "status": status}


def remedy(result, kind):
    return " ".join(each["text"] for each in result["remedies"] if each["kind"] == kind)


def evicted(result):
    return [step["pod"] for each in result["remedies"] for step in each["actions"] if step["verb"] == "evict"]


def said(result, field):
    return " ".join(result[field])
