"""Where the real scheduler is in doubt or at fault: what an answer has to say besides its result."""

from collections.abc import Iterator

from kubeallot.api.release import Behaviour
from kubeallot.dra.allocator import Outcome, Result
from kubeallot.dra.draft import Pick
from kubeallot.dra.problem import Cause, Failure, Problem


def warnings(problem: Problem, outcome: Outcome) -> Iterator[str]:
    release, result = problem.release, outcome.result
    scheduler = f"The scheduler of {release}"
    constraints = [each for claim in problem.claims for each in claim.spec.devices.constraints]
    if release.has(Behaviour.DRA_IGNORES_DISTINCT_ATTRIBUTE) and any(
        c.distinct_attribute for c in constraints
    ):
        yield f"{scheduler} lets equal values pass a distinctAttribute; this answer enforces it."
    if _devices(result) != _devices(outcome.intended):
        yield (
            f"{scheduler} does not give back the counters or devices that it tried and turned down. "
            f"But for that, the claims would get {_devices(outcome.intended) or 'no devices'}."
        )
    if release.has(Behaviour.DRA_MIXES_UP_ALL_IN_SUBREQUESTS) and any(
        choice.takes_all and choice.rank for request in problem.requests for choice in request
    ):
        yield f"{scheduler} confuses a later firstAvailable choice for all devices with the first choice."
    if isinstance(result, Failure):
        if result.cause in (Cause.ERROR, Cause.SELECTOR_ERROR):
            yield "This error ends the whole scheduling attempt, even if another node has room."
    elif (
        problem.sharing and release.has(Behaviour.DRA_CHECKS_CAPACITY_BY_POSITION) and _overruns_slice(result)
    ):
        yield f"{scheduler} crashes when a request's nth device comes from a slice of fewer than n devices."


def assumptions(problem: Problem, outcome: Outcome) -> Iterator[str]:
    picks = [] if isinstance(outcome.result, Failure) else outcome.result
    if any(_had_other_slices(pick) for pick in picks) and not problem.release.has(Behaviour.DRA_SORTS_POOLS):
        yield (
            "Pools and slices are taken in order of name. The scheduler has no fixed order, "
            "and may pick other devices that serve as well."
        )
    if any(pick.candidate.offer.device.binding_conditions for pick in picks):
        yield "The devices' binding conditions are taken to come true in time."


def _devices(result: Result) -> str:
    return "" if isinstance(result, Failure) else ", ".join(pick.candidate.offer.id.device for pick in result)


def _had_other_slices(pick: Pick) -> bool:
    return any(each.offer.source is not pick.candidate.offer.source for each in pick.choice.candidates)


def _overruns_slice(picks: list[Pick]) -> bool:
    return any(
        sum(earlier.choice is pick.choice for earlier in picks[:index])
        >= len(pick.candidate.offer.source.spec.devices)
        for index, pick in enumerate(picks)
    )
