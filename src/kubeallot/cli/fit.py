"""`kubeallot fit`."""

import os

import click
from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.cli.garbage import seldom_collecting
from kubeallot.cli.options import Source, output_option, source_options
from kubeallot.cli.output import (
    HTML,
    STRUCTURED,
    progress_bar,
    warn,
    write_structured,
    write_text,
)
from kubeallot.cli.printed_commands import with_cluster_flags
from kubeallot.client.question import Question
from kubeallot.inputs.formats.text import STANDARD_INPUT, display_name
from kubeallot.inputs.snapshots.files import read_snapshot
from kubeallot.questions.fit.answer import answer
from kubeallot.questions.targets import Target
from kubeallot.report.fit import fit_text
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.snapshot import Snapshot

_MANIFEST_ENDINGS = (".yaml", ".yml", ".json", ".gz")
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
# Counting replicas keeps every node's kubelet, so a collection finds little to free.
_OBJECTS_BETWEEN_COLLECTIONS_WITH_REPLICAS = 1_000_000


@click.command()
@click.argument("words", metavar="MANIFEST|TARGET", nargs=-1)
@click.option("--node", metavar="NAME", help="Bind the pod to this node, as nodeName does.")
@click.option("--replicas", metavar="N", type=click.IntRange(min=1), help="Say how many of N replicas run.")
@source_options("nodes")
@output_option(HTML)
def command(
    words: tuple[str, ...], node: str | None, replicas: int | None, source: Source, output: str
) -> int:
    """Say where a new pod would run, and on which CPUs, NUMA nodes and devices, or why it would not.

    MANIFEST is a file, or - for standard input, with a Pod or any workload that has a pod template. TARGET
    is a pod or workload in the cluster, such as NAME or deploy/NAME. Nothing is changed.

    \b
    Example:
      kubeallot fit deploy/encoder -n media --replicas 4
    """
    if not 1 <= len(words) <= 2:
        raise click.UsageError("Give one MANIFEST or TARGET.")
    written, node = "/".join(words), node and node.removeprefix("node/")
    if written == STANDARD_INPUT and STANDARD_INPUT in source.files:
        raise click.UsageError("Standard input can hold the manifest or the snapshot, but not both.")
    labels = source.label_selector()
    asked = (
        _read_manifest(written, source.manifest_namespace())
        if _is_manifest(written)
        else Target.parse(written)
    )
    cluster = _read_cluster(source, asked, node)
    between_collections = (
        _OBJECTS_BETWEEN_COLLECTIONS_WITH_REPLICAS if replicas else _OBJECTS_BETWEEN_COLLECTIONS
    )
    with progress_bar("Trying nodes") as progress, seldom_collecting(between_collections):
        fit = answer(
            cluster,
            asked,
            namespace=source.scope(cluster),
            node=node,
            selector=labels,
            replicas=replicas,
            progress=progress,
            file="" if isinstance(asked, Target) else written,
        )
    if output in STRUCTURED:
        write_structured(fit, output)
    elif output == HTML:
        from kubeallot.cli.page import write_page
        from kubeallot.report.html.fit import fit_page

        subject = "Target" if isinstance(asked, Target) else "Manifest"
        page = fit_page(with_cluster_flags(fit, source))
        write_page(page, source, cluster, {subject: display_name(written), "Node": node})
    else:
        write_text(fit_text(with_cluster_flags(fit, source), wide=output == "wide"))
    return 0 if all(summary.is_yes for summary in fit.summaries) else 1


def _is_manifest(written: str) -> bool:
    """A bare name is a pod's, even where a folder has that name."""
    if written == STANDARD_INPUT or written.lower().endswith(_MANIFEST_ENDINGS):
        return True
    if os.path.isdir(written):
        return os.sep in written
    return os.path.exists(written) or written.startswith(("/", "./", "../"))


def _read_manifest(path: str, namespace: str) -> Snapshot:
    manifest = read_snapshot([path], namespace=namespace, is_manifest=True)
    warn(*manifest.warnings)
    if not (manifest.pods or manifest.workloads):
        raise InputError("holds no Pod, and no workload with a pod template", file=display_name(path))
    return manifest


def _read_cluster(source: Source, asked: Target | Snapshot, node: str | None) -> Cluster:
    """With a node given, only its kubelet is asked. The other nodes' pods count for affinity and spread."""
    targets = ((asked.kind, asked.name),) if isinstance(asked, Target) else ()
    if isinstance(asked, Snapshot) and not source.files:
        stated = {each.metadata.namespace for each in asked.workloads}
        stated |= {pod.namespace for pod in asked.pods.values()}
        source = replace(source, namespace=min(stated), all_namespaces=len(stated) > 1)
    nodes = (node,) if node else ()
    return source.read(Question(targets=targets, nodes=nodes, whole_cluster=not node, scheduling=True))
