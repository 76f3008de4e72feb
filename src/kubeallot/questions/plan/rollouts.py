"""Says what `--emit` writes, and which of the rollouts that its patches start would stall."""

from collections.abc import Sequence

from kubeallot.questions.plan.results import Emitted, EmittedPatch
from kubeallot.questions.plan.templates import Templates
from kubeallot.questions.rollout.answer import rollout
from kubeallot.questions.rollout.manifest import Manifest
from kubeallot.questions.rollout.results import RolloutVerdict
from kubeallot.simulation.cluster import Cluster


def emitted(cluster: Cluster, templates: Templates, folder: str, files: Sequence[str]) -> Emitted:
    """`files` has the name of each patch's file. All patches are rolled out together, before any resize."""
    patches = {
        each.key: EmittedPatch(namespace=each.key[1], workload=each.name, file=file, warnings=each.warnings)
        for each, file in zip(templates.changes, files, strict=True)
    }
    answer = Emitted(folder=folder, patches=list(patches.values()), warnings=list(templates.warnings))
    workloads = [each.applied_to(each.workload) for each in templates.changes if each.workload]
    if not workloads:
        return answer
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
