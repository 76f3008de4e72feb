"""What of a replay or a verdict must equal the recording. Quantities compare by value."""

import re

from kubeallot.api.quantity import Quantity

_BELOW_USAGE = re.compile(r"(cannot decrease memory limits: ).*below current usage.*")


def replay_view(result):
    seen, steps = set(), []
    for step in result["steps"]:
        events = {
            (event["pod"], event["type"], event["reason"], _wording(event["message"]))
            for event in step["events"]
            if event["reason"].startswith(("Resize", "Preempting"))
        }
        pods = {name: _pod_view(pod) for name, pod in step["pods"].items()}
        steps.append({"error": _wording(step["error"]), "pods": pods, "events": sorted(events - seen)})
        seen |= events
    return {
        "allocatable": {name: size for name, size in _values(result["allocatable"]).items() if size},
        "steps": steps,
    }


def verdict_view(result):
    verdict = result["verdict"]
    pins = {
        name: pinned
        for name, container in result.get("containers", {}).items()
        if (pinned := {key: container[key] for key in ("cpus", "memoryNodes") if container.get(key)})
    }
    return {
        **{key: result[key] for key in ("pod", "node", "verdict")},
        "reason": None if verdict == "Refused" else result.get("reason") or "",
        "message": _wording(result.get("message")),
        "restarts": sorted(result.get("restarts", ())),
        "pins": pins if verdict == "Admitted" else None,
    }


def _pod_view(pod):
    conditions = {
        each["type"]: (each.get("reason", ""), _wording(each.get("message")), each.get("observedGeneration"))
        for each in pod.get("conditions", ())
    }
    containers = {
        name: {**container, **{key: _values(container[key]) for key in ("allocatedResources", "resources")}}
        for name, container in pod.get("containers", {}).items()
    }
    return {**pod, "conditions": conditions, "containers": containers}


def _values(sizes):
    return {
        name: _values(size) if isinstance(size, dict) else Quantity.parse(size)
        for name, size in sizes.items()
        if size
    }


def _wording(message):
    """The lab's pod cgroups hold no process, so its messages lack the pod's own usage."""
    message = _BELOW_USAGE.sub(r"\1below usage", message or "")
    return "a bad quantity" if "quantities must match" in message else message
