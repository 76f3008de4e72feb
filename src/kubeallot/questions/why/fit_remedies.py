"""Takes the remedies that `fit` finds for a pod that does not get in."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubeallot.answers.results import Remedy
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.fit.survey import Survey


def remedies_on(dry_run: FitDryRun, nodes: Sequence[str]) -> list[Remedy]:
    """`nodes` run from the closest to the farthest. Each kind of remedy comes from the first that has one."""
    found: list[Remedy] = []
    for result in Survey(dry_run, nodes).results(None, has_company=False, is_counted=True):
        known = {each.kind for each in found}
        for remedy in result.remedies:
            if remedy.kind not in known:
                is_placed = len(nodes) > 1 and result.node not in remedy.text
                found.append(
                    replace(remedy, text=f"On {result.node}: {remedy.text}") if is_placed else remedy
                )
    return found
