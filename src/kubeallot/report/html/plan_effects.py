"""The tables of what a plan does besides resizing pods, and of the changes that it skips."""

from collections import Counter
from collections.abc import Sequence

from kubeallot.api.pod import CPU, MEMORY
from kubeallot.questions.plan.results import EmittedPatch, HpaEffect, NodeRoom, PendingPod, Plan, Skipped
from kubeallot.report.html.model import Amount, Badge, Link, Note, Part, Prose, Row, Table, Tone
from kubeallot.report.html.notes import notes_of
from kubeallot.report.html.plan_pods import NODES, PODS, goes_through
from kubeallot.report.html.resources import node_meter, resources_grid
from kubeallot.report.html.wording import ARROW, many
from kubeallot.report.plan_summaries import hpa_metric

PENDING, SKIPPED = "pending", "skipped"


def nodes_table(plan: Plan) -> Table:
    pods = Counter(each.node for each in plan.results)
    failing = Counter(each.node for each in plan.results if not goes_through(each))
    nodes = sorted(plan.nodes, key=lambda node: -failing[node.name])
    return Table(
        id=NODES,
        title="Nodes",
        noun="node",
        lead="Only the nodes that run a pod of this plan are listed; `kubeallot status` shows them all. A "
        "bar is solid for what stays in use, striped for what the plan takes, and hollow for what it "
        "frees.",
        columns=["Node", "CPU", "Memory", "In the plan", "Not resized"],
        rows=[_node_row(node, pods[node.name], failing[node.name]) for node in nodes],
    )


def _node_row(node: NodeRoom, pods: int, failing: int) -> Row:
    cells: list[Part] = [
        node.name,
        *(node_meter(resource, node.before, node.after) for resource in (CPU, MEMORY)),
        Link(many(pods, "pod"), PODS, node.name, value=pods),
        Amount(many(failing, "pod"), failing) if failing else "",
    ]
    tag = "Some do not go through" if failing else "All go through"
    return Row(cells, [resources_grid(node.before, node.after)], [tag])


def hpas_table(effects: Sequence[HpaEffect]) -> Table:
    def row(each: HpaEffect) -> Row:
        cells: list[Part] = [
            f"{each.namespace}/{each.name}",
            each.workload,
            hpa_metric(each),
            Amount(
                f"{each.replicas} {ARROW} {each.estimated_replicas}", each.estimated_replicas - each.replicas
            ),
            Amount(f"{each.target}%", each.target),
            Amount(f"{each.equivalent_target}%", each.equivalent_target),
        ]
        return Row(cells, [Note("Why", each.explanation)], namespace=each.namespace)

    return Table(
        id="hpas",
        title="Autoscalers",
        noun="autoscaler",
        lead="These HorizontalPodAutoscalers measure usage against requests, so new requests make them "
        "scale.",
        columns=["HPA", "Workload", "Metric", "Replicas", "Target", "Target to scale as today"],
        rows=list(map(row, effects)),
    )


def pending_table(pods: Sequence[PendingPod]) -> Table:
    def row(each: PendingPod) -> Row:
        outcome = Badge("Starts", Tone.GOOD) if each.node else Badge("Stays Pending", Tone.WAIT)
        cells: list[Part] = [f"{each.namespace}/{each.pod}", outcome, each.node, Prose(each.explanation)]
        return Row(cells, [], [outcome.text], each.namespace)

    return Table(
        id=PENDING,
        title="Pending pods",
        noun="pod",
        lead="These pods have no node when the plan begins.",
        columns=["Pod", "Outcome", "Node", "Why"],
        rows=[row(each) for each in sorted(pods, key=lambda each: not each.node)],
    )


def patches_table(patches: Sequence[EmittedPatch]) -> Table:
    def row(each: EmittedPatch) -> Row:
        rollout = Badge(each.rollout, Tone.BAD if each.explanation else Tone.GOOD) if each.rollout else ""
        details = [*[Note("Why", each.explanation)] * bool(each.explanation), *notes_of(each.warnings, ())]
        cells: list[Part] = [f"{each.namespace}/{each.workload}", each.file, rollout]
        return Row(cells, list(details), [each.rollout] * bool(each.rollout), each.namespace)

    return Table(
        id="patches",
        title="Template patches",
        noun="patch file",
        lead="`--emit` wrote these files. Applying one starts a rollout of its workload.",
        columns=["Workload", "File", "Rollout"],
        rows=[row(each) for each in sorted(patches, key=lambda each: not each.explanation)],
    )


def skipped_table(skipped: Sequence[Skipped]) -> Table:
    return Table(
        id=SKIPPED,
        title="Skipped",
        noun="change",
        lead="These changes lead to no resize.",
        columns=["From", "Target", "Reason"],
        rows=[
            Row([each.origin, each.target, each.reason], tags=["Not found"] * each.not_found)
            for each in skipped
        ],
    )
