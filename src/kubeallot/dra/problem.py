"""The allocator's input: a pod's unallocated claims, and the candidate devices on one node for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from kubeallot.api.node import Node
from kubeallot.api.release import Behaviour, Gate
from kubeallot.api.selectors import Taint, first_untolerated
from kubeallot.dra.capacity import Share, capacity_left, fits_in, share_of
from kubeallot.dra.cel.interface import SelectorError
from kubeallot.dra.failure import Failure, FailureCause
from kubeallot.dra.objects import (
    ALL,
    EXACT_COUNT,
    AttributeValue,
    Constraint,
    ExactRequest,
    ResourceClaim,
)
from kubeallot.dra.pool_device import CounterKey, PoolDevice
from kubeallot.dra.pools import Inventory, Pool
from kubeallot.dra.tracker import Holdings

BLOCKING_EFFECTS = ("NoSchedule", "NoExecute")


class Aborted(Exception):
    """Ends the allocation attempt from any depth of the search. It never leaves this package."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Rejection(msgspec.Struct, frozen=True):
    """The first selector that did not say yes to a device."""

    of_class: bool
    index: int
    expression: str
    error: SelectorError | None


@dataclass(slots=True, eq=False)
class ClaimConstraint:
    """A constraint of one claim, with each device's value. It is compared by identity, not by content."""

    spec: Constraint
    values: dict[PoolDevice, AttributeValue | None]


@dataclass(slots=True, eq=False)
class CandidateDevice:
    device: PoolDevice
    # What is taken of a shared device.
    share: Share
    # A device that is held, full or tainted stays a candidate, because trying it has side effects upstream.
    is_held: bool = False
    taint: Taint | None = None
    # An error that ends the attempt if the search gets as far as this device.
    error: Failure | None = None


@dataclass(slots=True, eq=False)
class Choice:
    """One way to meet a request: its `exactly`, or an entry of its `firstAvailable`."""

    claim: int
    name: str
    # The position in `firstAvailable`.
    rank: int
    request: ExactRequest
    constraints: list[ClaimConstraint]
    candidates: list[CandidateDevice] = field(default_factory=list)

    @property
    def request_name(self) -> str:
        """The name without that of the `firstAvailable` entry."""
        return self.name.partition("/")[0]

    @property
    def takes_all(self) -> bool:
        return self.request.allocation_mode == ALL

    @property
    def count(self) -> int:
        return len(self.candidates) if self.takes_all else self.request.count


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
                drawn = self.holdings.counters_drawn(pool.counter_consumers, by_shares=by_shares)
                left.update({key: amount - drawn.get(key, 0) for key, amount in pool.counters.items()})
        return left

    def _requests_of(self, claim: int) -> Iterator[list[Choice]]:
        wanted = self.claims[claim].spec.devices
        constraints = [
            ClaimConstraint(
                each,
                {device: device.attribute(each.attribute) for pool in self.pools for device in pool.devices},
            )
            for each in wanted.constraints
        ]
        for request in wanted.requests:
            yield [
                Choice(
                    claim,
                    name,
                    rank,
                    exact,
                    [constraint for constraint in constraints if _covers(constraint, request.name, name)],
                )
                for rank, (name, exact) in enumerate(request.alternatives)
            ]

    @property
    def may_repeat_distinct_values(self) -> bool:
        """Whether the scheduler's check of `distinctAttribute` may let equal values pass here."""
        if not self.release.has(Behaviour.DRA_DISTINCT_ATTRIBUTE_FORGETS_DEVICES):
            return False
        by_pointer = self.release.has(Behaviour.DRA_DISTINCT_ATTRIBUTE_COMPARES_POINTERS)
        return any(
            constraint.spec.distinct_attribute and (by_pointer or choice.count > 1)
            for request in self.requests
            for choice in request
            for constraint in choice.constraints
        )

    def find_candidates(self, request: list[Choice]) -> None:
        """Raises Aborted where the scheduler gives up before it searches."""
        for choice in request:
            self._check_gates(choice)
            if choice.takes_all:
                choice.candidates = list(
                    self._every_device(choice, self._choice_with_selectors(choice, request))
                )
            else:
                choice.candidates = list(self._any_device(choice))

    def _choice_with_selectors(self, choice: Choice, request: list[Choice]) -> Choice:
        """Return the choice whose selectors apply. Some releases cache the first two under one key."""
        mixed_up = self.release.has(Behaviour.DRA_MIXES_UP_ALL_IN_SUBREQUESTS)
        return request[0] if mixed_up and choice.rank == 1 and request[0].takes_all else choice

    def _check_gates(self, choice: Choice) -> None:
        if choice.request.capacity and not self.sharing:
            raise self.error(
                choice, "has capacity requests, but the DRAConsumableCapacity feature is disabled"
            )
        knows_distinct = self.sharing or self.release.has(Behaviour.DRA_DISTINCT_ATTRIBUTE_NEEDS_NO_GATE)
        if not knows_distinct and any(
            constraint.spec.distinct_attribute for constraint in choice.constraints
        ):
            claim = self.claims[choice.claim]
            index = next(
                i for i, each in enumerate(claim.spec.devices.constraints) if each.distinct_attribute
            )
            problem = f"constraint #{index}: empty constraint (unsupported constraint type?)"
            raise Aborted(Failure(FailureCause.ERROR, f"claim {claim.full_name}, {problem}"))
        if choice.request.admin_access and not self.release.enabled(Gate.DRA_ADMIN_ACCESS):
            raise self.error(choice, "admin access is requested, but the feature is disabled")
        if choice.request.allocation_mode not in (ALL, EXACT_COUNT):
            raise self.error(choice, f"unsupported count mode {choice.request.allocation_mode}")

    def error(self, choice: Choice, problem: str) -> Aborted:
        claim, request = self.claims[choice.claim].full_name, choice.name.rpartition("/")[2]
        return Aborted(Failure(FailureCause.ERROR, f"claim {claim}, request {request}: {problem}"))

    def _every_device(self, choice: Choice, selecting: Choice) -> Iterator[CandidateDevice]:
        for pool in self.pools:
            if pool.fault or not pool.is_complete:
                state = "invalid" if pool.is_complete else "being updated"
                raise self.error(
                    choice, f"asks for all devices, but resource pool {pool.id} is currently {state}"
                )
            for device in pool.devices:
                if candidate := self._candidate(choice, device, selecting):
                    if candidate.error:
                        raise Aborted(candidate.error)
                    candidate.is_held = self.is_held(choice, device) or not self.has_capacity(
                        choice.request, device
                    )
                    yield candidate

    def _any_device(self, choice: Choice) -> Iterator[CandidateDevice]:
        for pool in self.pools:
            if self.skips(pool):
                continue
            if pool.fault:
                error = Failure(FailureCause.ERROR, f"pool {pool.id.pool} is invalid: {pool.fault}")
                yield CandidateDevice(pool.devices[0], {}, error=error)
                return
            for device in pool.devices:
                if not self.is_held(choice, device) and (
                    candidate := self._candidate(choice, device, choice)
                ):
                    yield candidate

    def _candidate(self, choice: Choice, device: PoolDevice, selecting: Choice) -> CandidateDevice | None:
        if self.awaits_binding_gate(device):
            return None
        if rejection := self.rejection(selecting.request, device):
            error = self._selector_failure(selecting, device, rejection)
            return CandidateDevice(device, {}, error=error) if error else None
        if device.source.spec.per_device_node_selection and not device.reaches(self.node):
            return None
        if not self._may_have_capacity(choice, device):
            return None
        share = share_of(device.spec, choice.request) if device.is_shared else None
        return CandidateDevice(device, share or {}, taint=self.blocking_taint(choice.request, device))

    def _may_have_capacity(self, choice: Choice, device: PoolDevice) -> bool:
        """In some releases `All` includes the devices that other claims have filled, and then fails."""
        if self.has_capacity(choice.request, device):
            return True
        if not (choice.takes_all and self.release.has(Behaviour.DRA_ALL_INCLUDES_FULL_DEVICES)):
            return False
        return fits_in(share_of(device.spec, choice.request), capacity_left(device.spec, ()))

    def skips(self, pool: Pool) -> bool:
        unusable = bool(pool.fault) or not pool.is_complete
        return unusable and self.release.has(Behaviour.DRA_SKIPS_UNUSABLE_POOLS)

    def is_held(self, choice: Choice, device: PoolDevice) -> bool:
        return not choice.request.admin_access and self.holdings.is_taken(device.id)

    def awaits_binding_gate(self, device: PoolDevice) -> bool:
        return bool(device.spec.binding_conditions) and not self.release.enabled(Gate.DRA_BINDING_CONDITIONS)

    def rejection(self, exact: ExactRequest, device: PoolDevice) -> Rejection | None:
        for of_class, selectors in (
            (True, self._classes[exact.device_class_name].spec.selectors),
            (False, exact.selectors),
        ):
            for index, selector in enumerate(selectors):
                verdict = device.verdict(selector.cel.expression)
                if verdict is not True:
                    return Rejection(
                        of_class, index, selector.cel.expression, None if verdict is False else verdict
                    )
        return None

    def has_capacity(self, exact: ExactRequest, device: PoolDevice, pending: Sequence[Share] = ()) -> bool:
        """On a device that is not shared, a capacity request is a filter and takes nothing."""
        if not self.sharing or not (
            exact.capacity or device.is_shared or device.id in self.holdings.by_device
        ):
            return True
        return fits_in(share_of(device.spec, exact), self.free_capacity(device, pending))

    def free_capacity(self, device: PoolDevice, pending: Sequence[Share]) -> dict[str, int]:
        return capacity_left(
            device.spec, (*(each.consumed for each in self.holdings.holders(device.id)), *pending)
        )

    def blocking_taint(self, exact: ExactRequest, device: PoolDevice) -> Taint | None:
        if not device.taints or not self.release.enabled(Gate.DRA_DEVICE_TAINTS):
            return None
        return first_untolerated(device.taints, exact.tolerations, BLOCKING_EFFECTS)

    def _selector_failure(self, choice: Choice, device: PoolDevice, rejection: Rejection) -> Failure | None:
        error = rejection.error
        if error is None:
            return None
        claim = self.claims[choice.claim].full_name
        owner = f"class {choice.request.device_class_name}" if rejection.of_class else f"claim {claim}"
        names_device = (
            self.release.has(Behaviour.DRA_SELECTOR_ERROR_NAMES_DEVICE) and not error.at_compile_time
        )
        place = f"selector #{rejection.index}" + (f" on device {device.id}" if names_device else "")
        stage = "compile" if error.at_compile_time else "runtime"
        message = f"{owner}: {place}: CEL {stage} error: {error.problem}"
        return Failure(FailureCause.SELECTOR_ERROR, message, error.problem, rejection.expression, device.id)


def _covers(constraint: ClaimConstraint, request: str, choice: str) -> bool:
    named = constraint.spec.requests
    return not named or request in named or choice in named
