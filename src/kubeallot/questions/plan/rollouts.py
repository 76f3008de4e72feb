"""Says what `--emit` wrote, and which of the rollouts that its patches start would stall."""

from collections.abc import Sequence

from kubeallot.questions.plan.results import Emitted, EmittedPatch
from kubeallot.questions.plan.templates import Templates
from kubeallot.simulation.cluster import Cluster


def emitted(cluster: Cluster, templates: Templates, folder: str, files: Sequence[str]) -> Emitted:
    """`files` has the name of each patch's file."""
    patches = [
        EmittedPatch(namespace=each.key[1], workload=each.name, file=file, warnings=each.warnings)
        for each, file in zip(templates.changes, files, strict=True)
    ]
    return Emitted(folder=folder, patches=patches, warnings=templates.warnings)
