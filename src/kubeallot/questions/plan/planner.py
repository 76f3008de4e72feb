"""From changes to a plan."""

from collections.abc import Callable, Sequence

from kubeallot.api.errors import InputError
from kubeallot.api.selector_syntax import parse_label_selector
from kubeallot.questions.plan.autoscaler import Autoscaler, autoscalers_in
from kubeallot.questions.plan.changes import Change
from kubeallot.questions.plan.goal import Goals
from kubeallot.questions.plan.groups import groups_of
from kubeallot.questions.plan.matching import Matcher, PlanScope
from kubeallot.questions.plan.policies import Policies
from kubeallot.questions.plan.results import NodeRoom, Plan, PlannedResize
from kubeallot.questions.plan.search import OrderSearch
from kubeallot.questions.plan.steps import DraftStep, draft_steps, numbered
from kubeallot.questions.plan.summary import Tally
from kubeallot.questions.plan.verdicts import Verdicts
from kubeallot.questions.status.answer import room_of
from kubeallot.remedies.choose import MOST_WITH_REMEDIES
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.repeated_resizes import RepeatedResizes

# In a larger plan, only the first pod of each cause gets remedies.
MOST_PODS_FOR_REMEDIES = 200


def plan(
    cluster: Cluster,
    changes: Sequence[Change] = (),
    *,
    vpa: bool = False,
    namespace: str | None = None,
    all_namespaces: bool = False,
    selector: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Plan:
    """Order the changes, which `read_changes` gives, and with `vpa` those of the cluster's own VPAs.

    `namespace` narrows the plan, and is that of changes which name none; with `all_namespaces` those are
    looked for everywhere. `progress` is called with the number of pods that are done, and their total.
    """
    own = [each.as_change() for each in autoscalers_in(cluster.snapshot)]
    only = None if all_namespaces else namespace
    if vpa:
        changes = [*_in_namespace(own, only), *changes]
    home = None if all_namespaces else namespace or cluster.snapshot.default_namespace or "default"
    labels = parse_label_selector(selector) if selector else None
    policies, matcher = Policies(cluster), Matcher(cluster, PlanScope(home=home, only=only, selector=labels))
    wanted = matcher.match(changes, Goals(policies))
    remedies = MOST_WITH_REMEDIES if len(wanted) <= MOST_PODS_FOR_REMEDIES else 0
    verdicts, tally = Verdicts(_governors(matcher, home, [*own, *changes]), remedies), Tally()
    replicas = RepeatedResizes()
    results: list[PlannedResize] = []
    drafts: list[DraftStep] = []
    nodes: list[NodeRoom] = []
    for group in groups_of(wanted, policies):
        search = OrderSearch(cluster, group, replicas)
        by_uid = verdicts.of(search)
        results += by_uid.values()
        drafts += draft_steps(search, by_uid)
        nodes += (
            NodeRoom(name=name, before=before, after=room_of(search.final.state.node(name)))
            for name, before in search.room_before.items()
        )
        tally.add(search)
        if progress:
            progress(len(results), len(wanted))
    steps = numbered(drafts)
    results.sort(key=lambda each: (each.namespace, each.pod))
    nodes.sort(key=lambda each: each.name)
    return Plan(
        summary=tally.summary(results), results=results, steps=steps, nodes=nodes, skipped=matcher.skipped
    )


def _in_namespace(own: list[Change], namespace: str | None) -> list[Change]:
    found = [each for each in own if namespace in (None, each.namespace)]
    if not found:
        where = f' in namespace "{namespace}"' if namespace else ""
        hint = "a dump needs them too: kubectl get nodes,pods,vpa -A -o json"
        raise InputError(f"no VerticalPodAutoscaler was found{where}", hint=hint)
    return found


def _governors(matcher: Matcher, home: str | None, changes: Sequence[Change]) -> dict[str, Autoscaler]:
    """By UID, each pod's VPA, whether or not its change comes from there. One with no advice is idle."""
    return {
        pod.metadata.uid: each.recommendation
        for each in changes
        if isinstance(each.recommendation, Autoscaler) and not each.void
        for pod in matcher.index.named(each.namespace or home, each.target.name).get(each.target.kind, ())
    }
