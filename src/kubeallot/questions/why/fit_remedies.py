"""Takes the remedies that `fit` finds for a pod that does not get in."""

from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from kubeallot.questions.fit import remedies
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.why import next_steps
from kubeallot.questions.why.results import Finding
from kubeallot.simulation.placement_results import NodeAnswer
from kubeallot.simulation.unknowns import UnusableNode

_MOST_NODES_TRIED = 5


def add_remedies(
    finding: Finding, dry_run: FitDryRun, answers: Sequence[NodeAnswer], *, with_moves: bool = True
) -> None:
    """`answers` start with the closest node. Each kind of remedy comes from the first node that has one.

    Sizes are tried first on the node that lacks the least, since a small node may still have the most free.
    """
    tried = list(islice(filter(remedies.is_worth_trying, answers), _MOST_NODES_TRIED))
    by_shortage = sorted(tried, key=lambda answer: _share_missing(dry_run, answer))
    searches = [(each, {"move", "policy", "constraint"}) for each in by_shortage]
    searches += [(each, {"size"} if with_moves else {"size", "move"}) for each in tried]
    notes: list[str] = []
    for answer, skipped in searches:
        known = {each.kind for each in finding.remedies}
        try:
            found, obstacles = remedies.for_node(dry_run, answer, skip=known | skipped)
        except UnusableNode as fault:
            finding.warnings.append(
                f"No remedy was tried on {answer.node}, whose files cannot be used. {fault}"
            )
            continue
        notes = notes or obstacles
        lead = "" if dry_run.is_bound else f"On {answer.node}: "
        finding.remedies += (replace(each, text=lead + each.text) for each in found if each.kind not in known)
    if not any(each.kind == "move" for each in finding.remedies):
        finding.warnings += notes
    if not finding.remedies and dry_run.is_bound:
        text = f"No single safe change lets the pod in on {answers[0].node}. This shows which nodes admit it:"
        finding.next_steps.append(next_steps.kubeallot(text, "fit", f"pod/{finding.pod}", finding.namespace))
    elif not finding.remedies:
        text = (
            "No single safe change to the pod or its neighbours lets it in on the closest nodes. Start "
            f"with what {answers[0].node} lacks, or add a node that suits the pod. This shows every node's "
            "figures:"
        )
        finding.next_steps.append(
            next_steps.kubeallot(text, "fit", f"pod/{finding.pod}", finding.namespace, "-o", "wide")
        )


def _share_missing(dry_run: FitDryRun, answer: NodeAnswer) -> float:
    if not answer.fit.filters:
        return 0.0
    shortages = dry_run.state.objects.scheduler.shortages(answer.pod, answer.node)
    return sum(each.missing / each.requested for each in shortages if each.requested)
