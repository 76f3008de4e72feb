"""`kubeallot status`."""

import shlex

import click

from kubeallot.api.errors import InputError
from kubeallot.cli.options import Source, output_option, source_options
from kubeallot.cli.output import HTML, STRUCTURED, warn, write_structured, write_text
from kubeallot.cli.printed_commands import input_flags, with_cluster_flags
from kubeallot.client.question import Question
from kubeallot.questions.status.answer import status
from kubeallot.report.status import status_text
from kubeallot.simulation.cluster import Cluster


@click.command()
@click.argument("nodes", metavar="[NODE]...", nargs=-1)
@source_options(
    "nodes",
    namespace="Report only the pods of this namespace.",
    everywhere="Report the pods of every namespace, which is the default.",
)
@output_option(HTML)
def command(nodes: tuple[str, ...], source: Source, output: str) -> int:
    """Show what is free on each node, which resizes are waiting there, and who holds its devices.

    It also counts Pending pods, rejected pods and unhealthy devices, and lists the workloads whose pods
    differ in size from their template. Name a NODE to see a map of its NUMA nodes, if its hardware is known.
    Free capacity counts the pods of every namespace, even with -n.

    \b
    Example:
      kubeallot status node-1
    """
    names = tuple(name.removeprefix("node/") for name in nodes)
    labels = source.label_selector()
    try:
        cluster = source.read(
            Question(nodes=names, whole_cluster=not names, usage=True, devices=True, remedies=True)
        )
    except InputError as error:
        if error.problem.startswith('node "') and len(names) == 1:
            error.hint = "; ".join(filter(None, (error.hint, _why_hint(names[0], source.namespace))))
        raise
    for name in names:
        _check_is_no_pod(cluster, name)
    if not cluster.snapshot.nodes:
        raise InputError("the input holds no nodes", hint="dump them too: kubectl get nodes,pods -A -o json")
    namespace = None if source.all_namespaces else source.namespace
    report = status(cluster, names, namespace=namespace, selector=labels, with_maps=output == HTML)
    if not report.nodes:
        warn("No node matches the selector.")
    if output in STRUCTURED:
        write_structured(report, output)
    elif output == HTML:
        from kubeallot.cli.page import EVERY_NAMESPACE, write_page
        from kubeallot.report.html.status import status_page

        asked = {"Nodes": ", ".join(names), "Namespace": namespace or EVERY_NAMESPACE}
        page = status_page(with_cluster_flags(report, source), namespace, input_flags(source))
        write_page(page, source, cluster, asked)
    else:
        write_text(status_text(with_cluster_flags(report, source), namespace, wide=output == "wide"))
    return 0


def _check_is_no_pod(cluster: Cluster, name: str) -> None:
    if name in cluster.snapshot.nodes:
        return
    pod = next((each for each in cluster.snapshot.pods.values() if each.name == name), None)
    if pod or "/" in name:
        hint = _why_hint(name, pod.namespace if pod else None)
        raise InputError(f'node "{name}" not found: status takes nodes', hint=hint)


def _why_hint(name: str, namespace: str | None) -> str:
    scope = ["-n", namespace] if namespace else []
    return f"for a pod or workload, run: {shlex.join(['kubeallot', 'why', name, *scope])}"
