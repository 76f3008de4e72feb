"""The outer shape of a scenario file. What a step holds is judged only when it is played."""

from collections.abc import Mapping
from typing import Any

import msgspec

from kubeallot.api.codec import from_plain
from kubeallot.api.errors import InputError, not_found
from kubeallot.api.meta import Metadata
from kubeallot.api.node import OS_LABEL, Node, NodeStatus, NodeSystemInfo
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.api.spelling import check_spelling
from kubeallot.simulation.restore import NodeSetup
from kubeallot.topology.allocatable import node_allocatable, node_capacity
from kubeallot.topology.node_block import NodeBlock, parse_node_block

NODE_NAME = "node-1"
VERBS = ("create", "resize", "usage", "complete", "delete", "restart", "wait")
_KEYS = ("version", "featureGates", "node", "steps", "name", "description")


class ScenarioStep(msgspec.Struct, frozen=True):
    verb: str
    content: Any


class _ResizeKeys(msgspec.Struct, frozen=True):
    pod: Any
    patch: Any


class NodeScenario(msgspec.Struct, frozen=True):
    setup: NodeSetup
    api_release: Release
    steps: list[ScenarioStep]


def is_device_scenario(plain: object) -> bool:
    return isinstance(plain, dict) and "objects" in plain and "node" not in plain


def scenario_release(plain: Mapping[str, Any], version: str | None, gates: Mapping[str, bool]) -> Release:
    """The caller's version and gates stand above the scenario's."""
    try:
        own_gates = from_plain(plain.get("featureGates") or {}, dict[str, bool])
    except InputError as error:
        raise error.within(field="featureGates") from None
    written = plain.get("version")
    # Unquoted, YAML reads 1.35 as a number, and 1.40 as 1.4.
    own_version = f"{written:.2f}" if isinstance(written, float) else str(written or "")
    try:
        return Release.of(version or own_version, {**own_gates, **gates})
    except InputError as error:
        raise error.within(field="" if version else "version") from None


def parse_scenario(plain: object, version: str | None, gates: Mapping[str, bool]) -> NodeScenario:
    if not isinstance(plain, dict) or "node" not in plain:
        raise InputError("is not a scenario", hint="it needs `node` or `objects`, and `steps`")
    for key in plain:
        if key not in _KEYS:
            raise not_found("key", str(key), _KEYS)
    api_release = scenario_release(plain, version, gates)
    try:
        block = parse_node_block(plain["node"])
        if not block.machine.knows_memory:
            raise InputError("the memory is not given", field="machine", hint="write memory or numa")
        kubelet_gates = {**api_release.overrides, **block.config.feature_gates, **gates}
        release = Release.of(api_release.version, kubelet_gates)
        node = node_of(block, NODE_NAME, release)
    except InputError as error:
        raise error.within(subject="node") from None
    setup = NodeSetup(node, block.config, release, block.machine, block.devices)
    return NodeScenario(setup, api_release, _steps(plain.get("steps")))


def node_of(block: NodeBlock, name: str, release: Release) -> Node:
    """The Node that a kubelet on this machine would register."""
    capacity = node_capacity(block.machine, block.config, block.devices)
    labels = {OS_LABEL: "linux", "kubernetes.io/arch": "amd64", "kubernetes.io/hostname": name}
    info = NodeSystemInfo(f"v{release.version}", "linux")
    status = NodeStatus(capacity, node_allocatable(capacity, block.config), node_info=info)
    return Node(Metadata(name, labels=labels), status=status)


def _steps(plain: object) -> list[ScenarioStep]:
    if not isinstance(plain, list):
        raise InputError("must be a list of steps", field="steps")
    steps = []
    for index, step in enumerate(plain):
        field = f"steps[{index}]"
        if not isinstance(step, dict) or len(step) != 1:
            raise InputError("a step has exactly one key", field=field, hint=f"one of {', '.join(VERBS)}")
        ((verb, content),) = step.items()
        if verb not in VERBS:
            raise not_found("step", str(verb), VERBS).within(field=field)
        _check_step(verb, content, field)
        steps.append(ScenarioStep(verb, content))
    return steps


def _check_step(verb: str, content: object, field: str) -> None:
    """A misspelt field would be skipped, and the step would then play as another one than was meant."""
    try:
        if verb == "create":
            check_spelling(content, Pod)
        elif verb == "resize" and isinstance(content, dict):
            check_spelling(content, _ResizeKeys)
            check_spelling(content.get("patch"), Pod)
    except InputError as error:
        raise error.within(subject=f"{field}.{verb}") from None
