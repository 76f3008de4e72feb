"""The annotations that say how a pod's containers behave."""

import math
from collections.abc import Callable
from typing import TypeVar

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.api.pod import Pod
from kubeallot.fleet.durations import parse_duration
from kubeallot.inputs.annotations.fleet import MEMORY_USAGE, PREFIX, by_container, memory_usage

T = TypeVar("T")

RUN_TIME = f"{PREFIX}run-time"
EXIT_CODE = f"{PREFIX}exit-code"
RESIZE_DELAY = f"{PREFIX}resize-delay"
RESIZE_ERROR = f"{PREFIX}resize-error"
POD_RESIZE_ERROR = f"{PREFIX}pod-resize-error"
READY_AFTER = f"{PREFIX}ready-after"

_KEYS = (MEMORY_USAGE, RUN_TIME, EXIT_CODE, RESIZE_DELAY, RESIZE_ERROR, POD_RESIZE_ERROR, READY_AFTER)


class FaultAnnotations(msgspec.Struct, frozen=True):
    """How a pod's containers behave. The keys of the maps are container names."""

    memory_usage: dict[str, int] = {}
    run_seconds: dict[str, float] = {}
    exit_codes: dict[str, int] = {}
    update_seconds: float = 0.0
    update_error: str = ""
    pod_update_error: str = ""
    ready_seconds: dict[str, float] = {}
    # One message for each annotation that could not be read and is ignored.
    errors: tuple[str, ...] = ()


NO_INJECTED_FAULTS = FaultAnnotations()


def read_injected_faults(pod: Pod) -> FaultAnnotations:
    annotations = pod.metadata.annotations
    if annotations.keys().isdisjoint(_KEYS):
        return NO_INJECTED_FAULTS
    errors = []

    def read(key: str, parse: Callable[[], T], otherwise: T) -> T:
        try:
            return parse()
        except InputError as error:
            errors.append(str(error.within(field=key)))
            return otherwise

    return FaultAnnotations(
        read(MEMORY_USAGE, lambda: memory_usage(pod), {}),
        read(RUN_TIME, lambda: by_container(pod, RUN_TIME, parse_duration, pod.spec.containers), {}),
        read(EXIT_CODE, lambda: by_container(pod, EXIT_CODE, _exit_code, pod.spec.lasting_containers), {}),
        read(RESIZE_DELAY, lambda: parse_duration(annotations.get(RESIZE_DELAY) or "0"), 0.0),
        annotations.get(RESIZE_ERROR, ""),
        annotations.get(POD_RESIZE_ERROR, ""),
        read(READY_AFTER, lambda: by_container(pod, READY_AFTER, _ready_seconds, pod.spec.containers), {}),
        tuple(errors),
    )


def _ready_seconds(text: str) -> float:
    return math.inf if text == "never" else parse_duration(text)


def _exit_code(text: str) -> int:
    if not (text.isdecimal() and len(text) <= 3 and int(text) <= 255):
        raise InputError(f'"{text[:60]}" is not an exit code', hint="write a number from 0 to 255")
    return int(text)
