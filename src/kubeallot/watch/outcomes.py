"""What a check compares, and how it ends."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

import msgspec

from kubeallot.simulation.snapshot import Snapshot


class CheckKind(StrEnum):
    RESIZE = "resize"
    ADMISSION = "admission"
    SCHEDULING = "scheduling"


class PredictionOutcome(StrEnum):
    AGREED = "agreed"
    DIFFERED = "differed"
    UNKNOWN = "unknown"


class Doubt(StrEnum):
    """Why a check is unknown."""

    # The answer depends on which of the changes around that time the component had seen.
    RACE = "race"
    # The prediction rests on something that the API does not show, such as a kubelet's CPU manager policy.
    ASSUMPTION = "assumption"
    # The pod was deleted or resized again, or nothing was reported in time.
    NO_OUTCOME = "no_outcome"
    # A watch was down, so changes may have been missed.
    STALE = "stale"
    # An object that bears on the answer could not be read or simulated.
    UNREADABLE = "unreadable"


class ComponentAnswer(NamedTuple):
    """A component's decision, either as predicted or as reported. Only what is compared is filled in."""

    verdict: str
    message: str = ""

    def __str__(self) -> str:
        return f"{self.verdict}: {self.message}" if self.message else self.verdict


class Difference(msgspec.Struct, frozen=True):
    predicted: ComponentAnswer
    reported: ComponentAnswer
    # The cluster before the outcome, as far as it bears on the prediction.
    snapshot: Snapshot
    # The arguments of the kubeallot command that makes the prediction from that snapshot.
    arguments: Sequence[str]
    note: str = ""


# A check that agreed has nothing more to say.
Conclusion = Difference | Doubt | None


def one_of(predictions: Iterable[ComponentAnswer | Doubt]) -> ComponentAnswer | Doubt:
    """Return the prediction that all possible views share. If they share none, there was a race."""
    seen: set[ComponentAnswer] = set()
    for each in predictions:
        if isinstance(each, Doubt):
            return each
        seen.add(each)
        if len(seen) > 1:
            return Doubt.RACE
    return seen.pop()


def outcome_of(conclusion: Conclusion) -> PredictionOutcome:
    if conclusion is None:
        return PredictionOutcome.AGREED
    return PredictionOutcome.UNKNOWN if isinstance(conclusion, Doubt) else PredictionOutcome.DIFFERED
