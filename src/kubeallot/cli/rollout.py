"""`kubeallot rollout`."""

import click

from kubeallot.cli.options import Source, output_option, source_options
from kubeallot.cli.output import HTML, STRUCTURED, write_structured, write_text
from kubeallot.cli.printed_commands import with_cluster_flags
from kubeallot.client.question import Question
from kubeallot.inputs.formats.text import STANDARD_INPUT, display_name
from kubeallot.inputs.manifests import read_manifest
from kubeallot.questions.rollout.answer import rollout
from kubeallot.questions.rollout.results import RolloutVerdict
from kubeallot.report.rollout import rollout_text


@click.command()
@click.argument("paths", metavar="MANIFEST...", nargs=-1, type=click.Path(allow_dash=True, readable=False))
@source_options(
    "the manifest's objects",
    namespace="The namespace for objects that state none.",
    everywhere="It has no effect, since every namespace counts.",
)
@output_option(HTML)
def command(paths: tuple[str, ...], source: Source, output: str) -> int:
    """This changes nothing. It rehearses kubectl apply, and says whether each workload rolls out.

    A MANIFEST is a file, a folder, or - for standard input. All its workloads are rolled out together, each
    with its own replicas and strategy. Unlike in kubectl, -f gives a snapshot of the cluster and not the
    manifest.

    \b
    Example:
      helm template shop ./chart | kubeallot rollout - -n shop
    """
    if not paths:
        raise click.UsageError(
            "Give a MANIFEST, or - for standard input. The flag -f is for the cluster's snapshot."
        )
    if STANDARD_INPUT in paths and STANDARD_INPUT in source.files:
        raise click.UsageError("Standard input can hold the manifest or the snapshot, but not both.")
    selector = source.label_selector()
    manifest = read_manifest(paths, namespace=source.manifest_namespace())
    cluster = source.read(Question(controllers=True))
    answer = rollout(cluster, manifest.selected(selector) if selector else manifest)
    if output in STRUCTURED:
        write_structured(answer, output)
    elif output == HTML:
        from kubeallot.cli.page import write_page
        from kubeallot.report.html.rollout import rollout_page

        asked = {"Manifests": ", ".join(map(display_name, paths)), "Namespace": source.namespace}
        write_page(rollout_page(with_cluster_flags(answer, source)), source, cluster, asked)
    else:
        write_text(rollout_text(with_cluster_flags(answer, source), wide=output == "wide"))
    return 0 if answer.verdict is RolloutVerdict.COMPLETES else 1
