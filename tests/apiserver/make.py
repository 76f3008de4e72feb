"""Short ways to write pods, patches and policy objects."""

from msgspec.structs import replace

from kubeallot.api.codec import from_plain, to_plain
from kubeallot.api.documents import Document
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod, PodStatus, Resources
from kubeallot.api.release import Release
from kubeallot.api.store import ObjectStore
from kubeallot.apiserver.rules import PodRules


def rules(*objects, version="1.34", gates=None, **options):
    documents, nodes = {}, {}
    for plain in objects:
        if plain["kind"] == "Node":
            nodes[plain["metadata"]["name"]] = from_plain(plain, Node)
        else:
            documents.setdefault(plain["kind"], []).append(Document(plain["kind"], plain, "policy.yaml"))
    return PodRules(Release.of(version, gates), nodes, ObjectStore(documents), **options)


def api_object(kind, name, **fields):
    return {"kind": kind, "metadata": {"name": name}, **fields}


def container(name="app", requests=None, limits=None, **fields):
    return {"name": name, "resources": {"requests": requests or {}, "limits": limits or {}}, **fields}


def manifest(*containers, **spec):
    return {"metadata": {"name": "p"}, "spec": {"containers": list(containers or [container()]), **spec}}


def stored(*containers, version="1.34", **spec):
    pod = rules(version=version).create(manifest(*containers, **spec))
    assert isinstance(pod, Pod), pod
    return pod


def running(pod, pending=None):
    """The pod with a status that shows its spec, and a PodResizePending condition of that reason."""
    statuses = [
        {
            "name": each.name,
            "state": {"running": {}},
            "resources": size,
            "allocatedResources": size.get("requests"),
        }
        for each in pod.spec.containers
        for size in [to_plain(each.resources)]
    ]
    conditions = [{"type": "PodResizePending", "reason": pending}] if pending else []
    status = {"qosClass": pod.status.qos_class, "containerStatuses": statuses, "conditions": conditions}
    return replace(pod, status=from_plain(status, PodStatus))


def size(requests=None, limits=None):
    return from_plain({"requests": requests, "limits": limits}, Resources)


def cpu(amount, name="app"):
    return {name: size({"cpu": amount})}


def complaint(refusal):
    """The message without its opening."""
    return refusal.message.split(": ", 1)[1]
