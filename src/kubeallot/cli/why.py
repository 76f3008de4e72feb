"""`kubeallot why`."""

from collections.abc import Iterator

import click

from kubeallot.api.errors import InputError
from kubeallot.api.selectors import LabelSelector
from kubeallot.cli.options import Source, output_option, source_options
from kubeallot.cli.output import HTML, STRUCTURED, progress_bar, warn, write_structured, write_text
from kubeallot.cli.printed_commands import input_flags, with_cluster_flags
from kubeallot.client.question import Question
from kubeallot.questions.targets import Target
from kubeallot.questions.why.answer import answer
from kubeallot.questions.why.scope import DEVICE_CLAIM, NODE, VOLUME_CLAIM, names_node, parse_target
from kubeallot.report.why import why_text
from kubeallot.simulation.snapshot import Snapshot


@click.command()
@click.argument("words", metavar="[TARGET]", nargs=-1)
@source_options("pods and workloads")
@output_option(HTML)
def command(words: tuple[str, ...], source: Source, output: str) -> int:
    """Say why a pod is Pending, was rejected or preempted, or waits for a resize, and what would help.

    TARGET is a pod's NAME, or deploy/NAME, sts/NAME, resourceclaim/NAME, pvc/NAME or node/NAME. Without one,
    it lists what is wrong in the namespace, or with -A in the cluster, the worst first. It quotes what the
    cluster recorded, replays that decision, and says so if the two differ. Nothing is changed.

    \b
    Example:
      kubeallot why web-0 -n shop
    """
    if len(words) > 2 or (len(words) == 2 and "/" in words[0]):
        raise click.UsageError("Give at most one TARGET.")
    target = parse_target("/".join(words)) if words else None
    labels = source.label_selector()
    cluster = source.read(_question(target, source))
    namespace, snapshot = source.scope(cluster), cluster.snapshot
    if source.files and not (snapshot.pods or snapshot.workloads or snapshot.nodes or snapshot.documents):
        raise InputError(
            "the input holds no pods, workloads or nodes", hint="kubeallot collect saves them all"
        )
    if source.files and not source.namespace:
        # A dump has no kubectl context. If it holds one namespace alone, that is the one meant.
        present = {each.metadata.namespace for each in snapshot.workloads}
        present.update(pod.namespace for pod in snapshot.pods.values())
        namespace = present.pop() if namespace and len(present) == 1 else namespace
    with progress_bar("Explaining") as progress:
        why = answer(cluster, target, namespace=namespace, selector=labels, progress=progress)
    if not why.results:
        warn(*_nothing_to_look_at(snapshot, target, namespace, labels))
    if output in STRUCTURED:
        write_structured(why, output)
    elif output == HTML:
        from kubeallot.cli.page import EVERY_NAMESPACE, write_page
        from kubeallot.report.html.why import why_page

        # A node's pods are looked at in every namespace.
        is_node = target is not None and names_node(snapshot, target)
        asked = {
            "Target": "/".join(words),
            "Namespace": namespace if namespace and not is_node else EVERY_NAMESPACE,
        }
        write_page(why_page(with_cluster_flags(why, source), input_flags(source)), source, cluster, asked)
    else:
        write_text(why_text(with_cluster_flags(why, source), wide=output == "wide"))
    return 1 if why.results else 0


def _nothing_to_look_at(
    snapshot: Snapshot, target: Target | None, namespace: str | None, labels: LabelSelector | None
) -> Iterator[str]:
    """A mistyped namespace or label would otherwise look like a clean bill of health."""
    if target and names_node(snapshot, target):
        namespace = None
    pods = (pod for pod in snapshot.pods.values() if namespace in (None, pod.namespace))
    if (labels or not target) and not any(not labels or labels.matches(pod.metadata.labels) for pod in pods):
        place = f'Namespace "{namespace}"' if namespace else "The cluster"
        yield f"{place} has no pod that matches the selector." if labels else f"{place} has no pods."


def _question(target: Target | None, source: Source) -> Question:
    """Only the kubelets that bear on a target are asked, but a replay needs all that the scheduler reads."""
    if target is None:
        selector = source.selector or ""
        return Question(
            whole_cluster=not selector, selector=selector, scheduling=True, usage=True, events=True
        )
    if target.kind == NODE:
        return Question(nodes=(target.name,), scheduling=True, usage=True, events=True)
    targets = () if target.kind in (DEVICE_CLAIM, VOLUME_CLAIM) else ((target.kind, target.name),)
    return Question(targets=targets, scheduling=True, usage=True, events=True)
