"""Says what `--emit` writes, and which of the rollouts that its patches start would stall."""

from collections.abc import Iterator, Sequence

from kubeallot.controllers.autoscaler import HorizontalPodAutoscaler
from kubeallot.controllers.ownership import is_active
from kubeallot.questions.plan.hpa import effects_on, metrics_that_start
from kubeallot.questions.plan.outcome_state import state_after
from kubeallot.questions.plan.planner import Planner
from kubeallot.questions.plan.results import Emitted, EmittedPatch, Plan
from kubeallot.questions.plan.templates import TemplateChange, Templates
from kubeallot.questions.rollout.answer import rollout
from kubeallot.questions.rollout.manifest import Manifest
from kubeallot.questions.rollout.results import RolloutVerdict
from kubeallot.simulation.cluster import Cluster

_AFTER_STEPS = "The patches are taken to be applied once the plan's steps are done."
_WITHOUT_STEPS = (
    "The patches are taken to be applied while the pods have today's sizes. With --apply or --script, the "
    "rollouts are played after the resizes."
)


def emitted(
    planner: Planner,
    plan: Plan,
    templates: Templates,
    folder: str,
    files: Sequence[str],
    *,
    after_steps: bool,
) -> Emitted:
    """`files` has the name of each patch's file. All patches are rolled out together.

    With `after_steps` the pods have been resized by then, which changes what is free for their replacements.
    """
    cluster = planner.cluster
    told = {warning for each in plan.results for warning in each.warnings}
    patches = {}
    for each, file in zip(templates.changes, files, strict=True):
        untold = (f"After the rollout: {text}" for text in _hpa_warnings(cluster, each) if text not in told)
        warnings = [*each.warnings, *untold]
        patches[each.key] = EmittedPatch(
            namespace=each.key[1], workload=each.name, file=file, warnings=warnings
        )
    answer = Emitted(folder=folder, patches=list(patches.values()), warnings=list(templates.warnings))
    workloads = [each.applied_to(each.workload) for each in templates.changes if each.workload]
    if not workloads:
        return answer
    if any(step.send for step in plan.steps):
        answer.assumptions.append(_AFTER_STEPS if after_steps else _WITHOUT_STEPS)
        cluster = state_after(cluster, plan, planner.started).as_cluster() if after_steps else cluster
    played = rollout(cluster, Manifest(workloads), with_remedies=False)
    for result in played.results:
        if patch := patches.get((result.kind, result.namespace, result.name)):
            patch.rollout = result.verdict
            patch.warnings += result.warnings
            if result.verdict is RolloutVerdict.STALLS:
                patch.explanation = f"{result.explanation} {result.message}".strip()
    answer.warnings += played.warnings
    answer.assumptions += played.assumptions
    return answer


def _hpa_warnings(cluster: Cluster, change: TemplateChange) -> Iterator[str]:
    """A patch changes requests also where the resize in place is refused, Deferred or held back."""
    kind, namespace, name = change.key
    for hpa in cluster.objects.store.of(HorizontalPodAutoscaler, namespace):
        if (hpa.spec.scale_target_ref.kind, hpa.spec.scale_target_ref.name) == (kind, name):
            pods = list(filter(is_active, cluster.objects.index.owned_by(change.key)))
            replaced = {pod.uid: change.sized(pod) for pod in pods}
            yield from (each.explanation for each in effects_on(hpa, pods, replaced))
            yield from metrics_that_start(hpa, pods, replaced)
