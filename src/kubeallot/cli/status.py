"""`kubeallot status`."""

import click

from kubeallot.api.errors import InputError
from kubeallot.cli.options import Source, output_option, source_options
from kubeallot.cli.output import HTML, STRUCTURED, write_html, write_structured, write_text
from kubeallot.client.question import Question
from kubeallot.questions.status.answer import status
from kubeallot.report.status import status_text


@click.command()
@click.argument("nodes", metavar="[NODE]...", nargs=-1)
@source_options
@output_option(HTML)
def command(nodes: tuple[str, ...], source: Source, output: str) -> int:
    """Show each node's room as its kubelet counts it, which resizes wait, and who holds its devices.

    A NODE that is named also gets a map of its NUMA nodes, where its hardware is known. Here -l picks
    nodes, and -n narrows the resizes shown; room always counts every namespace.

    \b
    Example:
      kubeallot status node-1
    """
    names = tuple(name.removeprefix("node/") for name in nodes)
    labels = source.label_selector()
    cluster = source.read(
        Question(nodes=names, whole_cluster=not names, usage=True, devices=True, remedies=True)
    )
    if not cluster.snapshot.nodes:
        raise InputError("the input holds no nodes", hint="dump them too: kubectl get nodes,pods -A -o json")
    namespace = None if source.all_namespaces else source.namespace
    report = status(cluster, names, namespace=namespace, selector=labels, with_maps=output == HTML)
    if output in STRUCTURED:
        write_structured(report, output)
    elif output == HTML:
        from kubeallot.report.html.status import status_page

        write_html(status_page(report))
    else:
        write_text(status_text(report, wide=output == "wide"))
    return 0
