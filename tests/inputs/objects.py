"""Small API objects, and files that hold them."""

import json

from kubeallot.inputs.snapshots.files import read_snapshot


def pod(name, namespace="shop", node="n1", cpu="500m", **metadata):
    resources = {"requests": {"cpu": cpu, "memory": "256Mi"}}
    spec = {"containers": [{"name": "app", "image": "app:1", "resources": resources}]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, **metadata},
        "spec": spec | ({"nodeName": node} if node else {}),
    }


def running(*arguments, **options):
    return pod(*arguments, **options) | {"status": {"phase": "Running"}}


def node(name, cpus=4, **metadata):
    amounts = {"cpu": str(cpus), "memory": "16Gi", "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, **metadata},
        "status": {"capacity": amounts, "allocatable": amounts, "nodeInfo": {"kubeletVersion": "v1.34.3"}},
    }


def deployment(name, namespace="shop", kind="Deployment"):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod(name, node=None)["spec"]}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": template},
    }


def listed(*items):
    return {"apiVersion": "v1", "items": list(items), "kind": "List", "metadata": {"resourceVersion": ""}}


def write(path, content):
    """Bytes and text go as they are, and anything else as JSON. Gives the path as text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content, indent=4)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return str(path)


def read(folder, content, **options):
    return read_snapshot([write(folder / "input", content)], **options)
