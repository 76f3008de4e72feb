"""What a resize asks for, and how it ends."""

from enum import StrEnum

import msgspec

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod, Resources


class Verdict(StrEnum):
    ACCEPTED = "Accepted"
    UNCHANGED = "Unchanged"
    DEFERRED = "Deferred"
    INFEASIBLE = "Infeasible"
    STUCK = "Stuck"
    REFUSED = "Refused"
    ADMITTED = "Admitted"
    REJECTED = "Rejected"

    @property
    def is_yes(self) -> bool:
        return self in _YES


_YES = (Verdict.ACCEPTED, Verdict.UNCHANGED, Verdict.ADMITTED)


class Sizes(msgspec.Struct, frozen=True):
    """Requests and limits to set. Whatever is left out keeps its value."""

    containers: dict[str, Resources] = {}
    pod_level: Resources | None = None


class Patch(msgspec.Struct, frozen=True):
    """A strategic merge patch, or as a list a JSON patch, to be taken to the letter."""

    body: object


class ResizeOutcome(msgspec.Struct, frozen=True):
    verdict: Verdict
    # As the API server holds it in the end.
    pod: Pod
    reason: str = ""
    message: str = ""
    restarts: tuple[str, ...] = ()
    # The pods that the kubelet preempted for it.
    victims: tuple[Pod, ...] = ()
    # The API server's refusal, with its figures.
    refusal: Refusal | None = None
