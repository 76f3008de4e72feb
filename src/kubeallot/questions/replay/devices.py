"""Plays a device scenario: objects, then pods that are scheduled and deleted."""

from typing import Any

from msgspec.structs import replace

from kubeallot.api.codec import Model, from_plain
from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.api.spelling import check_if_hand_written, check_spelling
from kubeallot.apiserver.devices.admission import admit, layout_warnings
from kubeallot.dra.cel.interface import SelectorUnavailable
from kubeallot.dra.cluster_devices import ClusterDevices
from kubeallot.dra.gates import gates_missed
from kubeallot.dra.objects import DeviceResult, DraObject, Namespaced, ResourceClaim
from kubeallot.dra.reading import KINDS, Plain, as_v1
from kubeallot.scheduler.results import Decision
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.placement import schedule
from kubeallot.simulation.snapshot import Snapshot
from kubeallot.simulation.state import ClusterState

_VERBS = ("schedule", "delete", "apply")


class _Scenario(Model, frozen=True, forbid_unknown_fields=True):
    objects: list[Plain] = []
    steps: list[Plain] = []
    # These two have gone into the release.
    version: Any = None
    feature_gates: dict[str, bool] = {}


def replay_devices(scenario: Plain, release: Release) -> Plain:
    """A malformed scenario is an InputError. What the API server would refuse in a step is its `error`."""
    shape = from_plain(scenario, _Scenario)
    if None in (written := scenario.get("steps") or []):
        raise InputError("the step is empty", field=f"steps[{written.index(None)}]")
    steps = [_verb_of(step, f"steps[{index}]") for index, step in enumerate(shape.steps)]
    player = _Player(release)
    for index, item in enumerate(shape.objects):
        try:
            _check_object(item)
            player.apply(item)
        except InputError as error:
            raise error.within(subject=f"objects[{index}]") from None
    return {
        "steps": [player.play(verb, content) for verb, content in steps],
        "warnings": list(dict.fromkeys(player.warnings)),
        "assumptions": list(dict.fromkeys(player.assumptions)),
    }


def _verb_of(step: Plain, place: str) -> tuple[str, Any]:
    if len(step) != 1 or not step.keys() <= set(_VERBS):
        raise InputError(f"a step has exactly one of {', '.join(_VERBS)}", field=place)
    ((verb, content),) = step.items()
    if not isinstance(content, str if verb == "delete" else dict):
        raise InputError(f"expected {'a name' if verb == 'delete' else 'an object'}", field=f"{place}.{verb}")
    if verb == "apply":
        _kind_of(step[verb], f"{place}.apply.kind")
    elif verb == "schedule":
        try:
            check_spelling(content, Pod)
        except InputError as error:
            raise error.within(subject=f"{place}.schedule") from None
    return verb, content


def _check_object(item: Plain) -> None:
    """Nodes and slices are usually written by programs, so reading them does not check their spelling."""
    kind = _kind_of(item, "kind")
    if kind == "Node":
        check_if_hand_written(item, Node)
    elif kind == "ResourceSlice":
        check_if_hand_written(as_v1(kind, item), KINDS[kind])


def _kind_of(item: Plain, place: str) -> str:
    kind, known = str(item.get("kind", "")), ("Node", *KINDS)
    if kind not in known:
        raise InputError(
            f'"{kind}" is not a kind of a device scenario', field=place, hint=f"use {', '.join(known)}"
        )
    return kind


class _Player:
    def __init__(self, release: Release) -> None:
        self.warnings: list[str] = []
        self.assumptions: list[str] = []
        self._release = release
        self._state = ClusterState(Cluster(Snapshot(), version=release.version, gates=release.overrides))
        self._state.has_kubelets = False
        self._stored: dict[tuple[str, str], DraObject] = {}

    @property
    def _devices(self) -> ClusterDevices:
        return self._state.objects.devices

    def play(self, verb: str, content: Any) -> Plain:
        decision, error = Decision(), None
        try:
            if verb == "schedule":
                decision = self._schedule(content)
            elif verb == "delete":
                self._delete(content)
            else:
                self.apply(content, is_strict=True)
        except SelectorUnavailable:
            raise
        except InputError as refused:
            error = str(refused)
        self.warnings += decision.warnings
        self.assumptions += decision.assumptions
        claims = {
            _short(key): [_device(result) for result in claim.status.allocation.devices.results]
            for key, claim in sorted(self._devices.claims.items())
            if claim.status.allocation is not None
        }
        return {"error": error, "node": decision.node, "message": decision.message or None, "claims": claims}

    def apply(self, plain: Plain, *, is_strict: bool = False) -> None:
        """Create or replace. A claim's status is the scheduler's, so it is neither taken nor lost."""
        kind = _kind_of(plain, "kind")
        if kind == "Node":
            self._put_node(from_plain(plain, Node))
            return
        for gate in sorted(gates_missed(kind, as_v1(kind, plain), self._release)):
            self.warnings.append(
                f"The gate {gate} is off, so the API server drops the fields that belong to it."
            )
        key = kind, from_plain(plain, Namespaced).full_name
        item = admit(kind, plain, self._release, self._stored.get(key), is_strict=is_strict)
        if isinstance(item, Refusal):
            raise InputError(item.message)
        self._stored[key] = item
        self.warnings += layout_warnings(item, self._release)
        if not (isinstance(item, ResourceClaim) and item.full_name in self._devices.claims):
            self._devices.put(item)

    def _put_node(self, node: Node) -> None:
        if not node.name:
            raise InputError("a Node needs a name", field="metadata.name")
        if known := self._state.objects.nodes.get(node.name):
            node = replace(node, status=known.status)  # Replacing an object leaves its status.
        elif not node.status.allocatable:
            node = replace(node, status=replace(node.status, allocatable=node.status.capacity))
        self._state.put(node)

    def _schedule(self, manifest: Plain) -> Decision:
        """A pod that gets no node is deleted again, as the lab does."""
        pod = self._state.create(manifest)
        if isinstance(pod, Refusal):
            raise InputError(pod.message)
        if pod.spec.node_name:
            # It bypasses the scheduler, and so gets no devices.
            return Decision(pod.spec.node_name)
        assumed = self._state.objects.scheduler.assumptions(pod)
        decision = schedule(self._state, pod).decision
        if decision.node is None:
            self._state.delete(pod)
        if decision.tied:
            assumed.append(
                f"Several nodes tie; {decision.node} is taken, and the scheduler may take another."
            )
        return replace(decision, assumptions=(*decision.assumptions, *assumed))

    def _delete(self, name: str) -> None:
        if self._state.get(name) is None:
            raise InputError(f'pods "{name}" not found')
        self._state.delete(name)


def _short(full_name: str) -> str:
    return full_name.removeprefix("default/")


def _device(result: DeviceResult) -> Plain:
    shown: Plain = {"request": result.request, **result.device_id._asdict()}
    if result.admin_access:
        shown["adminAccess"] = True
    if result.consumed_capacity:
        shown["consumedCapacity"] = {name: str(amount) for name, amount in result.consumed_capacity.items()}
    return shown
