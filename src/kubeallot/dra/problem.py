"""A pod's unallocated claims against one node's devices: who could take what, before any search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from kubeallot.api.node import Node
from kubeallot.api.release import Behaviour, Gate
from kubeallot.api.selectors import Taint, first_untolerated
from kubeallot.dra.capacity import Share, fits_in, room_left, share_of
from kubeallot.dra.cel.interface import SelectorError
from kubeallot.dra.objects import ALL, EXACT_COUNT, Ask, AttributeValue, Constraint, DeviceId, ResourceClaim
from kubeallot.dra.offers import CounterKey, Offer
from kubeallot.dra.pools import Inventory, Pool
from kubeallot.dra.tracker import Holdings

_BLOCKING_EFFECTS = ("NoSchedule", "NoExecute")


class FailureCause(StrEnum):
    NO_FIT = "NoFit"
    BUDGET_EXHAUSTED = "BudgetExhausted"
    SELECTOR_ERROR = "SelectorError"
    # Any other error on which the scheduler gives up the attempt.
    ERROR = "Error"
    # Something that the pod names is missing, or cannot be used by it.
    UNRESOLVED = "Unresolved"
    ALLOCATED_ELSEWHERE = "AllocatedElsewhere"


class Failure(msgspec.Struct, frozen=True):
    """`message` is the scheduler's own, except for an exhausted budget."""

    cause: FailureCause
    message: str
    # What the message leaves out.
    detail: str = ""
    selector: str = ""
    device: DeviceId | None = None


class Aborted(Exception):
    """Ends the attempt from any depth. It never leaves this package."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Rejection(msgspec.Struct, frozen=True):
    """The first selector that did not say yes to a device."""

    of_class: bool
    index: int
    expression: str
    error: SelectorError | None


@dataclass(slots=True, eq=False)
class Tie:
    """A constraint of one claim. Two claims' equal constraints are not the same tie."""

    constraint: Constraint
    values: dict[Offer, AttributeValue | None]


@dataclass(slots=True, eq=False)
class CandidateDevice:
    offer: Offer
    # What is taken of a shared device.
    share: Share
    # Held or tainted. It stays a candidate because trying it has effects upstream.
    is_held: bool = False
    taint: Taint | None = None
    # Ends the attempt if the search gets as far as this device.
    trap: Failure | None = None


@dataclass(slots=True, eq=False)
class Choice:
    """One way to meet a request: its `exactly`, or an entry of its `firstAvailable`."""

    claim: int
    name: str
    # The place in `firstAvailable`.
    rank: int
    ask: Ask
    ties: list[Tie]
    candidates: list[CandidateDevice] = field(default_factory=list)

    @property
    def takes_all(self) -> bool:
        return self.ask.allocation_mode == ALL

    @property
    def count(self) -> int:
        return len(self.candidates) if self.takes_all else self.ask.count


class Problem:
    """`requests` has the claims' requests in order, each as its choices. Every class must exist."""

    def __init__(
        self, claims: Sequence[ResourceClaim], node: Node, inventory: Inventory, holdings: Holdings
    ) -> None:
        self.claims = claims
        self.node = node
        self.holdings = holdings
        self.release = inventory.release
        self.sharing = self.release.enabled(Gate.DRA_CONSUMABLE_CAPACITY)
        self.pools = inventory.pools_on(node)
        self._classes = inventory.classes
        self.counters_left = self._counters_left()
        self.requests = [each for index in range(len(claims)) for each in self._requests_of(index)]

    def _counters_left(self) -> dict[CounterKey, int]:
        by_shares = self.release.has(Behaviour.DRA_HELD_SHARES_DRAW_COUNTERS)
        left = {}
        for pool in self.pools:
            if pool.counters:
                drawn = self.holdings.counters_drawn(pool.drawing, by_shares=by_shares)
                left.update({key: amount - drawn.get(key, 0) for key, amount in pool.counters.items()})
        return left

    def _requests_of(self, claim: int) -> Iterator[list[Choice]]:
        devices = self.claims[claim].spec.devices
        ties = [
            Tie(
                each, {offer: offer.attribute(each.attribute) for pool in self.pools for offer in pool.offers}
            )
            for each in devices.constraints
        ]
        for request in devices.requests:
            yield [
                Choice(claim, name, rank, ask, [tie for tie in ties if _covers(tie, request.name, name)])
                for rank, (name, ask) in enumerate(request.asks)
            ]

    def find_candidates(self, request: list[Choice]) -> None:
        """Raises Aborted where the scheduler gives up before it searches."""
        for choice in request:
            self._check_gates(choice)
            if choice.takes_all:
                choice.candidates = list(self._every_device(choice, self._judge_for(choice, request)))
            else:
                choice.candidates = list(self._any_device(choice))

    def _judge_for(self, choice: Choice, request: list[Choice]) -> Choice:
        """Upstream caches the first two choices' verdicts under one key."""
        mixed_up = self.release.has(Behaviour.DRA_MIXES_UP_ALL_IN_SUBREQUESTS)
        return request[0] if mixed_up and choice.rank == 1 and request[0].takes_all else choice

    def _check_gates(self, choice: Choice) -> None:
        if choice.ask.capacity and not self.sharing:
            raise self.error(
                choice, "has capacity requests, but the DRAConsumableCapacity feature is disabled"
            )
        knows_distinct = self.sharing or self.release.has(Behaviour.DRA_DISTINCT_ATTRIBUTE_NEEDS_NO_GATE)
        if not knows_distinct and any(tie.constraint.distinct_attribute for tie in choice.ties):
            claim = self.claims[choice.claim]
            index = next(
                i for i, each in enumerate(claim.spec.devices.constraints) if each.distinct_attribute
            )
            problem = f"constraint #{index}: empty constraint (unsupported constraint type?)"
            raise Aborted(Failure(FailureCause.ERROR, f"claim {claim.full_name}, {problem}"))
        if choice.ask.admin_access and not self.release.enabled(Gate.DRA_ADMIN_ACCESS):
            raise self.error(choice, "admin access is requested, but the feature is disabled")
        if choice.ask.allocation_mode not in (ALL, EXACT_COUNT):
            raise self.error(choice, f"unsupported count mode {choice.ask.allocation_mode}")

    def error(self, choice: Choice, problem: str) -> Aborted:
        claim, request = self.claims[choice.claim].full_name, choice.name.rpartition("/")[2]
        return Aborted(Failure(FailureCause.ERROR, f"claim {claim}, request {request}: {problem}"))

    def _every_device(self, choice: Choice, judge: Choice) -> Iterator[CandidateDevice]:
        for pool in self.pools:
            if pool.fault or not pool.is_complete:
                state = "invalid" if pool.is_complete else "being updated"
                raise self.error(
                    choice, f"asks for all devices, but resource pool {pool.id} is currently {state}"
                )
            for offer in pool.offers:
                if candidate := self._candidate(choice, offer, judge):
                    if candidate.trap:
                        raise Aborted(candidate.trap)
                    candidate.is_held = self.is_held(choice, offer)
                    yield candidate

    def _any_device(self, choice: Choice) -> Iterator[CandidateDevice]:
        for pool in self.pools:
            if self.skips(pool):
                continue
            if pool.fault:
                trap = Failure(FailureCause.ERROR, f"pool {pool.id.pool} is invalid: {pool.fault}")
                yield CandidateDevice(pool.offers[0], {}, trap=trap)
                return
            for offer in pool.offers:
                if not self.is_held(choice, offer) and (candidate := self._candidate(choice, offer, choice)):
                    yield candidate

    def _candidate(self, choice: Choice, offer: Offer, judge: Choice) -> CandidateDevice | None:
        if self.awaits_binding_gate(offer):
            return None
        if rejection := self.rejection(judge.ask, offer):
            trap = self._selector_failure(judge, offer, rejection)
            return CandidateDevice(offer, {}, trap=trap) if trap else None
        if offer.source.spec.per_device_node_selection and not offer.reaches(self.node):
            return None
        if not self.has_room(choice.ask, offer):
            return None
        share = share_of(offer.device, choice.ask) if offer.is_shared else None
        return CandidateDevice(offer, share or {}, taint=self.blocking_taint(choice.ask, offer))

    def skips(self, pool: Pool) -> bool:
        unusable = bool(pool.fault) or not pool.is_complete
        return unusable and self.release.has(Behaviour.DRA_SKIPS_UNUSABLE_POOLS)

    def is_held(self, choice: Choice, offer: Offer) -> bool:
        return not choice.ask.admin_access and self.holdings.is_taken(offer.id)

    def awaits_binding_gate(self, offer: Offer) -> bool:
        return bool(offer.device.binding_conditions) and not self.release.enabled(Gate.DRA_BINDING_CONDITIONS)

    def rejection(self, ask: Ask, offer: Offer) -> Rejection | None:
        for of_class, selectors in (
            (True, self._classes[ask.device_class_name].spec.selectors),
            (False, ask.selectors),
        ):
            for index, selector in enumerate(selectors):
                verdict = offer.verdict(selector.cel.expression)
                if verdict is not True:
                    return Rejection(
                        of_class, index, selector.cel.expression, None if verdict is False else verdict
                    )
        return None

    def has_room(self, ask: Ask, offer: Offer, drafted: Sequence[Share] = ()) -> bool:
        """On a device that is not shared, a capacity request is a filter and takes nothing."""
        if not self.sharing or not (ask.capacity or offer.is_shared or offer.id in self.holdings.by_device):
            return True
        return fits_in(share_of(offer.device, ask), self.room(offer, drafted))

    def room(self, offer: Offer, drafted: Sequence[Share]) -> dict[str, int]:
        return room_left(
            offer.device, (*(each.consumed for each in self.holdings.holders(offer.id)), *drafted)
        )

    def blocking_taint(self, ask: Ask, offer: Offer) -> Taint | None:
        if not offer.taints or not self.release.enabled(Gate.DRA_DEVICE_TAINTS):
            return None
        return first_untolerated(offer.taints, ask.tolerations, _BLOCKING_EFFECTS)

    def _selector_failure(self, choice: Choice, offer: Offer, rejection: Rejection) -> Failure | None:
        error = rejection.error
        if error is None:
            return None
        claim = self.claims[choice.claim].full_name
        owner = f"class {choice.ask.device_class_name}" if rejection.of_class else f"claim {claim}"
        names_device = (
            self.release.has(Behaviour.DRA_SELECTOR_ERROR_NAMES_DEVICE) and not error.at_compile_time
        )
        place = f"selector #{rejection.index}" + (f" on device {offer.id}" if names_device else "")
        stage = "compile" if error.at_compile_time else "runtime"
        message = f"{owner}: {place}: CEL {stage} error: {error.problem}"
        return Failure(FailureCause.SELECTOR_ERROR, message, error.problem, rejection.expression, offer.id)


def _covers(tie: Tie, request: str, choice: str) -> bool:
    named = tie.constraint.requests
    return not named or request in named or choice in named
