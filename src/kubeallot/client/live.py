"""Reads a Snapshot from a live cluster, fetching only what a question needs."""

from collections.abc import Sequence

import msgspec

from kubeallot.api import kinds
from kubeallot.api.errors import InputError, not_found
from kubeallot.api.kinds import KINDS, Kind
from kubeallot.api.pod import Pod
from kubeallot.api.selector_syntax import format_label_selector, parse_label_selector
from kubeallot.api.selectors import LabelSelector
from kubeallot.client.kubectl import Kubectl, ServerError, decode_reply
from kubeallot.client.kubelets import ask_kubelets
from kubeallot.client.listing import Lister, ListRequest
from kubeallot.client.question import Question
from kubeallot.inputs.formats.text import Progress
from kubeallot.inputs.nodes.node_files import add_node_files
from kubeallot.inputs.nodes.usage import add_metrics
from kubeallot.inputs.objects.builder import SnapshotBuilder
from kubeallot.inputs.objects.coverage import compare_with_checkpoints
from kubeallot.inputs.snapshots.files import collector_paused
from kubeallot.simulation.snapshot import Snapshot

# Up to this many objects are fetched one by one. Beyond it, one list of all is quicker.
_FEW = 8
_NAME = "metadata.name"
# The kind that stands between a workload and its pods.
_GO_BETWEENS = {"Deployment": KINDS["ReplicaSet"], "CronJob": KINDS["Job"]}


class _ServerVersion(msgspec.Struct, rename="camel"):
    git_version: str


class _Owner(msgspec.Struct, frozen=True):
    """A workload that is asked about, and where its pods are."""

    kind: str
    namespace: str | None
    selector: LabelSelector

    def may_own(self, pod: Pod) -> bool:
        return self.namespace in (None, pod.namespace) and self.selector.matches(pod.metadata.labels)


def read_cluster(
    question: Question,
    *,
    context: str | None = None,
    kubeconfig: str | None = None,
    node_files: Sequence[str] = (),
    progress: Progress | None = None,
) -> Snapshot:
    """What may not be read becomes an assumption, unless it is the nodes or the very thing asked about.

    `progress` is called with the number of kubelets that have been asked, and their total.
    """
    kubectl = Kubectl(context, kubeconfig)
    reading = _Reading(kubectl, question)
    with collector_paused():
        snapshot = reading.objects()
    ask_kubelets(kubectl, snapshot, usage=question.usage, progress=progress)
    if question.usage:
        reading.fill_in_usage(snapshot)
    snapshot.assumptions += reading.lister.assumptions
    add_node_files(snapshot, node_files, has_all_nodes=question.whole_cluster)
    compare_with_checkpoints(snapshot)
    return snapshot


class _Reading:
    def __init__(self, kubectl: Kubectl, question: Question) -> None:
        self._kubectl = kubectl
        self._question = question
        self._selector = parse_label_selector(question.selector)
        self._namespace = question.namespace or kubectl.namespace
        self._scope = None if question.all_namespaces else self._namespace
        self._builder = SnapshotBuilder()
        self.lister = Lister(kubectl, {self._namespace, kubectl.namespace})

    def objects(self) -> Snapshot:
        question, snapshot = self._question, self._builder.snapshot
        snapshot.default_namespace = self._kubectl.namespace
        self._read_version()
        # The scope of whatever matters only for the pods asked about.
        scope = None if question.whole_cluster else self._scope
        autoscalers = [ListRequest(kinds.AUTOSCALER, scope)] * question.autoscalers
        if question.whole_cluster:
            self._read(ListRequest(kinds.POD))
            self._read(ListRequest(kinds.NODE), *map(ListRequest, kinds.WORKLOADS), *autoscalers)
        else:
            self._read(*autoscalers)
            self._require(kinds.AUTOSCALER)
            self._read_nodes({*question.nodes, *(pod.spec.node_name for pod in self._asked_pods())} - {""})
        self._require(kinds.NODE)
        self._check_named_nodes()
        changes_pods = question.targets or question.selector or question.devices or question.autoscalers
        policies = kinds.POLICIES if changes_pods or question.whole_cluster else ()
        placement = kinds.PLACEMENT if question.devices else ()
        self._read(*(ListRequest(kind, scope) for kind in policies), *map(ListRequest, placement))
        if placement and kinds.RUNTIME_CLASS not in self.lister.gaps:
            # That there is none settles a question too: a pod that names one is refused.
            snapshot.documents[kinds.RUNTIME_CLASS.name] = []
        return self._builder.finish()

    def fill_in_usage(self, snapshot: Snapshot) -> None:
        if all(snapshot.node_files[name].memory_usage for name in snapshot.nodes):
            return
        metrics = SnapshotBuilder()
        scope = None if self._question.whole_cluster or self._question.nodes else self._scope
        self.lister.read(metrics, [ListRequest(kinds.POD_METRICS, scope)])
        add_metrics(snapshot, metrics.finish().documents.get(kinds.POD_METRICS.name, ()))

    def _read(self, *requests: ListRequest) -> None:
        self.lister.read(self._builder, requests)

    def _require(self, kind: Kind) -> None:
        gap = self.lister.gaps.get(kind)
        if gap and not gap.read_in:
            hint = "docs/live-clusters.md has the role that is needed" * (gap.error.reason == "Forbidden")
            raise InputError(gap.error.problem, hint=hint)

    def _read_version(self) -> None:
        try:
            version = decode_reply(self._kubectl.get("/version"), _ServerVersion)
            self._builder.snapshot.server_version = version.git_version
        except ServerError as error:
            if error.reason != "Forbidden":
                raise InputError(f"the cluster does not answer as an API server: {error}") from None
            self._builder.assume("The API server's version may not be read, and is taken to be the nodes'.")

    def _asked_pods(self) -> list[Pod]:
        targets = {*self._question.targets, *self._autoscaler_targets()}
        pods = self._builder.snapshot.pods.values()
        if not targets:
            if self._question.selector:
                self._read(ListRequest(kinds.POD, self._scope, format_label_selector(self._selector)))
                self._require(kinds.POD)
            return list(pods)
        owners = self._read_targets(targets)
        self._read_pods_of(owners)
        self._require(kinds.POD)
        return [
            pod
            for pod in pods
            if self._selector.matches(pod.metadata.labels)
            and (("Pod", pod.name) in targets or any(owner.may_own(pod) for owner in owners))
        ]

    def _autoscaler_targets(self) -> set[tuple[str, str]]:
        autoscalers = self._builder.documents(kinds.AUTOSCALER.name)
        references = ((each.plain.get("spec") or {}).get("targetRef") or {} for each in autoscalers)
        return {(each["kind"], each["name"]) for each in references if each.get("kind") and each.get("name")}

    def _read_targets(self, targets: set[tuple[str, str]]) -> list[_Owner]:
        known = sorted(target for target in targets if target[0] in KINDS)
        if len(known) <= _FEW:
            self._read(*(ListRequest(KINDS[kind], self._scope, field=(_NAME, name)) for kind, name in known))
        found = {("Pod", pod.name) for pod in self._builder.snapshot.pods.values()}
        found |= {(each.kind, each.metadata.name) for each in self._builder.workloads}
        # For a name that is not there, this brings the near ones to suggest.
        self._read(
            *(ListRequest(KINDS[kind], self._scope) for kind, name in known if (kind, name) not in found)
        )
        for kind, _ in self._question.targets:
            self._require(KINDS.get(kind, kinds.POD))
        owners = [
            _Owner(
                each.kind,
                each.metadata.namespace,
                each.selector or LabelSelector(each.template.metadata.labels),
            )
            for each in self._builder.workloads
            if (each.kind, each.metadata.name) in targets
        ]
        # A custom controller, such as Argo's Rollout, may own any pod, often through ReplicaSets.
        return owners + [_Owner("Deployment", self._scope, LabelSelector())] * (len(known) < len(targets))

    def _read_pods_of(self, owners: list[_Owner]) -> None:
        requests = []
        for owner in owners:
            few = len(owners) <= _FEW
            place, labels = (
                (owner.namespace, format_label_selector(owner.selector)) if few else (self._scope, "")
            )
            requests.append(ListRequest(kinds.POD, place, labels))
            if kind := _GO_BETWEENS.get(owner.kind):
                # A ReplicaSet has its pods' labels, but a Job need not.
                requests.append(ListRequest(kind, place, labels if kind.name == "ReplicaSet" else ""))
        self._read(*requests)

    def _read_nodes(self, names: set[str]) -> None:
        if len(names) <= _FEW:
            self._read(
                *(ListRequest(kinds.NODE, field=(_NAME, name)) for name in sorted(names)),
                *(ListRequest(kinds.POD, field=("spec.nodeName", name)) for name in sorted(names)),
            )
            return
        self._read(ListRequest(kinds.POD))
        self._read(ListRequest(kinds.NODE))
        for name in self._builder.snapshot.nodes.keys() - names:
            del self._builder.snapshot.nodes[name]

    def _check_named_nodes(self) -> None:
        for name in self._question.nodes:
            if name not in self._builder.snapshot.nodes:
                raise not_found("node", name, self.lister.names(kinds.NODE))
