"""Allocates a pod's claims on one node, as the scheduler's structured allocator does."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from kubeallot.api.node import Node
from kubeallot.api.release import Behaviour
from kubeallot.api.selectors import NodeSelector, NodeSelectorTerm, Requirement
from kubeallot.dra.failure import Failure, FailureCause
from kubeallot.dra.objects import MOST_DEVICES_PER_CLAIM, Allocation, DeviceResult, DeviceResults
from kubeallot.dra.partial_allocation import Pick
from kubeallot.dra.pool_device import PoolDevice
from kubeallot.dra.problem import Aborted, Choice, Problem
from kubeallot.dra.search import LeakySearch, Search

# The number of steps after which a search gives up. A step is one device tried or counted.
BUDGET = 500_000
# Where counting has shown that nothing fits, a search only tells whether the scheduler meets an error first.
_BUDGET_WHEN_RULED_OUT = 2_000

_NO_FIT = Failure(FailureCause.NO_FIT, "cannot allocate all claims")

Result = list[Pick] | Failure


class AllocatorResult(msgspec.Struct, frozen=True):
    """`result` is the scheduler's. `intended` is what it would be without the scheduler's bugs."""

    result: Result
    intended: Result


def allocate(problem: Problem, budget: int = BUDGET) -> AllocatorResult:
    try:
        _prepare(problem)
    except Aborted as abort:
        return AllocatorResult(abort.failure, abort.failure)
    intended = solve(problem, problem.requests, budget)
    is_lax = problem.may_repeat_distinct_values
    if intended is _NO_FIT:
        intended = _no_fit(problem)
        # What dead ends leave behind can only remove solutions. Only a lax `distinctAttribute` adds some.
        if not is_lax or Search(problem, _without_distinct(problem.requests), budget).is_ruled_out():
            return AllocatorResult(intended, intended)
    leaky = LeakySearch(problem, problem.requests, budget)
    result = _run(leaky) if is_lax or leaky.can_differ() else intended
    return AllocatorResult(_no_fit(problem) if result is _NO_FIT else result, intended)


def _without_distinct(requests: list[list[Choice]]) -> list[list[Choice]]:
    return [
        [
            replace(each, constraints=[c for c in each.constraints if c.spec.match_attribute])
            for each in request
        ]
        for request in requests
    ]


def solve(problem: Problem, requests: list[list[Choice]], budget: int = BUDGET) -> Result:
    """Return the first solution for some of the problem's requests, whose candidates are known."""
    search = Search(problem, requests, budget)
    # A search for a single device is as quick as the counting.
    if sum(choice.count for request in requests for choice in request) <= 1 or not search.is_ruled_out():
        return _run(search)
    if search.may_abort:
        result = _run(Search(problem, requests, _BUDGET_WHEN_RULED_OUT))
        if isinstance(result, Failure) and result.cause is not FailureCause.BUDGET_EXHAUSTED:
            return result
    return _NO_FIT


def _prepare(problem: Problem) -> None:
    for index, claim in enumerate(problem.claims):
        least = 0
        for request in problem.requests:
            if request[0].claim == index:
                problem.find_candidates(request)
                least += min(choice.count for choice in request)
        if least > MOST_DEVICES_PER_CLAIM:
            excess = (
                f"number of requested devices {least} exceeds the claim limit of {MOST_DEVICES_PER_CLAIM}"
            )
            raise Aborted(Failure(FailureCause.ERROR, f"claim {claim.full_name}: {excess}"))


def _run(search: Search) -> Result:
    try:
        picks = search.run()
    except Aborted as abort:
        return abort.failure
    return _NO_FIT if picks is None else picks


def _no_fit(problem: Problem) -> Failure:
    skips = problem.release.has(Behaviour.DRA_SKIPS_UNUSABLE_POOLS)
    if skips and any(pool.fault for pool in problem.pools):
        return Failure(FailureCause.NO_FIT, "invalid resource pools were encountered")
    return _NO_FIT


def allocations(problem: Problem, picks: list[Pick]) -> Iterator[Allocation]:
    """Yield an allocation for each claim of the problem, in order."""
    for index, claim in enumerate(problem.claims):
        own = [pick for pick in picks if pick.choice.claim == index]
        results = tuple(
            DeviceResult(
                choice.name,
                *candidate.device.id,
                admin_access=choice.request.admin_access,
                share_id=f"{claim.full_name}/{number}" if candidate.device.is_shared else "",
                consumed_capacity=dict(candidate.share),
            )
            for number, (choice, candidate, _) in enumerate(own)
        )
        devices = [pick.candidate.device for pick in own]
        yield Allocation(DeviceResults(results), _node_selector(devices, problem.node))


def _node_selector(devices: list[PoolDevice], node: Node) -> NodeSelector | None:
    """Select the nodes that can use all of the devices. None means every node."""
    if any(device.node_selection.node_name or device.spec.binds_to_node for device in devices):
        return NodeSelector(
            (NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node.name,)),)),)
        )
    selectors = [
        device.node_selection.node_selector for device in devices if device.node_selection.node_selector
    ]
    terms = [term for selector in selectors for term in selector.node_selector_terms]
    expressions = tuple(dict.fromkeys(each for term in terms for each in term.match_expressions))
    fields = tuple(dict.fromkeys(each for term in terms for each in term.match_fields))
    return NodeSelector((NodeSelectorTerm(expressions, fields),)) if expressions or fields else None
