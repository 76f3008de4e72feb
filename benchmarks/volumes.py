"""Places pods with volumes on a large cluster, and prints the CPU time for the first and the median one.

Every node runs pods with bound zonal volumes, and has free local volumes and a limit on attached ones.

    python -m benchmarks.volumes [--nodes 5000] [--pods 30]
"""

import argparse
import statistics
import time

from benchmarks.timing import medians_of
from kubeallot.api.codec import from_plain
from kubeallot.api.documents import Document
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.api.store import ObjectStore
from kubeallot.dra.cluster_devices import ClusterDevices
from kubeallot.scheduler.scheduler import Scheduler

ZONE, HOST, DRIVER = "topology.kubernetes.io/zone", "kubernetes.io/hostname", "ebs.csi.aws.com"
BOUND_A_NODE, LOCAL_A_NODE = 4, 2
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}


def pod(name, source, node=""):
    container = {"name": "app", "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}}
    spec = {"nodeName": node, "containers": [container], "volumes": [{"name": "data", **source}]}
    return from_plain({"metadata": {"name": name, "namespace": "default", "uid": name}, "spec": spec}, Pod)


def volume_spec(storage_class, key, value, **more):
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
    return {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "10Gi"},
        "storageClassName": storage_class,
        "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
        **more,
    }


def cluster(size):
    documents, nodes, pods = {}, {}, {}

    def add(kind, name, annotations=None, **fields):
        metadata = {"name": name, "resourceVersion": "1", "annotations": annotations}
        documents.setdefault(kind, []).append(Document(kind, {"metadata": metadata, **fields}))

    for name, provisioner in ("zonal", DRIVER), ("local", "kubernetes.io/no-provisioner"):
        add("StorageClass", name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer")
    for number in range(size):
        node, zone = f"node-{number:05}", f"zone-{number % 3}"
        status = {"allocatable": {"cpu": "16", "memory": "64Gi", "pods": "110"}}
        metadata = {"name": node, "labels": {HOST: node, ZONE: zone}}
        nodes[node] = from_plain({"metadata": metadata, "status": status}, Node)
        driver = {"name": DRIVER, "topologyKeys": [ZONE], "allocatable": {"count": 25}}
        add("CSINode", node, spec={"drivers": [driver]})
        for name in (f"local-{number}-{each}" for each in range(LOCAL_A_NODE)):
            add(
                "PersistentVolume", name, spec=volume_spec("local", HOST, node), status={"phase": "Available"}
            )
        for name in (f"data-{number}-{each}" for each in range(BOUND_A_NODE)):
            source = {
                "csi": {"driver": DRIVER, "volumeHandle": name},
                "claimRef": {"namespace": "default", "name": name},
            }
            add("PersistentVolume", name, spec=volume_spec("zonal", ZONE, zone, **source))
            is_bound = {"pv.kubernetes.io/bind-completed": "yes"}
            add("PersistentVolumeClaim", name, is_bound, spec=CLAIM | {"volumeName": name})
            attached = {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": name}}
            add("VolumeAttachment", name, spec=attached)
            pods.setdefault(node, []).append(pod(name, {"persistentVolumeClaim": {"claimName": name}}, node))
    return nodes, pods, documents


def from_template(storage_class):
    return {"ephemeral": {"volumeClaimTemplate": {"spec": CLAIM | {"storageClassName": storage_class}}}}


SOURCES = {
    "no claim": lambda number: {"emptyDir": {}},
    "a bound zonal volume": lambda number: {"persistentVolumeClaim": {"claimName": f"data-{number}-0"}},
    "a new zonal volume": lambda number: from_template("zonal"),
    "a free local volume": lambda number: from_template("local"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=30)
    options = parser.parse_args()
    nodes, pods, documents = cluster(options.nodes)
    release = Release.of()
    devices = ClusterDevices(release)
    print(f"{len(nodes)} nodes, {len(documents['PersistentVolume'])} volumes")

    def first_and_median(source):
        objects = ObjectStore(documents)
        scheduler = Scheduler(release, nodes, lambda node: pods.get(node, ()), objects, lambda: devices)
        seconds = []
        for number in range(options.pods):
            new = pod(f"new-{number}", source(number))
            start = time.process_time()
            scheduler.reserve(new, scheduler.schedule(new))
            seconds.append(time.process_time() - start)
        return seconds[0], statistics.median(seconds)

    for title, source in SOURCES.items():
        first, median = medians_of(first_and_median, source)
        print(f"{title:22} first {first:6.2f} s, median {median * 1000:7.2f} ms")


if __name__ == "__main__":
    main()
