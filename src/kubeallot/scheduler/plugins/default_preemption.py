"""Finds the node where evicting pods of lower priority would let a pod in, and the fewest pods to evict."""

from collections import Counter
from collections.abc import Callable, Iterator
from math import inf
from typing import NamedTuple

from kubeallot.api.disruption_budget import PodDisruptionBudget
from kubeallot.api.meta import parse_time
from kubeallot.api.pod import Pod
from kubeallot.api.release import Behaviour
from kubeallot.scheduler.framework import Context, PluginStatus, unresolvable
from kubeallot.scheduler.message import no_nodes_available
from kubeallot.scheduler.node_info import NodeInfo, priority
from kubeallot.scheduler.node_sets import Groups, NodeSet, union

NAME = "DefaultPreemption"

_NO_VICTIMS = unresolvable("No preemption victims found for incoming pod")
_NOT_HELPFUL = unresolvable("Preemption is not helpful for scheduling")
# Upstream adds this to each priority before it sums them, so that one more victim never lowers the sum.
_PRIORITY_OFFSET = 2**31


class Preemption(NamedTuple):
    """A node and its victims, if there is one. `reason` is the plugin's part of the scheduler's message."""

    node: str | None = None
    victims: tuple[Pod, ...] = ()
    reason: str = ""
    assumptions: tuple[str, ...] = ()


class _Candidate(NamedTuple):
    node: str
    # The most important comes first.
    victims: tuple[Pod, ...]
    budget_violations: int
    # Whether a pod that stays is as important as one that goes.
    has_tie: bool

    @property
    def cost(self) -> tuple[float, ...]:
        """The lowest wins. Each figure only breaks a tie in the ones before it."""
        first = self.victims[0]
        total = sum(priority(pod) + _PRIORITY_OFFSET for pod in self.victims)
        return self.budget_violations, priority(first), total, len(self.victims), -_start_time(first)


def _start_time(pod: Pod) -> float:
    """A pod that has not started counts as starting now, which is after all others."""
    return parse_time(pod.status.start_time) if pod.status.start_time else inf


def _by_importance(pod: Pod) -> tuple[int, float]:
    """A higher priority comes first, and then an earlier start."""
    return -priority(pod), _start_time(pod)


def _is_being_preempted(pod: Pod) -> bool:
    condition = pod.status.condition("DisruptionTarget")
    is_marked = condition is not None and (condition.status, condition.reason) == (
        "True",
        "PreemptionByScheduler",
    )
    return is_marked and bool(pod.metadata.deletion_timestamp)


class DefaultPreemption:
    """`judge` runs every filter on a node as it would be without some of its pods."""

    def __init__(self, pod: Pod, context: Context, judge: Callable[[NodeInfo], PluginStatus | None]) -> None:
        self._pod = pod
        self._priority = priority(pod)
        self._context = context
        self._judge = judge

    def post_filter(self, nodes: NodeSet, resolvable: NodeSet) -> Preemption:
        """All of `nodes` have refused the pod. Those in `resolvable` might take it if they had fewer pods."""
        cache = self._context.cache
        if self._pod.spec.preemption_policy == "Never":
            return Preemption(reason="preemption: not eligible due to preemptionPolicy=Never.")
        if self._is_waiting_for_victims(nodes & ~resolvable):
            reason = "preemption: not eligible due to a terminating pod on the nominated node."
            return Preemption(self._pod.status.nominated_node_name, reason=reason)
        lowest: Groups[float] = cache.remember(
            NAME, resolvable, lambda info: min(map(priority, info.pods), default=inf)
        )
        with_victims = resolvable & union(group for each, group in lowest.items() if each < self._priority)
        refusals = {_NOT_HELPFUL: nodes & ~resolvable, _NO_VICTIMS: resolvable & ~with_victims}
        enough = self._enough_candidates(resolvable.bit_count())
        candidates: list[_Candidate] = []
        spares_budgets = is_sample = False
        for info in sorted(cache.infos(with_victims), key=lambda each: each.name):
            if is_sample := spares_budgets and len(candidates) >= enough:
                break
            outcome = self._select_victims(info)
            if isinstance(outcome, PluginStatus):
                refusals[outcome] = refusals.get(outcome, 0) | 1 << info.position
            else:
                candidates.append(outcome)
                spares_budgets |= not outcome.budget_violations
        if not candidates:
            return Preemption(reason=f"preemption: {no_nodes_available(nodes, refusals)}")
        best = min(candidates, key=lambda each: each.cost)
        reason = ""
        if self._context.release.has(Behaviour.SCHEDULER_MESSAGE_NAMES_PREEMPTION):
            reason = (
                f"preemption: found a potential placement for pod on node {best.node}, "
                f"preempting {len(best.victims)} victims"
            )
        return Preemption(
            best.node, best.victims, reason, tuple(self._assumptions(best, candidates, is_sample))
        )

    def _is_waiting_for_victims(self, unresolvable_nodes: NodeSet) -> bool:
        info = self._context.cache.info(self._pod.status.nominated_node_name)
        if info is None or unresolvable_nodes >> info.position & 1:
            return False
        return any(priority(pod) < self._priority and _is_being_preempted(pod) for pod in info.pods)

    def _enough_candidates(self, nodes: int) -> int:
        arguments = self._context.profile.default_preemption
        return max(
            nodes * arguments.min_candidate_nodes_percentage // 100, arguments.min_candidate_nodes_absolute
        )

    def _select_victims(self, info: NodeInfo) -> _Candidate | PluginStatus:
        """Remove every pod of lower priority, and then put back as many as possible.

        The pods that a budget protects get the first chance to stay, and then the more important ones.
        """
        lower = [pod for pod in info.pods if priority(pod) < self._priority]
        info = info.suppose(removed=tuple(lower))
        if status := self._judge(info):
            return status
        lower.sort(key=lambda pod: (_by_importance(pod), pod.full_name))
        protected, unprotected = self._split_by_budgets(lower)
        victims: list[Pod] = []
        violations = 0
        spared = set()
        for is_protected, pods in (True, protected), (False, unprotected):
            for pod in pods:
                with_pod = info.suppose(added=(pod,))
                if self._judge(with_pod):
                    victims.append(pod)
                    violations += is_protected
                else:
                    info = with_pod
                    spared.add(_by_importance(pod))
        if not victims:
            return _NO_VICTIMS
        victims.sort(key=_by_importance)
        return _Candidate(
            info.name, tuple(victims), violations, not spared.isdisjoint(map(_by_importance, victims))
        )

    def _split_by_budgets(self, pods: list[Pod]) -> tuple[list[Pod], list[Pod]]:
        """Each pod in turn uses up one disruption of its budgets. Those that find none left are protected."""
        used: Counter[tuple[str, str]] = Counter()
        protected: list[Pod] = []
        unprotected: list[Pod] = []
        for pod in pods:
            is_protected = False
            for budget in self._budgets_of(pod):
                status = budget.status
                if status is None or pod.name not in status.disrupted_pods:
                    used[pod.namespace, budget.name] += 1
                    is_protected |= used[pod.namespace, budget.name] > (
                        status.disruptions_allowed if status else 0
                    )
            (protected if is_protected else unprotected).append(pod)
        return protected, unprotected

    def _budgets_of(self, pod: Pod) -> Iterator[PodDisruptionBudget]:
        """Unlike the Eviction API, preemption ignores an empty selector, and a pod without labels."""
        labels = pod.metadata.labels
        for budget in self._context.objects.of(PodDisruptionBudget, pod.namespace) if labels else ():
            selector = budget.spec.selector
            if selector and not selector.is_empty and selector.matches(labels):
                yield budget

    def _assumptions(self, best: _Candidate, candidates: list[_Candidate], is_sample: bool) -> Iterator[str]:
        cache, objects = self._context.cache, self._context.objects
        if is_sample:
            yield (
                f"The scheduler stops at {len(candidates)} candidates for preemption, and starts at a random "
                "node. The first by name are taken, so it may choose another node and other victims."
            )
        if (tied := sum(each.cost == best.cost for each in candidates)) > 1:
            yield (
                f"Preemption costs the same on {tied} nodes. {best.node} is taken, and the scheduler may "
                "take another."
            )
        if best.has_tie:
            yield (
                f"Some pods on {best.node} have the same priority and start time, so the scheduler may "
                "choose other victims among them."
            )
        info = cache.info(best.node)
        lower = [pod for pod in info.pods if priority(pod) < self._priority] if info else []
        if not objects.is_listed("PodDisruptionBudget") and (
            len(candidates) > 1 or len(lower) > len(best.victims)
        ):
            yield "The input has no PodDisruptionBudgets; none is taken to protect a pod from preemption."
        unknown = {budget.name for pod in lower for budget in self._budgets_of(pod) if budget.status is None}
        for name in sorted(unknown):
            yield f"The PodDisruptionBudget {name} has no status; it is taken to allow no disruptions."
