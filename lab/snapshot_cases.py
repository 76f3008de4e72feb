"""Turns the steps of a recorded timeline into `snapshots-resize` and `snapshots-fit` cases.

A case has the node as it stood before a step, a command that asks about the step, and what the kubelet did.
"""

import json

NODE, NAMESPACE = "node-1", "shop"
# For each command, the verb of the steps that it can be asked about.
STEP_VERBS = {"resize": "resize", "fit": "create"}


def snapshot_cases(timeline, dumps, command):
    steps, results = timeline["scenario"]["steps"], timeline["recorded"]["steps"]
    # The dumps are taken after each step, so there is none from before the first.
    for index in range(1, len(steps)):
        before, after = results[index - 1 : index + 1]
        # A snapshot shows neither memory usage nor the work that a kubelet has yet to finish.
        if "usage" in steps[index - 1] or before.get("stuck"):
            return
        if (argument := steps[index].get(STEP_VERBS[command])) is None:
            continue
        files = snapshot_files(timeline["scenario"]["node"], dumps["configz"], dumps["steps"][index - 1])
        if command == "resize":
            patch = json.dumps(argument["patch"])
            arguments = ["resize", argument["pod"], "-n", NAMESPACE, "--patch", patch]
            expected = resize_outcome(argument["pod"], before, after)
        else:
            files["pod.json"] = json.dumps(manifest(argument))
            arguments = ["fit", "pod.json", "--node", NODE]
            expected = admission_outcome(argument["metadata"]["name"], after)
        if expected:
            yield {
                "name": f"{timeline['name']}-step-{index}",
                "files": files,
                "arguments": [*arguments, "-f", "snapshot"],
                "expected": expected,
            }


def snapshot_files(node, configz, dump):
    """The lab gives a node and its namespace one random name, which is replaced here."""
    name = dump["node"]["metadata"]["name"]
    items = [dump["node"], *({"apiVersion": "v1", "kind": "Pod"} | pod for pod in dump["pods"])]
    items = [item | {"metadata": item["metadata"] | {"managedFields": []}} for item in items]
    cluster = json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, indent=4)
    cluster = cluster.replace(f'"namespace": "{name}"', f'"namespace": "{NAMESPACE}"').replace(name, NODE)
    own = {path.rpartition("/")[2]: text for path, text in dump["checkpoints"].items() if text is not None}
    if lscpu_suffices(node):
        own |= {"configz.json": json.dumps(configz), "lscpu.txt": node["machine"]["lscpu"]}
    else:
        own["node.json"] = json.dumps(node)
    return {"snapshot/cluster.json": cluster} | {
        f"snapshot/nodes/{NODE}/{n}": text for n, text in own.items()
    }


def lscpu_suffices(node):
    """Neither lscpu nor a checkpoint shows the NUMA nodes of free devices, or the distances between nodes."""
    return not (node.get("devices") or any("distances" in each for each in node["machine"]["numa"]))


def manifest(pod):
    spec = dict(pod["spec"])
    for key in spec.keys() & {"containers", "initContainers"}:
        spec[key] = [{"image": "app:1"} | container for container in spec[key]]
    return {"apiVersion": "v1", "kind": "Pod"} | pod | {"spec": spec}


def outcome(name, verdict, source):
    reason, message = source.get("reason", ""), source.get("message", "")
    return {"pod": name, "node": NODE, "verdict": verdict, "reason": reason, "message": message}


def resize_outcome(name, before, after):
    """What became of a resize, or None if the pod was not running or the container runtime failed it."""
    old, new = before["pods"].get(name, {}), after["pods"].get(name, {})
    if "containers" not in old or "containers" not in new:
        return None
    conditions = {each["type"]: each for each in new["conditions"]}
    if after["error"]:
        result = outcome(name, "Refused", {"message": after["error"]})
    elif new["generation"] == old["generation"]:
        result = outcome(name, "Unchanged", {})
    elif pending := conditions.get("PodResizePending"):
        result = outcome(name, pending["reason"], pending)
    elif conditions.get("PodResizeInProgress", {}).get("reason"):
        return None
    else:
        result = outcome(name, "Stuck" if after.get("stuck") else "Accepted", {})
    counts = {key: container["restartCount"] for key, container in old["containers"].items()}
    restarts = [key for key, now in new["containers"].items() if now["restartCount"] > counts.get(key, 0)]
    return result | {"restarts": sorted(restarts)}


def admission_outcome(name, after):
    """What the kubelet made of a new pod, or None if the pod never reached it."""
    pod = after["pods"].get(name)
    if after["error"] or pod["phase"] not in ("Running", "Failed"):
        return None
    containers = {
        key: {field: container[field] for field in ("cpus", "memoryNodes") if field in container}
        for key, container in pod.get("containers", {}).items()
    }
    verdict = "Admitted" if pod["phase"] == "Running" else "Rejected"
    return outcome(name, verdict, pod) | {"containers": containers}
