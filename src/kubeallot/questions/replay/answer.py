"""Replays a scenario, and says at each step what might surprise."""

from collections.abc import Callable, Mapping
from typing import Any

from kubeallot.answers.warnings import lost_event_warnings, step_warnings
from kubeallot.api.codec import to_plain
from kubeallot.api.errors import InputError
from kubeallot.api.release import Release
from kubeallot.checkpoint.store import Store
from kubeallot.questions.replay.observation import NodeRecorder, Plain
from kubeallot.questions.replay.scenario import (
    NodeScenario,
    is_device_scenario,
    parse_scenario,
    scenario_release,
)
from kubeallot.questions.replay.timeline import Timeline


def replay(
    scenario: Any,
    *,
    version: str | None = None,
    gates: Mapping[str, bool] | None = None,
    store: Callable[[Release], Store | None] | None = None,
) -> Plain:
    """Play a scenario given as plain JSON values. `store` makes the place for the kubelet's checkpoints."""
    if is_device_scenario(scenario):
        from kubeallot.questions.replay.devices import replay_devices

        release = scenario_release(scenario, version, gates or {})
        return _with_notes(replay_devices(scenario, release), release)
    parsed = parse_scenario(scenario, version, gates or {})
    played = _play(parsed, store(parsed.setup.release) if store else None)
    return _with_notes(played, parsed.api_release, parsed.setup.release)


def _play(scenario: NodeScenario, store: Store | None) -> Plain:
    try:
        timeline = Timeline(scenario, store)
    except InputError as error:
        raise error if error.file else error.within(subject="node") from None
    node, steps = timeline.node, []
    observer = NodeRecorder(node)
    for step in scenario.steps:
        before, seen = dict(node.pods), len(node.events)
        refusal = timeline.play(step)
        observed = observer.observe()
        warnings = [
            *step_warnings(node, before, node.events[seen:]),
            *lost_event_warnings(observer.client.dropped),
        ]
        steps.append({"error": refusal, **observed, "warnings": warnings})
    faults = list(dict.fromkeys(map(str, node.faults)))
    return {
        "allocatable": to_plain(scenario.setup.node.status.allocatable),
        "steps": steps,
        "warnings": faults,
    }


def _with_notes(result: Plain, *releases: Release) -> Plain:
    warnings = [*(line for release in releases for line in release.warnings), *result.get("warnings", ())]
    assumptions = [*releases[-1].assumptions, *result.get("assumptions", ())]
    return result | {
        "release": str(releases[-1]),
        "warnings": list(dict.fromkeys(warnings)),
        "assumptions": list(dict.fromkeys(assumptions)),
    }
