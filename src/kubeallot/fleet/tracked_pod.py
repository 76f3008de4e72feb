"""A pod as the API server reports it, and what the fleet remembers of it."""

import asyncio
import time
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import Model, decode_quantity, field_error
from kubeallot.api.meta import Metadata, parse_time
from kubeallot.api.pod import Pod, PodSpec, PodStatus
from kubeallot.fleet.api_status import ApiStatus
from kubeallot.fleet.events import EventHistory
from kubeallot.fleet.injected_faults import NO_INJECTED_FAULTS, FaultAnnotations
from kubeallot.fleet.recovery import ALLOCATION
from kubeallot.inputs.annotations.assignments import ASSIGNMENTS

T = TypeVar("T")

# The values of the two annotations that hold a pod's assignments and its allocation.
StateAnnotations = tuple[str | None, str | None]
STATE_ANNOTATION_KEYS = (ASSIGNMENTS, ALLOCATION)


class _ReadinessGate(Model, frozen=True):
    condition_type: str


class _Placement(Model, frozen=True):
    node_name: str = ""
    readiness_gates: tuple[_ReadinessGate, ...] = ()


class PodVersion(Model, frozen=True):
    """One version of a pod. Most change only the status, so the parts are decoded as they are needed."""

    metadata: Metadata
    spec: msgspec.Raw
    status: msgspec.Raw

    @staticmethod
    def of(data: msgspec.Raw) -> "PodVersion":
        return _POD_VERSION.decode(data)

    @property
    def placement(self) -> _Placement:
        return _PLACEMENT.decode(self.spec)

    @property
    def api_status(self) -> ApiStatus:
        return _status(_API_STATUS, self.status)

    @property
    def state_annotations(self) -> StateAnnotations:
        return self.metadata.annotations.get(ASSIGNMENTS), self.metadata.annotations.get(ALLOCATION)

    @property
    def status_digest(self) -> int:
        return hash(bytes(self.status))

    def pod(self, earlier: Pod | None = None, *, has_same_status: bool = False) -> tuple[Pod, str]:
        """Return the pod, and why its spec cannot be read, if it cannot.

        A quantity such as 1e999 makes a spec unreadable. The earlier spec is then kept.
        """
        metadata = self.metadata
        status = earlier.status if earlier and has_same_status else _status(_STATUS, self.status)
        if earlier and (
            earlier.metadata.generation == metadata.generation > 0 or not earlier.spec.containers
        ):
            return Pod(metadata, earlier.spec, status), ""
        try:
            return Pod(metadata, _SPEC.decode(self.spec), status), ""
        except msgspec.ValidationError as error:
            earlier = earlier or Pod(spec=PodSpec(node_name=self.placement.node_name))
            metadata = replace(metadata, generation=earlier.metadata.generation)
            return Pod(metadata, earlier.spec, status), str(field_error(error))


def _status(decoder: "msgspec.json.Decoder[T]", data: msgspec.Raw) -> T:
    """Decode a status. One that cannot be read counts as empty, so it is written anew."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        return decoder.decode(b"{}")


_POD_VERSION = msgspec.json.Decoder(PodVersion)
_PLACEMENT = msgspec.json.Decoder(_Placement)
_SPEC = msgspec.json.Decoder(PodSpec, dec_hook=decode_quantity)
_STATUS = msgspec.json.Decoder(PodStatus, dec_hook=decode_quantity)
_API_STATUS = msgspec.json.Decoder(ApiStatus, dec_hook=decode_quantity)


class ContainerRun(msgspec.Struct, gc=False):
    """An instance of a container whose run time, or time to become Ready, is set."""

    restart_count: int
    started: float
    timer: asyncio.TimerHandle | None = None


class TrackedPod(msgspec.Struct, eq=False, kw_only=True):
    # The last version that the watch brought.
    pod: Pod
    status_digest: int
    # Why the spec cannot be read, if it cannot.
    fault: str
    readiness_gates: tuple[str, ...]
    # What the API holds as of `version`: from the watch or from our own write, whichever is later.
    api_status: ApiStatus
    state_annotations: StateAnnotations
    version: int
    # The latest status from the kubelet.
    status: PodStatus | None = None
    address: str = ""
    is_being_written: bool = False
    # How many status writes the API server has refused since the last one that succeeded.
    refusals: int = 0
    is_deleted: bool = False
    injected: FaultAnnotations = NO_INJECTED_FAULTS
    # By container name.
    runs: dict[str, ContainerRun] = {}
    unready: dict[str, ContainerRun] = {}
    exit_codes: dict[str, int] = {}
    history: EventHistory = {}

    @classmethod
    def first(cls, seen: PodVersion) -> "TrackedPod":
        (pod, fault), api_status = seen.pod(), seen.api_status
        return cls(
            pod=pod,
            status_digest=seen.status_digest,
            fault=fault,
            readiness_gates=tuple(gate.condition_type for gate in seen.placement.readiness_gates),
            api_status=api_status,
            state_annotations=seen.state_annotations,
            version=int(seen.metadata.resource_version),
            address=api_status.pod_ip,
        )

    def cancel_runs(self) -> dict[str, ContainerRun]:
        """Cancel the timers of the pod's container runs, and return the runs."""
        runs, self.runs = self.runs, {}
        return _with_timers_cancelled(runs)

    def cancel_readiness_timers(self) -> dict[str, ContainerRun]:
        """Cancel the timers of the containers that are not Ready yet, and return those containers' runs."""
        runs, self.unready = self.unready, {}
        return _with_timers_cancelled(runs)

    def start_time(self, name: str, restart_count: int) -> float:
        """Return when this instance of a container started. One that the API does not show starts now."""
        shown = self.api_status.container(name)
        if shown and shown.restart_count == restart_count and shown.state.running:
            return parse_time(shown.state.running.started_at)
        return time.time()


def _with_timers_cancelled(runs: dict[str, ContainerRun]) -> dict[str, ContainerRun]:
    for run in runs.values():
        if run.timer:
            run.timer.cancel()
    return runs
