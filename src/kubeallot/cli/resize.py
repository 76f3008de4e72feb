"""`kubeallot resize`."""

import shlex
from functools import partial

import click

from kubeallot.api.errors import InputError
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.api.quantity import Quantity
from kubeallot.cli.options import Decorator, Source, checked, output_option, source_options
from kubeallot.cli.output import STRUCTURED, write_structured, write_text
from kubeallot.cli.printed_commands import with_cluster_flags
from kubeallot.client.question import Question
from kubeallot.questions.resize.answer import resize_pods
from kubeallot.questions.resize.request import ResizeRequest, parse_amount, parse_patch
from kubeallot.questions.targets import Target, find_pods
from kubeallot.report.results import results_text
from kubeallot.simulation.resizes import Verdict

_MAY_NEED_OTHER_NODES = (Verdict.DEFERRED, Verdict.INFEASIBLE, Verdict.REFUSED)


def _amount_option(flag: str, resource: str, text: str) -> Decorator:
    return click.option(flag, metavar="Q", callback=checked(partial(parse_amount, resource)), help=text)


@click.command()
@click.argument("words", metavar="TARGET", nargs=-1)
@click.option(
    "-c", "--container", metavar="NAME", help="The container to resize. The default is as in kubectl."
)
@_amount_option("--cpu", CPU, "The new CPU request.")
@_amount_option("--memory", MEMORY, "The new memory request.")
@_amount_option("--cpu-limit", CPU, "The new CPU limit.")
@_amount_option("--memory-limit", MEMORY, "The new memory limit.")
@click.option(
    "-p",
    "--patch",
    metavar="JSON",
    callback=checked(parse_patch),
    help="A strategic merge patch or a JSON patch, instead of the sizes above.",
)
@_amount_option("--memory-usage", MEMORY, "The container's current memory usage, including page cache.")
@source_options("pods")
@output_option()
def command(
    words: tuple[str, ...],
    container: str | None,
    cpu: Quantity | None,
    memory: Quantity | None,
    cpu_limit: Quantity | None,
    memory_limit: Quantity | None,
    patch: object,
    memory_usage: Quantity | None,
    source: Source,
    output: str,
) -> int:
    """Say what would happen to an in-place resize, why, and what would help. Nothing is changed.

    TARGET is NAME, pod/NAME, deploy/NAME, sts/NAME or ds/NAME. You can select pods with -l instead. In a
    Guaranteed pod, --cpu and --memory change the limit too.

    \b
    Example:
      kubeallot resize deploy/web -n shop --cpu 2 --memory 1Gi
    """
    if len(words) > 2 or not (words or source.selector):
        raise click.UsageError("Give one TARGET, or a selector with -l.")
    target = Target.parse("/".join(words)) if words else None
    requests, limits = {CPU: cpu, MEMORY: memory}, {CPU: cpu_limit, MEMORY: memory_limit}
    if target and patch is None and all(each is None for each in (*requests.values(), *limits.values())):
        why = shlex.join(
            ["kubeallot", "why", str(target), *(["-n", source.namespace] if source.namespace else [])]
        )
        hint = (
            "give --cpu, --memory, --cpu-limit, --memory-limit or --patch; for a resize already sent, run: "
            f"{why}"
        )
        raise InputError("nothing to change", hint=hint)
    request = ResizeRequest.of(container, requests, limits, patch, memory_usage)
    labels = source.label_selector()
    targets = ((target.kind, target.name),) if target else ()
    # Most resizes succeed, so the rest of a live cluster is read only when a remedy may need another node.
    for remedies in (False, True):
        question = Question(targets=targets, selector=source.selector or "", usage=True, remedies=remedies)
        cluster = source.read(question)
        pods = find_pods(cluster.snapshot, target, source.scope(cluster), labels)
        results = resize_pods(cluster, pods, request)
        if source.files or not any(result.verdict in _MAY_NEED_OTHER_NODES for result in results):
            break
    if output in STRUCTURED:
        write_structured({"results": results}, output)
    else:
        shown = [with_cluster_flags(each, source) for each in results]
        write_text(results_text(shown, wide=output == "wide"))
    return 0 if all(result.verdict.is_yes for result in results) else 1
