"""A replay as text: each step, and what it changed."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from kubeallot.questions.replay.observation import PlayedStep
from kubeallot.report.text import paragraph, printable, table

Plain = Mapping[str, Any]

_HEADER = ("STEP", "ACTION", "POD", "STATE", "REQUESTS", "DETAIL")


def node_replay_text(
    scenario: Plain, allocatable: Plain, steps: Sequence[PlayedStep], notes: Plain, *, wide: bool
) -> str:
    amounts = ", ".join(f"{name} {size}" for name, size in allocatable.items() if size != "0")
    title = printable(f"Kubernetes {notes['release']}; allocatable: {amounts}")
    rows = table(_HEADER, _rows(scenario["steps"], steps, wide))
    return _with_notes([title, rows], (each.warnings for each in steps), notes["assumptions"])


def claims_replay_text(scenario: Plain, result: Plain) -> str:
    from kubeallot.report.devices import device_replay_text

    text = device_replay_text(dict(scenario), dict(result)).rstrip("\n")
    return _with_notes([text], (each.get("warnings", ()) for each in result["steps"]), result["assumptions"])


def _with_notes(parts: list[str], warnings: Iterable[Sequence[str]], assumptions: Sequence[str]) -> str:
    """`warnings` has those of each step."""
    notes = [
        paragraph(each, f"Warning, step {number}: ") for number, own in enumerate(warnings, 1) for each in own
    ]
    notes += [paragraph(assumption, "Assumed: ") for assumption in assumptions]
    return "\n\n".join([*parts, "\n".join(notes)] if notes else parts)


def _rows(steps: list[Plain], results: Sequence[PlayedStep], wide: bool) -> Iterator[tuple[str, ...]]:
    for number, (step, result) in enumerate(zip(steps, results, strict=True), 1):
        lines = list(_changes(result, wide)) or [("", "no change", "", "")]
        for index, line in enumerate(lines):
            yield (str(number), _action(step), *line) if index == 0 else ("", "", *line)


def _changes(result: PlayedStep, wide: bool) -> Iterator[tuple[str, str, str, str]]:
    if result.error:
        yield "", "Refused", "", result.error
    yield from ((name, "Deleted", "", "") for name, pod in result.changed.items() if pod is None)
    for name, pod in result.changed.items():
        if pod is not None:
            state, message = _state(pod)
            yield name, state, _requests(pod), "; ".join(filter(None, (message, *_container_notes(pod))))
    for event in result.events:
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
    """Return the allocated requests, container by container."""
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
