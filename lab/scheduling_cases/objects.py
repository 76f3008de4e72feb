"""Short ways to write the objects of a scheduling scenario."""

from datetime import datetime, timedelta

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
PRIORITIES = {"negative": -10, "low": 10, "middle": 100, "high": 1000, "highest": 10000}
TERMINATING = {"deletionTimestamp": True}


def item(api_version, kind, name, namespace=None, meta=None, **fields):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **(meta or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def scenario(objects, questions, **rest):
    """Add the priority classes, and give each running pod its own start time, in order.

    Preemption picks at random among nodes whose victims started at the same time, and two runs could
    agree on such a pick by chance.
    """
    classes = [item("scheduling.k8s.io/v1", "PriorityClass", n, value=v) for n, v in PRIORITIES.items()]
    classes.append(
        item("scheduling.k8s.io/v1", "PriorityClass", "polite", value=5000, preemptionPolicy="Never")
    )
    for minutes, each in enumerate(objects):
        if each["kind"] == "Pod" and each["spec"].get("nodeName"):
            started = datetime(2025, 1, 1) + timedelta(minutes=minutes)
            each["status"] = {"phase": "Running", "startTime": f"{started.isoformat()}Z"} | each.get(
                "status", {}
            )
    return {"objects": classes + objects, "questions": questions, **rest}


def node(name, zone=None, cpu="4", memory="16Gi", labels=None, more=None, images=None, **spec):
    size = {"cpu": cpu, "memory": memory, "pods": "110", "ephemeral-storage": "100Gi", **(more or {})}
    status = {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]}
    if images:
        status["images"] = [{"names": names.split(), "sizeBytes": mib << 20} for names, mib in images.items()]
    labels = {HOST: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    return item("v1", "Node", name, meta={"labels": labels}, spec=spec, status=status)


def container(name="app", cpu=None, memory=None, image="app:1", more=None, **fields):
    requests = {key: value for key, value in {"cpu": cpu, "memory": memory}.items() if value is not None}
    resources = {"requests": requests | (more or {}), "limits": more or {}}
    return {"name": name, "image": image, "resources": resources, **fields}


def sidecar(name, *arguments, **fields):
    return container(name, *arguments, restartPolicy="Always", **fields)


def pod(name, on=None, cpu="100m", memory="128Mi", app=None, namespace="shop", priority=None, **fields):
    """`labels`, `meta` and `status` go where they belong, and every other field goes into the spec."""
    labels = ({"app": app} if app else {}) | fields.pop("labels", {})
    meta = {"labels": labels, **fields.pop("meta", {})}
    status = {"status": fields.pop("status")} if "status" in fields else {}
    spec = {"containers": [container("app", cpu, memory)], **fields}
    spec |= {key: value for key, value in {"nodeName": on, "priorityClassName": priority}.items() if value}
    return item("v1", "Pod", name, namespace, meta, spec=spec, **status)


def listening(port, cpu="100m", **fields):
    return [container(cpu=cpu, ports=[{"containerPort": port, "hostPort": port, **fields}])]


def taint(key, effect="NoSchedule", value="yes"):
    return {"key": key, "value": value, "effect": effect}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def selecting(app):
    return {"matchLabels": {"app": app}}


def node_affinity(*terms, preferred=()):
    rules = {}
    if terms:
        rules["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": list(terms)}
    if preferred:
        weighted = [{"weight": weight, "preference": term} for weight, term in preferred]
        rules["preferredDuringSchedulingIgnoredDuringExecution"] = weighted
    return {"nodeAffinity": rules}


def term(app, key=HOST, **fields):
    return {"labelSelector": selecting(app), "topologyKey": key, **fields}


def _pod_rules(terms, preferred):
    weighted = [{"weight": weight, "podAffinityTerm": each} for weight, each in preferred]
    return {
        "requiredDuringSchedulingIgnoredDuringExecution": list(terms),
        "preferredDuringSchedulingIgnoredDuringExecution": weighted,
    }


def near(*terms, preferred=()):
    return {"podAffinity": _pod_rules(terms, preferred)}


def apart(*terms, preferred=()):
    return {"podAntiAffinity": _pod_rules(terms, preferred)}


def spread(app, key=ZONE, skew=1, hard=True, **fields):
    when = "DoNotSchedule" if hard else "ScheduleAnyway"
    return term(app, key, maxSkew=skew, whenUnsatisfiable=when, **fields)


def owned_by(kind, name, api_version="apps/v1", controller=True):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "controller": controller}
    return {"ownerReferences": [owner]}
