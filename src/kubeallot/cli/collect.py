"""`kubeallot collect`: saves a live cluster, or this node's own files."""

import click
from msgspec.structs import replace

from kubeallot.cli.options import kubectl_options
from kubeallot.cli.output import progress_bar, warn, write_text
from kubeallot.client.live import read_cluster
from kubeallot.client.question import EVERYTHING
from kubeallot.inputs.nodes.config_files import CONFIGZ
from kubeallot.inputs.nodes.node_folder import SUMMARY
from kubeallot.inputs.objects.builder import name_some
from kubeallot.inputs.snapshots.saving import check_unused, save, snapshot_files
from kubeallot.inputs.snapshots.this_node import gather_node
from kubeallot.report.text import printable

_FOLDER = click.Path(exists=True, file_okay=False)


@click.command()
@click.argument("folder", type=click.Path())
@click.option(
    "-n", "--namespace", metavar="NAME", help="A namespace to read, if your role does not cover all of them."
)
@kubectl_options
@click.option(
    "--this-node", is_flag=True, help="Save this machine's hardware, configuration and checkpoints."
)
@click.option(
    "--host-root", type=_FOLDER, help="Where the node's / is mounted, such as /host in a debug pod."
)
@click.option(
    "--kubelet-dir", type=_FOLDER, help="The kubelet's folder. The default is the running kubelet's."
)
@click.option(
    "--kubelet-config",
    type=click.Path(),
    metavar="FILE",
    help="The kubelet's configuration file. The default is the running kubelet's.",
)
def command(
    folder: str,
    namespace: str | None,
    context: str | None,
    kubeconfig: str | None,
    this_node: bool,
    host_root: str | None,
    kubelet_dir: str | None,
    kubelet_config: str | None,
) -> int:
    """Save the current cluster in a new FOLDER, which other commands can read with -f.

    With --this-node, save this machine's own files instead, for --node-files. Only the fields that answers
    need are saved. Environment variables, commands, most annotations and other fields that can hold secrets
    are left out. Nothing is ever overwritten.

    \b
    Examples:
      kubeallot collect snapshot
      sudo kubeallot collect snapshot/nodes/n1 --this-node
    """
    if this_node:
        if namespace or context or kubeconfig:
            raise click.UsageError(
                "--this-node reads no cluster, so -n, --context and --kubeconfig do not apply."
            )
        saved = _collect_node(folder, host_root or "/", kubelet_dir, kubelet_config)
    else:
        if host_root or kubelet_dir or kubelet_config:
            raise click.UsageError("--host-root, --kubelet-dir and --kubelet-config need --this-node.")
        saved = _collect_cluster(folder, namespace, context, kubeconfig)
    write_text(printable(f"Saved {saved} in {folder}"))
    return 0


def _collect_cluster(folder: str, namespace: str | None, context: str | None, kubeconfig: str | None) -> str:
    check_unused(folder)
    everything = replace(EVERYTHING, namespace=namespace)
    with progress_bar("Asking kubelets") as progress:
        snapshot = read_cluster(everything, context=context, kubeconfig=kubeconfig, progress=progress)
    save(snapshot_files(snapshot), folder)
    warn(*snapshot.warnings, *snapshot.assumptions)
    if lacking := [name for name, files in snapshot.node_files.items() if files.assumptions]:
        first = snapshot.node_files[lacking[0]].assumptions[0]
        warn(f"Answers about {name_some(lacking)} will list assumptions, such as: {first}")
    counts = {"node": len(snapshot.nodes), "pod": len(snapshot.pods), "workload": len(snapshot.workloads)}
    return ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())


def _collect_node(folder: str, host_root: str, kubelet_dir: str | None, kubelet_config: str | None) -> str:
    gathered = gather_node(host_root, kubelet_dir, kubelet_config)
    # A node's files may join what `collect` saved of that node from the cluster.
    save(gathered.files, folder, beside=(CONFIGZ, SUMMARY))
    warn(*gathered.warnings)
    return ", ".join(gathered.files)
