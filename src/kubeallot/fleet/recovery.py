"""The state with which a node starts: its own checkpoints where they are current, else the API's."""

import hashlib
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import Model, decode_quantity, to_json
from kubeallot.api.errors import InputError
from kubeallot.api.pod import RESIZE_PENDING, Pod, Resources
from kubeallot.api.release import Gate, Release
from kubeallot.checkpoint.atomic import replace_with_backup
from kubeallot.checkpoint.directory import DirectoryStore
from kubeallot.checkpoint.formats import encode_state
from kubeallot.checkpoint.states import KINDS, ActuatedState, AllocatedState, PodRecord, State, pods_of
from kubeallot.checkpoint.store import MemoryStore, S, Store, StoreError
from kubeallot.client.rest.failures import log
from kubeallot.fleet.fleet_file import NodeGroup
from kubeallot.inputs.annotations.assignments import states_from_annotations
from kubeallot.inputs.annotations.fleet import PREFIX
from kubeallot.kubelet.records import overlay
from kubeallot.topology.managers import ResourceManagers

ALLOCATION = f"{PREFIX}allocation"
STATE_MARK = f"{PREFIX}state-dir"


class _Sizes(Model, frozen=True):
    containers: dict[str, Resources] = {}
    pod_level: Resources | None = None


class _Allocation(_Sizes, frozen=True):
    """A pod's status has the allocated requests, but not the limits."""

    # Where that differs.
    actuated: _Sizes | None = None


def allocation_annotation(allocated: PodRecord, actuated: PodRecord | None) -> str:
    sizes = _Sizes(actuated.containers, actuated.pod_level) if actuated else None
    return to_json(_Allocation(allocated.containers, allocated.pod_level, sizes)).decode()


class StateDir:
    """A node carries the mark of the folder that its last run wrote. Any other folder is out of date."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot be made: {error.strerror}", file=str(path)) from None
        self.mark = hashlib.sha256(f"{socket.gethostname()}:{path.resolve()}".encode()).hexdigest()[:16]

    def discard(self, node: str) -> None:
        for kind in KINDS:
            path = self.path / node / kind.file_name
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise InputError(f"cannot be removed: {error.strerror}", file=str(path)) from None


class _StartingStore:
    """Hands out the states to start from, and passes later ones to the disk if there is one."""

    def __init__(self, states: Sequence[State], disk: Store | None) -> None:
        self._start = MemoryStore(states)
        self._disk = disk

    def load(self, kind: type[S]) -> S | None:
        return self._start.load(kind)

    def save(self, state: State) -> None:
        if self._disk:
            self._disk.save(state)


def recover(
    group: NodeGroup, started: Sequence[Pod], folder: Path | None, on_fault: Callable[[Exception], None]
) -> tuple[Store, ResourceManagers, set[str]]:
    """Also gives the UIDs that the state mentions."""
    states = [*_records(started), *_pins(group, started)]
    disk = DirectoryStore(folder, group.release) if folder else None
    if folder and disk:
        states = [_checkpoint_or(state, disk, folder, group, on_fault) for state in states]
    store = _StartingStore(states, disk)
    return store, _managers(group, store, on_fault), pods_of(*states)


def without_reverted_resizes(pods: Sequence[Pod], store: Store, release: Release) -> list[Pod]:
    """Drop the pending condition of each resize that was taken back while the fleet was down."""
    records = (store.load(AllocatedState) or AllocatedState({})).pods
    has_pod_level = release.enabled(Gate.RESIZE_POD_LEVEL)

    def current(pod: Pod) -> Pod:
        record = records.get(pod.uid)
        if record is None or overlay(pod, record, records_pod_level=has_pod_level) is not pod:
            return pod
        conditions = tuple(each for each in pod.status.conditions if each.type != RESIZE_PENDING)
        return replace(pod, status=replace(pod.status, conditions=conditions))

    return list(map(current, pods))


def _managers(
    group: NodeGroup, store: Store, on_fault: Callable[[Exception], None] | None = None
) -> ResourceManagers:
    block = group.block
    return ResourceManagers(
        block.machine,
        block.config,
        group.release,
        block.devices,
        store=store,
        on_fault=on_fault,
        is_running=True,
    )


def _records(pods: Sequence[Pod]) -> tuple[State, State]:
    """The engine works out a record that is missing here from the pod's status."""
    allocated, actuated = {}, {}
    for pod in pods:
        with suppress(KeyError, msgspec.DecodeError):
            text = pod.metadata.annotations[ALLOCATION]
            found = msgspec.json.decode(text, type=_Allocation, dec_hook=decode_quantity)
            allocated[pod.uid] = PodRecord(found.containers, found.pod_level)
            if found.actuated:
                actuated[pod.uid] = PodRecord(found.actuated.containers, found.actuated.pod_level)
    return AllocatedState(allocated), ActuatedState(actuated)


def _pins(group: NodeGroup, pods: Sequence[Pod]) -> tuple[State, ...]:
    def is_sound(pod: Pod) -> bool:
        try:
            states_from_annotations([pod], group.block, group.release)
        except InputError as error:
            log.warning("%s. The pod runs on without its CPU, memory and device assignments.", error)
            return False
        return True

    try:
        return states_from_annotations(pods, group.block, group.release)
    except InputError:
        return states_from_annotations(filter(is_sound, pods), group.block, group.release)


def _checkpoint_or(
    from_api: State, disk: Store, folder: Path, group: NodeGroup, on_fault: Callable[[Exception], None]
) -> State:
    """A checkpoint is written before the API is. One that lacks a pod has missed a write."""
    path, in_api = folder / from_api.file_name, pods_of(from_api)
    try:
        if stored := disk.load(type(from_api)):
            _managers(group, MemoryStore([stored]))
            if in_api <= pods_of(stored):
                return stored
    except InputError as error:
        with suppress(OSError):
            backup = replace_with_backup(path, path.read_bytes(), encode_state(from_api, group.release))
            error.hint = f"kept as {backup.name}"
        log.warning("%s. It is rebuilt from the API.", error.within(file=str(path)))
    if in_api or path.exists():
        try:
            disk.save(from_api)
        except StoreError as error:
            on_fault(error)
    return from_api
