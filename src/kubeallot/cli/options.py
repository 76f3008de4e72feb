"""The flags that commands share, and reading the cluster that they point to."""

import functools
from collections.abc import Callable
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from kubeallot.api.errors import InputError
from kubeallot.api.release import Release, parse_feature_gates
from kubeallot.api.selector_syntax import parse_label_selector
from kubeallot.api.selectors import LabelSelector
from kubeallot.cli.output import progress_bar, warn
from kubeallot.client.question import Question
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.snapshot import Snapshot

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def checked(parse: Callable[[str], object]) -> Callable[[click.Context, click.Parameter, str | None], object]:
    """A click callback that parses a flag's value, and names the flag if that fails."""

    def callback(_: click.Context, parameter: click.Parameter, text: str | None) -> object:
        try:
            return None if text is None else parse(text)
        except InputError as error:
            raise error.within(subject=max(parameter.opts, key=len)) from None

    return callback


def output_option(*more_formats: str) -> Decorator:
    formats = click.Choice(["table", "wide", "json", "yaml", *more_formats])
    return click.option("-o", "--output", type=formats, default="table", help="The output format.")


def _version(text: str) -> str:
    Release.of(text)
    return text


def _all_of(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda inner, wrap: wrap(inner), reversed(decorators), command)


release_options = _all_of(
    click.option(
        "--kube-version",
        "version",
        metavar="1.NN",
        callback=checked(_version),
        help="Answer as this Kubernetes release, instead of the one in the input.",
    ),
    click.option(
        "--feature-gates",
        "gates",
        metavar="A=true,B=false",
        callback=checked(parse_feature_gates),
        help="Answer with these feature gates set.",
    ),
)

kubectl_options = _all_of(
    click.option("--context", metavar="NAME", help="The kubeconfig context to use."),
    click.option("--kubeconfig", metavar="FILE", type=click.Path(), help="The kubeconfig file to use."),
)


def _source_options(selects: str, namespace: str, everywhere: str) -> Decorator:
    return _all_of(
        click.option(
            "-f",
            "--filename",
            "files",
            multiple=True,
            type=click.Path(allow_dash=True, readable=False),
            metavar="FILE|FOLDER|-",
            help="Read this snapshot instead of the current cluster. Repeatable.",
        ),
        click.option(
            "--node-files",
            multiple=True,
            metavar="[NODE|LABEL=VALUE:]FOLDER",
            help="Add a node's or a pool's hardware, configuration and checkpoints. Repeatable.",
        ),
        click.option("-n", "--namespace", metavar="NAME", help=namespace),
        click.option("-A", "--all-namespaces", is_flag=True, help=everywhere),
        click.option("-l", "--selector", metavar="LABELS", help=f"Select {selects} by label, as in kubectl."),
        kubectl_options,
        release_options,
        click.option(
            "--scheduler-config",
            metavar="FILE",
            type=click.Path(readable=False),
            help="Use this KubeSchedulerConfiguration instead of the default profile.",
        ),
    )


class Source(msgspec.Struct, frozen=True):
    """Where a command's cluster comes from, and which part of it is meant."""

    files: tuple[str, ...]
    node_files: tuple[str, ...]
    namespace: str | None
    all_namespaces: bool
    selector: str | None
    context: str | None
    kubeconfig: str | None
    version: str | None
    gates: dict[str, bool] | None
    scheduler_config: str | None = None

    def label_selector(self) -> LabelSelector | None:
        try:
            return parse_label_selector(self.selector) if self.selector else None
        except InputError as error:
            raise error.within(subject="--selector") from None

    def scope(self, cluster: Cluster) -> str | None:
        """The namespace meant, as kubectl picks it. None is all of them."""
        if self.all_namespaces:
            return None
        return self.namespace or cluster.snapshot.default_namespace or "default"

    def manifest_namespace(self) -> str:
        """Return the namespace for a manifest's objects that state none, as kubectl picks it."""
        if self.namespace or self.files:
            return self.namespace or "default"
        from kubeallot.client.kubectl import Kubectl

        return Kubectl(self.context, self.kubeconfig).namespace

    def read(self, question: Question) -> Cluster:
        """The question says what to fetch from a live cluster; its namespace is filled in here."""
        scheduler = None
        if self.scheduler_config:
            from kubeallot.inputs.scheduler_config import read_scheduler_config

            scheduler = read_scheduler_config(self.scheduler_config)
        snapshot = self._read_files() if self.files else self._read_live(question)
        warn(*snapshot.warnings)
        return Cluster(snapshot, version=self.version, gates=self.gates, scheduler_config=scheduler)

    def _read_files(self) -> Snapshot:
        from kubeallot.inputs.snapshots.files import read_snapshot

        with progress_bar("Reading") as progress:
            namespace = self.namespace or "default"
            return read_snapshot(self.files, self.node_files, namespace=namespace, progress=progress)

    def _read_live(self, question: Question) -> Snapshot:
        from kubeallot.client.live import read_cluster

        scoped = replace(question, namespace=self.namespace, all_namespaces=self.all_namespaces)
        with progress_bar("Reading") as progress:
            return read_cluster(
                scoped,
                context=self.context,
                kubeconfig=self.kubeconfig,
                node_files=self.node_files,
                progress=progress,
            )


def source_options(
    selects: str,
    *,
    namespace: str = "The namespace to look in. The default is as in kubectl.",
    everywhere: str = "Look in every namespace.",
) -> Decorator:
    """Add the flags that say where the cluster is, and pass them on as one `source` argument.

    The arguments are for the help: what -l selects in this command, and what -n and -A mean there.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_source(**flags: Any) -> Any:
            source = Source(*(flags.pop(name) for name in Source.__struct_fields__))
            return command(source=source, **flags)

        return _source_options(selects, namespace, everywhere)(with_source)

    return decorate
