"""`kubeallot drain`."""

import click
from msgspec.structs import replace

from kubeallot.cli.options import Source, output_option, source_options
from kubeallot.cli.output import HTML, STRUCTURED, progress_bar, warn, write_structured, write_text
from kubeallot.cli.printed_commands import with_cluster_flags
from kubeallot.client.question import Question
from kubeallot.inputs.nodes.upgrades import read_upgrades
from kubeallot.questions.drain.answer import chosen_nodes, drain, drain_most
from kubeallot.questions.drain.play import DrainOptions
from kubeallot.questions.drain.results import DrainVerdict
from kubeallot.report.drain import drain_text


@click.command()
@click.argument("names", metavar="[NODE]...", nargs=-1)
@click.option("--each", is_flag=True, help="Drain and bring back one node at a time, as an upgrade does.")
@click.option("--most", is_flag=True, help="Find nodes that can be removed together.")
@click.option("--force", is_flag=True, help="As in kubectl: also evict pods that have no controller.")
@click.option(
    "--delete-emptydir-data", is_flag=True, help="As in kubectl: also evict pods with emptyDir volumes."
)
@click.option("--ignore-daemonsets", is_flag=True, hidden=True, expose_value=False)
@source_options(
    "nodes",
    namespace="A namespace to read, if your role does not cover all of them.",
    everywhere="It has no effect, since every namespace counts.",
)
@output_option(HTML)
def command(
    names: tuple[str, ...],
    each: bool,
    most: bool,
    force: bool,
    delete_emptydir_data: bool,
    source: Source,
    output: str,
) -> int:
    """This changes nothing. It rehearses kubectl drain, and says where each pod goes or what stops it.

    Name the nodes, or select them with -l. DaemonSet pods stay, as with --ignore-daemonsets. With --each,
    --node-files and --kube-version describe a node as it comes back. --each and --most consider all nodes
    if you give none.

    \b
    Examples:
      kubeallot drain worker-3 --delete-emptydir-data
      kubeallot drain -l pool=batch --most
    """
    if each and most:
        raise click.UsageError("Give --each or --most, but not both.")
    if names and source.selector:
        raise click.UsageError("Name the nodes or pick them with -l, but not both.")
    if not (names or source.selector or each or most):
        raise click.UsageError("Name a NODE, or pick nodes with -l.")
    selector, options = source.label_selector(), DrainOptions(force, delete_emptydir_data)
    present = replace(source, node_files=(), version=None) if each else source
    cluster = present.read(Question(controllers=True))
    nodes = chosen_nodes(cluster, names, selector)
    if most:
        with progress_bar("Draining") as progress:
            answer = drain_most(cluster, nodes, options, progress)
    elif each:
        cluster, upgrades, warnings = read_upgrades(cluster, set(nodes), source.node_files, source.version)
        warn(*warnings)
        answer = drain(cluster, nodes, options, upgrades)
    else:
        answer = drain(cluster, nodes, options)
    if output in STRUCTURED:
        write_structured(answer, output)
    elif output == HTML:
        from kubeallot.cli.page import write_page
        from kubeallot.report.html.drain import drain_page

        given = {
            "--each": each,
            "--most": most,
            "--force": force,
            "--delete-emptydir-data": delete_emptydir_data,
        }
        asked = {"Nodes": ", ".join(names), "Flags": " ".join(flag for flag in given if given[flag])}
        write_page(drain_page(with_cluster_flags(answer, source)), source, cluster, asked)
    else:
        write_text(drain_text(with_cluster_flags(answer, source), wide=output == "wide"))
    return 0 if answer.verdict is DrainVerdict.DRAINED else 1
