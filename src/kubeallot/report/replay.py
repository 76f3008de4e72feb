"""A replay as text: each step, and what it changed."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from kubeallot.questions.replay.scenario import is_device_scenario
from kubeallot.report.text import paragraph, printable, table

Plain = Mapping[str, Any]

_HEADER = ("STEP", "ACTION", "POD", "STATE", "REQUESTS", "DETAIL")


def replay_text(scenario: Plain, result: Plain, *, wide: bool = False) -> str:
    if is_device_scenario(scenario):
        from kubeallot.report.devices import device_replay_text

        parts = [device_replay_text(dict(scenario), dict(result)).rstrip("\n")]
    else:
        room = ", ".join(f"{name} {size}" for name, size in result["allocatable"].items() if size != "0")
        parts = [printable(f"Kubernetes {result['release']}; allocatable: {room}")]
        parts.append(table(_HEADER, _rows(scenario["steps"], result["steps"], wide)))
    notes = [
        paragraph(warning, f"Warning, step {number}: ")
        for number, step in enumerate(result["steps"], 1)
        for warning in step.get("warnings", ())
    ]
    notes += [paragraph(assumption, "Assumed: ") for assumption in result["assumptions"]]
    return "\n\n".join([*parts, "\n".join(notes)] if notes else parts)


def _rows(steps: list[Plain], results: list[Plain], wide: bool) -> Iterator[tuple[str, ...]]:
    before: Plain = {}
    for number, (step, result) in enumerate(zip(steps, results, strict=True), 1):
        lines = list(_changes(before, result, wide)) or [("", "no change", "", "")]
        for index, line in enumerate(lines):
            yield (str(number), _action(step), *line) if index == 0 else ("", "", *line)
        before = result["pods"]


def _changes(before: Plain, result: Plain, wide: bool) -> Iterator[tuple[str, str, str, str]]:
    if result["error"]:
        yield "", "Refused", "", result["error"]
    for name in before:
        if name not in result["pods"]:
            yield name, "Deleted", "", ""
    for name, pod in result["pods"].items():
        if pod != before.get(name):
            state, message = _state(pod)
            yield name, state, _requests(pod), "; ".join(filter(None, (message, *_container_notes(pod))))
    for event in result["events"]:
        if wide or event["reason"].startswith("PodLevel"):
            yield event["pod"], f"event {event['reason']}", "", event["message"]


def _action(step: Plain) -> str:
    ((verb, content),) = step.items()
    if isinstance(content, dict):
        metadata = content.get("metadata")
        content = metadata.get("name", "") if isinstance(metadata, dict) else content.get("pod", "")
    return f"{verb} {content if isinstance(content, str) else json.dumps(content)}"[:60].rstrip()


def _state(pod: Plain) -> tuple[str, str]:
    for condition in pod.get("conditions", ()):
        state = condition["reason"] if condition["type"] == "PodResizePending" else "Stuck"
        return state, condition.get("message", "")
    return " ".join(filter(None, (pod["phase"], pod.get("reason")))), pod.get("message", "")


def _requests(pod: Plain) -> str:
    """As allocated, container by container."""
    allocated = (each["allocatedResources"] for each in pod.get("containers", {}).values())
    return " + ".join(
        ",".join(f"{name}={size}" for name, size in sorted(each.items())) or "none" for each in allocated
    )


def _container_notes(pod: Plain) -> Iterator[str]:
    for name, container in pod.get("containers", {}).items():
        notes = [f"CPUs {container['cpus']}"] if "cpus" in container else []
        for resource, nodes in (container.get("memoryNodes", {}) | container.get("deviceNodes", {})).items():
            notes.append(f"{resource} on NUMA {','.join(map(str, nodes))}")
        if container["restartCount"]:
            notes.append(f"restart {container['restartCount']}")
        if notes:
            yield f"{name}: {', '.join(notes)}"
