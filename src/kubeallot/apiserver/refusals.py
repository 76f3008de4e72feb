"""How the API server words a refusal, and the causes by which callers tell refusals apart."""

import json
from collections.abc import Iterable
from enum import StrEnum, auto
from typing import NamedTuple

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod

Figures = dict[str, int | str]


class Cause(StrEnum):
    """The value of `figures["cause"]`. docs/api-server.md lists the figures that come with each."""

    QOS_CHANGE = auto()
    REQUEST_ABOVE_LIMIT = auto()
    REMOVAL = auto()
    NOT_RESIZABLE = auto()
    RESIZE_POLICY = auto()
    CLAIMS = auto()
    INIT_CONTAINER = auto()
    CONTAINER_LIST = auto()
    STATIC_POD = auto()
    WINDOWS = auto()
    POD_LEVEL = auto()
    POD_LEVEL_BOUND = auto()
    NODE_SUPPORT = auto()
    NODE_CAPACITY = auto()
    GATE_OFF = auto()
    LIMIT_RANGE = auto()
    QUOTA = auto()
    QUOTA_NEEDS_VALUE = auto()
    QUOTA_USE_UNKNOWN = auto()
    PRIORITY_CLASS = auto()
    RUNTIME_CLASS = auto()
    INVALID = auto()
    BAD_MANIFEST = auto()
    BAD_PATCH = auto()


class PatchError(Exception):
    """A patch that cannot be applied. `detail` says why, where the API server's `message` does not."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.detail = detail or message


class Fault(NamedTuple):
    """One of the complaints that make up a refusal."""

    text: str
    figures: Figures


def fault(text: str, cause: Cause = Cause.INVALID, **figures: int | str) -> Fault:
    return Fault(text, {"cause": cause, **figures})


def quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def invalid_value(
    path: str, value: object, detail: str, cause: Cause = Cause.INVALID, **figures: int | str
) -> Fault:
    return fault(f"{path}: Invalid value: {quoted(value)}: {detail}", cause, **figures)


def forbidden_field(path: str, detail: str, cause: Cause = Cause.INVALID, **figures: int | str) -> Fault:
    return fault(f"{path}: Forbidden: {detail}", cause, **figures)


def required(path: str, detail: str = "") -> Fault:
    return fault(f"{path}: Required value: {detail}" if detail else f"{path}: Required value")


def duplicate(path: str, value: object) -> Fault:
    return fault(f"{path}: Duplicate value: {quoted(value)}")


def unsupported(path: str, value: str, supported: Iterable[str]) -> Fault:
    choices = ", ".join(map(quoted, supported))
    return fault(f"{path}: Unsupported value: {quoted(value)}: supported values: {choices}")


def invalid_pod(pod: Pod, faults: list[Fault]) -> Refusal:
    """HTTP 422, from validation."""
    return refusal("Invalid", faults, f"Pod {quoted(_shown_name(pod))} is invalid: ")


def forbidden_pod(pod: Pod, faults: list[Fault]) -> Refusal:
    """HTTP 403, from an admission plugin."""
    return refusal("Forbidden", faults, f"pods {quoted(_shown_name(pod))} is forbidden: ")


def _shown_name(pod: Pod) -> str:
    return pod.name or pod.metadata.generate_name


def refusal(reason: str, faults: list[Fault], opening: str = "") -> Refusal:
    """The figures are those of the first fault; `causes` names them all."""
    texts = list(dict.fromkeys(each.text for each in faults))
    causes = ",".join(dict.fromkeys(str(each.figures["cause"]) for each in faults))
    listed = texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"
    return Refusal(reason, opening + listed, {**faults[0].figures, "causes": causes})
