"""Allocates a pod's claims on one node, as the scheduler's structured allocator does."""

from collections.abc import Iterator

import msgspec

from kubeallot.api.node import Node
from kubeallot.api.release import Behaviour
from kubeallot.api.selectors import NodeSelector, NodeSelectorTerm, Requirement
from kubeallot.dra.draft import Pick
from kubeallot.dra.objects import MOST_DEVICES_PER_CLAIM, Allocation, DeviceResult, DeviceResults
from kubeallot.dra.offers import Offer
from kubeallot.dra.problem import Aborted, Choice, Failure, FailureCause, Problem
from kubeallot.dra.search import LeakySearch, Search

# In devices tried or counted.
BUDGET = 500_000
# Where counting has shown that nothing fits, a search only tells whether the scheduler meets an error first.
_BUDGET_WHEN_HOPELESS = 2_000

_NO_FIT = Failure(FailureCause.NO_FIT, "cannot allocate all claims")

Result = list[Pick] | Failure


class AllocatorResult(msgspec.Struct, frozen=True):
    """What the scheduler comes to, and what it would without the traces that its dead ends leave."""

    result: Result
    intended: Result


def allocate(problem: Problem, budget: int = BUDGET) -> AllocatorResult:
    try:
        _prepare(problem)
    except Aborted as abort:
        return AllocatorResult(abort.failure, abort.failure)
    intended = solve(problem, problem.requests, budget)
    if intended is _NO_FIT:
        # The traces only ever take options away.
        return AllocatorResult(_no_fit(problem), _no_fit(problem))
    leaky = LeakySearch(problem, problem.requests, budget)
    return AllocatorResult(_run(leaky) if leaky.can_differ() else intended, intended)


def solve(problem: Problem, requests: list[list[Choice]], budget: int = BUDGET) -> Result:
    """The first solution for some of the problem's requests, whose candidates have been found."""
    search = Search(problem, requests, budget)
    # A search for a single device is as quick as the counting.
    if sum(choice.count for request in requests for choice in request) <= 1 or not search.is_hopeless():
        return _run(search)
    if search.has_traps:
        result = _run(Search(problem, requests, _BUDGET_WHEN_HOPELESS))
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
    """One for each claim of the problem."""
    for index, claim in enumerate(problem.claims):
        own = [pick for pick in picks if pick.choice.claim == index]
        results = tuple(
            DeviceResult(
                choice.name,
                *candidate.offer.id,
                admin_access=choice.ask.admin_access,
                share_id=f"{claim.full_name}/{number}" if candidate.offer.is_shared else "",
                consumed_capacity=dict(candidate.share),
            )
            for number, (choice, candidate, _) in enumerate(own)
        )
        offers = [pick.candidate.offer for pick in own]
        yield Allocation(DeviceResults(results), _node_selector(offers, problem.node))


def _node_selector(offers: list[Offer], node: Node) -> NodeSelector | None:
    """The nodes that reach all of the devices; None for every node."""
    if any(offer.reach.node_name or offer.device.binds_to_node for offer in offers):
        return NodeSelector(
            (NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node.name,)),)),)
        )
    selectors = [offer.reach.node_selector for offer in offers if offer.reach.node_selector]
    terms = [term for selector in selectors for term in selector.node_selector_terms]
    expressions = tuple(dict.fromkeys(each for term in terms for each in term.match_expressions))
    fields = tuple(dict.fromkeys(each for term in terms for each in term.match_fields))
    return NodeSelector((NodeSelectorTerm(expressions, fields),)) if expressions or fields else None
