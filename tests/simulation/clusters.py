"""Small seeded clusters as plain API objects, and a digest of what a state answers."""

import kubeallot
from kubeallot import to_plain

APPS = ("web", "db", "cache")
ZONE = "topology.kubernetes.io/zone"


def node(rng, name):
    size = {"cpu": str(rng.choice((2, 4, 6))), "memory": f"{rng.choice((4, 8))}Gi", "pods": "8"}
    taints = [{"key": "dedicated", "effect": "NoSchedule"}] * (rng.random() < 0.15)
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, ZONE: rng.choice("ab")}},
        "spec": {"taints": taints},
        "status": {"allocatable": size, "capacity": size, "nodeInfo": {"kubeletVersion": "v1.35.0"}},
    }


def pod(rng, name, on=None):
    app = rng.choice(APPS)
    requests = {"cpu": f"{rng.choice((200, 500, 900))}m", "memory": f"{rng.choice((256, 1024))}Mi"}
    spec = {"containers": [{"name": "app", "resources": {"requests": requests}}]}
    selector = {"matchLabels": {"app": app}}
    if rng.random() < 0.25:
        term = {"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    if rng.random() < 0.25:
        spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [spread | {"labelSelector": selector}]
    metadata = {"name": name, "namespace": "default", "labels": {"app": app}}
    plain = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    return plain | {"spec": spec | {"nodeName": on}, "status": {"phase": "Running"}} if on else plain


def quota(rng):
    hard, used = {"requests.cpu": str(rng.choice((5, 8, 50)))}, {"requests.cpu": "4"}
    metadata = {"name": "team", "namespace": "default"}
    status = {"hard": hard, "used": used}
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": metadata,
        "spec": {"hard": hard},
        "status": status,
    }


def objects(rng):
    """By kind and name. The node n0 and the pod p0 on it are always there."""
    nodes = [node(rng, f"n{index}") for index in range(4)]
    pods = [pod(rng, f"p{index}", f"n{index % 4}") for index in range(8)]
    return {(each["kind"], each["metadata"]["name"]): each for each in (*nodes, *pods, quota(rng))}


def cpu_patch(cpu):
    return {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}}


def answers(cluster, probe):
    asked = [kubeallot.status(cluster).nodes, kubeallot.fit(cluster, probe, replicas=3)]
    return to_plain([*asked, kubeallot.resize(cluster, "p0", cpu="1900m")])
