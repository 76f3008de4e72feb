"""Short ways to write a cluster that is in trouble, as plain objects."""

import json

import kubeallot as library
from tests.command_line import kubeallot

GPU = "nvidia.com/gpu"
NO_HEALTHY = f"no healthy devices present; cannot allocate unhealthy devices {GPU}"
TOO_FEW = f"requested number of devices unavailable for {GPU}. Requested: 1, Available: 0"


def node(name="n1", cpu="4", gpus=None, labels=None, conditions=(), **spec):
    """`gpus` is the capacity and the allocatable number."""
    sizes = {"cpu": cpu, "memory": "16Gi", "pods": "110"}
    capacity, allocatable = ({GPU: str(each)} for each in gpus) if gpus else ({}, {})
    status = {
        "capacity": sizes | capacity,
        "allocatable": sizes | allocatable,
        "conditions": list(conditions),
        "nodeInfo": {"kubeletVersion": "v1.35.2"},
    }
    metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def container(cpu="1", limits=None, name="app"):
    return {"name": name, "image": "x", "resources": {"requests": {"cpu": cpu}, "limits": limits or {}}}


def pod(
    name, cpu="1", on="n1", status=None, of=None, namespace="default", minute=0, gpus=0, metadata=None, **spec
):
    """`of` is the name of its Deployment."""
    created = f"2026-03-02T09:{minute:02}:00Z"
    stated = {"name": name, "namespace": namespace, "uid": f"uid-{name}", "creationTimestamp": created}
    if of:
        stated["labels"] = {"app": of, "pod-template-hash": "abc"}
        stated["ownerReferences"] = [{"kind": "ReplicaSet", "name": f"{of}-abc", "controller": True}]
    spec = {"nodeName": on, "containers": [container(cpu, {GPU: str(gpus)} if gpus else None)], **spec}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": stated | (metadata or {}),
        "spec": spec,
        "status": status or {"phase": "Running"},
    }


def pending(name, message, cpu="1", **fields):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return pod(name, cpu, "", {"phase": "Pending", "conditions": [condition] * bool(message)}, **fields)


def rejected(name, reason, message, cpu="1", **fields):
    status = {"phase": "Failed", "reason": reason, "message": f"Pod was rejected: {message}"}
    return pod(name, cpu, status=status, **fields)


def without_gpu(name, cause, **fields):
    message = f"Allocate failed due to {cause}, which is unexpected"
    return rejected(name, "UnexpectedAdmissionError", message, gpus=1, **fields)


def deployment(name, replicas, cpu="1", kind="Deployment", failure=None, metadata=None):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container(cpu)]}}
    condition = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": failure}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default", **(metadata or {})},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
        "status": {"conditions": [condition] * bool(failure)},
    }


def event(kind, name, reason, message, uid="", **fields):
    subject = {"kind": kind, "name": name, "namespace": "" if kind == "Node" else "default", "uid": uid}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{name}.{reason}{uid}", "namespace": "default"},
        "involvedObject": subject,
        "type": "Warning",
        "reason": reason,
        "message": message,
        "lastTimestamp": "2026-03-02T09:30:00Z",
        **fields,
    }


def cluster(*objects):
    """Pods of one namespace alone would be taken for part of a cluster."""
    return library.load([*objects, pod("done", namespace="other", status={"phase": "Succeeded"})])


def findings(*objects, target=None):
    return library.why(cluster(*objects), target, namespace="default" if target else None)


def finding(*objects, target=None):
    (only,) = findings(*objects, target=target)
    return only


def commands(found):
    return [each.command for each in found.next_steps if each.command]


def run(folder, objects, *arguments):
    (folder / "dump.json").write_text(json.dumps({"kind": "List", "items": objects}))
    return kubeallot(*arguments, "-f", folder / "dump.json")
