"""A pod as the API server reports it, and what the fleet remembers of it."""

import asyncio
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import Model, decode_quantity, field_error
from kubeallot.api.meta import Metadata
from kubeallot.api.pod import Pod, PodSpec, PodStatus
from kubeallot.fleet.api_status import ApiStatus
from kubeallot.fleet.events import History
from kubeallot.fleet.injected_faults import NO_SCRIPT, Script
from kubeallot.fleet.recovery import ALLOCATION
from kubeallot.inputs.annotations.fleet import PINS

T = TypeVar("T")

# The values of the pins and allocation annotations.
Notes = tuple[str | None, str | None]
NOTE_KEYS = (PINS, ALLOCATION)


class _ReadinessGate(Model, frozen=True):
    condition_type: str


class _Placement(Model, frozen=True):
    node_name: str = ""
    readiness_gates: tuple[_ReadinessGate, ...] = ()


class Sighting(Model, frozen=True):
    """One version of a pod. Most change only the status, so the parts are decoded as they are needed."""

    metadata: Metadata
    spec: msgspec.Raw
    status: msgspec.Raw

    @staticmethod
    def of(data: msgspec.Raw) -> "Sighting":
        return _SIGHTING.decode(data)

    @property
    def placement(self) -> _Placement:
        return _PLACEMENT.decode(self.spec)

    @property
    def shown(self) -> ApiStatus:
        return _status(_API_STATUS, self.status)

    @property
    def notes(self) -> Notes:
        return self.metadata.annotations.get(PINS), self.metadata.annotations.get(ALLOCATION)

    @property
    def status_digest(self) -> int:
        return hash(bytes(self.status))

    def pod(self, earlier: Pod | None = None, *, has_same_status: bool = False) -> tuple[Pod, str]:
        """Also says why the spec cannot be read, as with a quantity of 1e999. The earlier one then stands."""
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
    """One that cannot be read is taken for none, and so is written anew."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        return decoder.decode(b"{}")


_SIGHTING = msgspec.json.Decoder(Sighting)
_PLACEMENT = msgspec.json.Decoder(_Placement)
_SPEC = msgspec.json.Decoder(PodSpec, dec_hook=decode_quantity)
_STATUS = msgspec.json.Decoder(PodStatus, dec_hook=decode_quantity)
_API_STATUS = msgspec.json.Decoder(ApiStatus, dec_hook=decode_quantity)


class Run(msgspec.Struct, gc=False):
    """An instance of a container whose run time is set."""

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
    shown: ApiStatus
    notes: Notes
    version: int
    # The engine's latest.
    status: PodStatus | None = None
    address: str = ""
    is_being_written: bool = False
    # Of its status, since the last write that succeeded.
    refusals: int = 0
    is_deleted: bool = False
    script: Script = NO_SCRIPT
    # By container name.
    runs: dict[str, Run] = {}
    exit_codes: dict[str, int] = {}
    history: History = {}

    @classmethod
    def first(cls, sighting: Sighting) -> "TrackedPod":
        (pod, fault), shown = sighting.pod(), sighting.shown
        return cls(
            pod=pod,
            status_digest=sighting.status_digest,
            fault=fault,
            readiness_gates=tuple(gate.condition_type for gate in sighting.placement.readiness_gates),
            shown=shown,
            notes=sighting.notes,
            version=int(sighting.metadata.resource_version),
            address=shown.pod_ip,
        )

    def cancel_runs(self) -> dict[str, Run]:
        """Stops their timers, and returns them."""
        runs, self.runs = self.runs, {}
        for run in runs.values():
            if run.timer:
                run.timer.cancel()
        return runs
