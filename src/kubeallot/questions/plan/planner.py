"""From changes to a plan.

The changes are matched to pods and divided into groups that cannot affect each other. Each group is ordered
and sent through the engine by itself. The steps of all groups are then numbered as one list, in which
restarts wait for each other as their disruption budgets require.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence

from kubeallot.answers.words import listing
from kubeallot.api.errors import InputError
from kubeallot.api.pod import Pod
from kubeallot.api.selector_syntax import parse_label_selector
from kubeallot.questions.node_resources import resources_of
from kubeallot.questions.plan.autoscaler import autoscalers_in
from kubeallot.questions.plan.changes import Change
from kubeallot.questions.plan.disruptions import Disruptions
from kubeallot.questions.plan.goal import Goals
from kubeallot.questions.plan.groups import ResizeGroup, groups_of
from kubeallot.questions.plan.hpa import effects_on, metrics_that_start, scaled_pods
from kubeallot.questions.plan.matching import Matcher, PlanScope
from kubeallot.questions.plan.policies import Policies
from kubeallot.questions.plan.results import HpaEffect, NodeRoom, Plan, PlannedResize
from kubeallot.questions.plan.search import OrderSearch, SearchContext
from kubeallot.questions.plan.steps import DraftStep, draft_steps, numbered
from kubeallot.questions.plan.summary import Tally
from kubeallot.questions.plan.verdicts import Verdicts
from kubeallot.questions.plan.vpa_evictions import VpaEvictions
from kubeallot.remedies.choose import RemedyBudget
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.repeated_resizes import RepeatedResizes

# In a larger plan, only the first pod with each cause gets remedies.
MOST_PODS_FOR_REMEDIES = 50
# The kinds of remedy that put a pod on another node.
_ELSEWHERE = ("remove", "recreate")
_OTHER_NODES_UNCHANGED = (
    "The remedies that put a pod on another node take the other nodes as they are now, although the plan "
    "resizes pods there too. Ask again once it is done, before you evict or recreate a pod."
)


class Planner:
    """`kubeallot.plan` describes the arguments. With `keep_pods`, `predicted` is filled in by `plan`."""

    def __init__(
        self,
        cluster: Cluster,
        changes: Sequence[Change] = (),
        *,
        vpa: bool = False,
        namespace: str | None = None,
        all_namespaces: bool = False,
        selector: str | None = None,
        ignore_budgets: bool = False,
        keep_pods: bool = False,
    ) -> None:
        self.cluster = cluster
        own = [each.as_change() for each in autoscalers_in(cluster.snapshot)]
        only = None if all_namespaces else namespace
        if vpa:
            changes = [*_in_namespace(own, only), *changes]
        home = None if all_namespaces else namespace or cluster.snapshot.default_namespace or "default"
        labels = parse_label_selector(selector) if selector else None
        self.policies = Policies(cluster)
        self.matcher = Matcher(cluster, PlanScope(home=home, only=only, selector=labels))
        # `plan` empties this, so that a large plan can drop each group's goals when it is done with them.
        self.wanted = self.matcher.match(changes, Goals(self.policies))
        # By step number, the pod as the engine has it once that step is done.
        self.predicted: dict[int, Pod] = {}
        # The Pending pods that start during the plan.
        self.started: list[Pod] = []
        self._keeps_pods = keep_pods
        disruptions = Disruptions(cluster, self.matcher.index, ignore_budgets=ignore_budgets)
        self._context = SearchContext(cluster, RepeatedResizes(), disruptions)
        evictions = VpaEvictions([*own, *changes], self.matcher.index, home, self.policies, disruptions)
        remedies = RemedyBudget() if len(self.wanted) <= MOST_PODS_FOR_REMEDIES else RemedyBudget(0)
        self._verdicts = Verdicts(self._context, evictions, remedies)
        namespaces = {each.pod.namespace for each in self.wanted}
        self._hpas = list(scaled_pods(cluster, self.matcher.index, namespaces))
        self._autoscaled = {pod.metadata.uid for _, pods in self._hpas for pod in pods}
        self._tally = Tally()
        # Both are by UID. The second has only the pods that an autoscaler covers, and those without a node.
        self._results: dict[str, PlannedResize] = {}
        self._resized: dict[str, Pod] = {}
        self._drafts: list[DraftStep] = []
        self._nodes: list[NodeRoom] = []
        # For each result with remedies, the steps that they count on and the nodes of its group.
        self._remedies_after: list[tuple[PlannedResize, list[DraftStep], list[str]]] = []

    def plan(self, progress: Callable[[int, int], None] | None = None) -> Plan:
        total, groups = len(self.wanted), deque(groups_of(self.wanted, self.policies))
        self.wanted = []
        self._begin_with_pending_pods(groups)
        while groups:
            self._plan_group(groups.popleft())
            if progress:
                progress(len(self._results), total)
        steps = numbered(self._drafts)
        self.predicted = {each.step.number: each.predicted for each in self._drafts if each.predicted}
        resized_nodes = {step.node for step in steps if step.send and step.node}
        for result, earlier, nodes in self._remedies_after:
            _say_when_remedies_hold(result, earlier)
            if not resized_nodes.issubset(nodes) and any(each.kind in _ELSEWHERE for each in result.remedies):
                result.assumptions.append(_OTHER_NODES_UNCHANGED)
        hpas, pending = self._hpa_effects(), self._context.pending
        self.started = pending.finish() if pending else []
        results = sorted(self._results.values(), key=lambda each: (each.namespace, each.pod))
        return Plan(
            summary=self._tally.summary(results),
            results=results,
            steps=steps,
            nodes=sorted(self._nodes, key=lambda each: each.name),
            skipped=self.matcher.skipped,
            pending_pods=list(pending.results()) if pending else [],
            hpas=hpas,
        )

    def _begin_with_pending_pods(self, groups: deque[ResizeGroup]) -> None:
        """Pods without a node are resized first, so that the scheduler meets them at their new sizes."""
        unbound = self.cluster.objects.pods_on("")
        if not unbound or not groups:
            return
        # Most clusters have no such pods, and loading the scheduler slows a command's start.
        from kubeallot.questions.plan.pending import PendingPods

        left_out: set[str] = set()
        for group in [each for each in groups if any(not one.pod.spec.node_name for one in each.members)]:
            if any(each.pod.spec.node_name for each in group.members):
                left_out = {each.pod.uid for each in group.members}
            else:
                groups.remove(group)
                self._plan_group(group)
        pods = [self._resized.get(pod.uid, pod) for pod in unbound]
        self._context.pending = PendingPods(self.cluster, pods, left_out)

    def _plan_group(self, group: ResizeGroup) -> None:
        search = OrderSearch(self._context, group)
        final, results = search.final, self._verdicts.of(search)
        drafts = draft_steps(search, results, keep_pods=self._keeps_pods)
        self._results |= results
        self._drafts += drafts
        if pending := self._context.pending:
            pending.take_over(final.state, final.started, search.protected, results)
        self._nodes += (
            NodeRoom(name=name, before=before, after=resources_of(final.state.node(name)))
            for name, before in search.nodes_before.items()
        )
        self._tally.add(search)
        for step in final.steps:
            uid = step.move.pod.metadata.uid
            if uid in self._autoscaled or not step.move.pod.spec.node_name:
                self._resized[uid] = final.outcomes[step].pod
        for step in search.unsent:
            result = results[step.move.pod.metadata.uid]
            if result.remedies:
                quota_of = result.namespace if step.move.quotas else None
                near = (
                    each
                    for each in drafts
                    if each.step.node == result.node or each.step.namespace == quota_of
                )
                sent = [each for each in near if each.step.send]
                self._remedies_after.append((result, sent, search.node_names))

    def _hpa_effects(self) -> list[HpaEffect]:
        found = []
        for hpa, pods in self._hpas:
            changed = [pod.metadata.uid for pod in pods if pod.metadata.uid in self._resized]
            if not changed:
                continue
            effects = effects_on(hpa, pods, self._resized)
            found += effects
            warnings = [
                *(each.explanation for each in effects),
                *metrics_that_start(hpa, pods, self._resized),
            ]
            for uid in changed:
                self._results[uid].warnings += warnings
        return found


def plan(
    cluster: Cluster,
    changes: Sequence[Change] = (),
    *,
    vpa: bool = False,
    namespace: str | None = None,
    all_namespaces: bool = False,
    selector: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    ignore_budgets: bool = False,
) -> Plan:
    planner = Planner(
        cluster,
        changes,
        vpa=vpa,
        namespace=namespace,
        all_namespaces=all_namespaces,
        selector=selector,
        ignore_budgets=ignore_budgets,
    )
    return planner.plan(progress)


def _in_namespace(own: list[Change], namespace: str | None) -> list[Change]:
    found = [each for each in own if namespace in (None, each.namespace)]
    if not found:
        where = f' in namespace "{namespace}"' if namespace else ""
        hint = "a dump needs them too: kubectl get nodes,pods,vpa -A -o json"
        raise InputError(f"no VerticalPodAutoscaler was found{where}", hint=hint)
    return found


def _say_when_remedies_hold(result: PlannedResize, earlier: Sequence[DraftStep]) -> None:
    """Remedies are found in the state that the plan leaves, so they count on its steps."""
    if earlier:
        numbers = listing(map(str, sorted(each.step.number for each in earlier)), 4)
        steps = f"step {numbers} is" if len(earlier) == 1 else f"steps {numbers} are"
        for remedy in result.remedies:
            remedy.text += f" This holds once {steps} done."
