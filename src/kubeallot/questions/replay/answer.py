"""Replays a scenario, and says at each step what might surprise."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from kubeallot.api.codec import to_plain
from kubeallot.api.errors import InputError
from kubeallot.api.release import Release
from kubeallot.checkpoint.store import Store
from kubeallot.questions.replay.observation import NodeRecorder, Plain, PlayedStep
from kubeallot.questions.replay.scenario import (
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
    played = NodeReplay(scenario, version, gates or {}, store)
    # Each step gets pods of its own, so that a caller may change them.
    steps = [msgspec.json.decode(msgspec.json.encode(each)) for each in played.whole_steps()]
    return {"allocatable": played.allocatable, "steps": steps, **played.notes()}


class NodeReplay:
    """A node's scenario, played as its steps are asked for."""

    def __init__(
        self,
        scenario: Any,
        version: str | None,
        gates: Mapping[str, bool],
        store: Callable[[Release], Store | None] | None,
    ) -> None:
        self._scenario = parse_scenario(scenario, version, gates)
        setup = self._scenario.setup
        checkpoints = store(setup.release) if store else None
        try:
            self._timeline = Timeline(self._scenario, checkpoints)
        except InputError as error:
            raise error if error.file else error.within(subject="node") from None
        self.allocatable: dict[str, str] = to_plain(setup.node.status.allocatable)

    def steps(self) -> Iterator[PlayedStep]:
        recorder = NodeRecorder(self._timeline.node)
        return (recorder.observe(self._timeline.play(step)) for step in self._scenario.steps)

    def whole_steps(self) -> Iterator[Plain]:
        """Yield each step with all pods, in order of name. A pod that did not change is encoded only once."""
        pods: dict[str, msgspec.Raw] = {}
        for step in self.steps():
            count = len(pods)
            for name, view in step.changed.items():
                if view is None:
                    del pods[name]
                else:
                    pods[name] = msgspec.Raw(msgspec.json.encode(view))
            if len(pods) > count:
                pods = {name: pods[name] for name in sorted(pods)}
            yield step.with_pods(pods.copy())

    def notes(self) -> Plain:
        """Return the fields that follow the steps. Call it once they have been played."""
        node = self._timeline.node
        assumed = (
            [line for pod in node.pods.values() for line in node.managers.assumed_to_finish(pod)]
            if node.managers
            else []
        )
        notes = {"warnings": list(map(str, node.faults)), "assumptions": assumed}
        return _with_notes(notes, self._scenario.api_release, self._scenario.setup.release)


def _with_notes(result: Plain, *releases: Release) -> Plain:
    warnings = [*(line for release in releases for line in release.warnings), *result.get("warnings", ())]
    assumptions = [*releases[-1].assumptions, *result.get("assumptions", ())]
    return result | {
        "release": str(releases[-1]),
        "warnings": list(dict.fromkeys(warnings)),
        "assumptions": list(dict.fromkeys(assumptions)),
    }
