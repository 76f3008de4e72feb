"""Short ways to write pods, nodes and dumps. A size is `"CPU MEMORY"`, with `-` for none."""

import json

from msgspec.structs import replace

from kubeallot.api.codec import from_plain, to_plain
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.node import SimulatedNode
from kubeallot.simulation.restore import NodeSetup
from kubeallot.simulation.snapshot import NodeFiles, Snapshot

NODE = "n1"


def size(text):
    return {name: each for name, each in zip(("cpu", "memory"), text.split(), strict=False) if each != "-"}


def container(requests="", limits="", *, name="app", restarts_for=(), **fields):
    policy = [{"resourceName": each, "restartPolicy": "RestartContainer"} for each in restarts_for]
    resources = {"requests": size(requests), "limits": size(limits)}
    return {"name": name, "resources": resources, "resizePolicy": policy, **fields}


def sidecar(requests="", limits="", *, name="side", **fields):
    return container(requests, limits, name=name, restartPolicy="Always", **fields)


def pod(name, requests="", limits="", *, metadata=None, status=None, **spec):
    """Its UID is its name."""
    spec = {"nodeName": NODE, "containers": [container(requests, limits)], **spec}
    metadata = {"name": name, "namespace": "default", "uid": name, "generation": 1, **(metadata or {})}
    return from_plain({"metadata": metadata, "spec": spec, "status": status or {}}, Pod)


def resized(old, requests="", limits="", *, name="app"):
    """The next generation, with these values laid over one container's."""
    plain = to_plain(old)
    for each in plain["spec"].get("initContainers", []) + plain["spec"].get("containers", []):
        if each["name"] == name:
            had = each.get("resources", {})
            each["resources"] = {
                "requests": had.get("requests", {}) | size(requests),
                "limits": had.get("limits", {}) | size(limits),
            }
    metadata = replace(old.metadata, generation=old.metadata.generation + 1)
    return Pod(metadata, from_plain(plain, Pod).spec, old.status)


def node(allocatable="4 4Gi", *, name=NODE, version="v1.35.0", more=None, labels=None, spec=None, **status):
    room = {**size(allocatable), "pods": "110", **(more or {})}
    status = {"allocatable": room, "capacity": room, "nodeInfo": {"kubeletVersion": version}, **status}
    return from_plain({"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}, Node)


def simulated(*pods, on=None, config=None, gates=None, store=None):
    """A node that has admitted these pods."""
    on = on or node()
    release = Release.of(on.status.node_info.kubelet_version, gates)
    simulation = SimulatedNode(NodeSetup(on, from_plain(config or {}, KubeletConfig), release), store)
    for each in pods:
        simulation.create(each)
    return simulation


def dumped(*simulations, with_config=True, states=(), **options):
    """The Cluster that a dump of these nodes gives."""
    snapshot = Snapshot()
    for each in simulations:
        name = each.setup.node.name
        snapshot.nodes[name] = each.setup.node
        snapshot.pods.update({one.full_name: one for one in each.pods.values()})
        snapshot.node_files[name] = NodeFiles(
            each.setup.config if with_config else None, states=tuple(states)
        )
    return Cluster(snapshot, **options)


def write_dump(path, *simulations):
    items = [{"apiVersion": "v1", "kind": "Node", **to_plain(each.setup.node)} for each in simulations]
    items += [
        {"apiVersion": "v1", "kind": "Pod", **to_plain(one)}
        for each in simulations
        for one in each.pods.values()
    ]
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return path


def spelled(resources):
    """The inverse of `size`."""
    return " ".join(str(resources.get(name, "-")) for name in ("cpu", "memory"))
