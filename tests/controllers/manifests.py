"""Plain API objects for tests of controllers, drains and rollouts. A real API server accepts them."""

import copy

import kubeallot
from kubeallot.inputs.manifests import read_manifest
from kubeallot.questions.rollout.play import play

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


def node(name, cpu="4", memory="16Gi", labels=None, **spec):
    amounts = {"cpu": cpu, "memory": memory, "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, **(labels or {})}},
        "spec": spec,
        "status": {"capacity": amounts, "allocatable": amounts, "nodeInfo": {"kubeletVersion": "v1.34.3"}},
    }


def template(app, cpu="1", image="app:1", **spec):
    container = {"name": "app", "image": image, "resources": {"requests": {"cpu": cpu}}}
    return {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container], **spec}}


def workload(kind, name, replicas=None, cpu="1", image="app:1", pod=None, **spec):
    spec = {"template": template(name, cpu, image, **(pod or {})), **spec}
    if kind == "Job":
        spec["template"]["spec"]["restartPolicy"] = "Never"
    else:
        spec["selector"] = {"matchLabels": {"app": name}}
    if replicas is not None:
        spec["parallelism" if kind == "Job" else "replicas"] = replicas
    version = "batch/v1" if kind == "Job" else "apps/v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def deployment(name, replicas=None, cpu="1", image="app:1", surge=None, unavailable=None, **more):
    if (surge, unavailable) != (None, None):
        more["strategy"] = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    return workload("Deployment", name, replicas, cpu, image, **more)


def bare_pod(name, cpu="1", **spec):
    body = template(name, cpu, **spec)
    return {"apiVersion": "v1", "kind": "Pod", **body, "metadata": {"name": name, **body["metadata"]}}


def budget(app, name=None, status=None, **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name or app},
        "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
        **({"status": status} if status else {}),
    }


def quota(**hard):
    amounts = {key.replace("_", "."): value for key, value in hard.items()}
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "quota"},
        "spec": {"hard": amounts},
    }


def priority_class(name, value):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
    }


def one_per_node(app):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def running(pod, node_name, *, ready=True):
    """Return the pod as a dump shows it on a node, or as Pending if the node's name is empty."""
    conditions = [{"type": "Ready", "status": str(ready)}]
    status = {"phase": "Running", "conditions": conditions} if node_name else {"phase": "Pending"}
    return pod | {"spec": pod["spec"] | {"nodeName": node_name}, "status": status}


def placed(manifest, *nodes, unready=()):
    """Return a workload with its ReplicaSet, and a pod on each of these nodes, as a dump shows them."""
    owner = copy.deepcopy(manifest)
    name, objects = owner["metadata"]["name"], [owner]
    owner["metadata"] |= {"uid": f"uid-{name}", "resourceVersion": "1"}
    labels = dict(owner["spec"]["template"]["metadata"]["labels"])
    if owner["kind"] == "Deployment":
        labels["pod-template-hash"] = "old"
        spec = {
            "replicas": len(nodes),
            "selector": {"matchLabels": labels},
            "template": owner["spec"]["template"] | {"metadata": {"labels": labels}},
        }
        metadata = {"name": f"{name}-old", "uid": f"uid-{name}-old", "ownerReferences": _owned_by(owner)}
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}
        objects.append(owner)
    elif owner["kind"] != "Job":
        labels["controller-revision-hash"] = "old"
    for index, node_name in enumerate(nodes):
        metadata = {"name": f"{name}-{index}", "labels": labels, "ownerReferences": _owned_by(owner)}
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata,
            "spec": owner["spec"]["template"]["spec"],
        }
        objects.append(running(pod, node_name, ready=index not in unready))
    return objects


def _owned_by(owner):
    metadata = owner["metadata"]
    return [{"kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": True}]


def flattened(objects):
    return [item for each in objects for item in (each if isinstance(each, list) else [each])]


def cluster(*objects, **options):
    return kubeallot.load(flattened(objects), **options)


def rolled_out(state, *manifests):
    """Apply manifests to a cluster state, and leave it as if their controllers had always run."""
    play(state, read_manifest((), manifests))
    state.controllers.applied.clear()
    return state
