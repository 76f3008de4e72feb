"""Builds small clusters, and a scheduler on them, from objects in the API's form."""

from functools import cache

from kubeallot.api.codec import from_plain
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.api.store import ObjectStore
from kubeallot.dra.cluster_devices import ClusterDevices
from kubeallot.inputs.snapshots.files import read_snapshot
from kubeallot.scheduler.scheduler import Scheduler

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


class Cluster:
    def __init__(self, items, release=None, config=None):
        snapshot = read_snapshot([], [], objects=list(items))
        self.release = release or Release.of()
        self.nodes = snapshot.nodes
        self.pods = snapshot.pods
        self.objects = ObjectStore(snapshot.documents, snapshot.workloads)
        self.devices = cache(lambda: ClusterDevices(self.release, snapshot.documents))
        self.scheduler = Scheduler(self.release, self.nodes, self.pods_on, self.objects, self.devices, config)

    def pods_on(self, node):
        return [pod for pod in self.pods.values() if pod.spec.node_name == node]


def node(name, zone=None, cpu="4", memory="8Gi", labels=None, status=None, **spec):
    labels = {HOST: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": spec,
        "status": {"allocatable": {"cpu": cpu, "memory": memory, "pods": "110"}, **(status or {})},
    }


def pod(name, on="", requests=None, labels=None, metadata=None, status=None, **spec):
    container = {"name": "app", "image": "app:1", "resources": {"requests": requests or {}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": "default",
            "uid": name,
            "labels": labels or {},
            **(metadata or {}),
        },
        "spec": {"nodeName": on, "containers": [container], **spec},
        "status": status or {},
    }


def new_pod(name="new", **fields):
    return from_plain(pod(name, **fields), Pod)


def term(key, **labels):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}}


def required(kind, *terms):
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": list(terms)}}


def spread(key, when="DoNotSchedule", skew=1, **labels):
    return {**term(key, **labels), "maxSkew": skew, "whenUnsatisfiable": when}
