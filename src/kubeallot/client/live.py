"""Reads a Snapshot from a live cluster, fetching only what a question needs."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from kubeallot.api import kinds
from kubeallot.api.errors import InputError, not_found
from kubeallot.api.kinds import KINDS, Kind
from kubeallot.api.pod import Pod
from kubeallot.api.selector_syntax import format_label_selector, parse_label_selector
from kubeallot.api.selectors import LabelSelector
from kubeallot.client.kubectl import Kubectl, ServerError, decode_reply
from kubeallot.client.kubelets import ask_kubelets
from kubeallot.client.listing import Lister, ListRequest
from kubeallot.client.question import EVERYTHING, Question
from kubeallot.inputs.formats.text import Progress
from kubeallot.inputs.nodes.node_files import add_node_files
from kubeallot.inputs.nodes.usage import add_metrics
from kubeallot.inputs.objects.builder import SnapshotBuilder
from kubeallot.inputs.objects.coverage import compare_with_checkpoints
from kubeallot.inputs.objects.events import DISRUPTION_REASONS, explains_trouble
from kubeallot.inputs.objects.odd_objects import settle_odd_objects
from kubeallot.inputs.snapshots.files import collector_paused
from kubeallot.inputs.snapshots.redaction import without_empty_affinity
from kubeallot.simulation.snapshot import Snapshot

# Up to this many objects are fetched one by one. Beyond it, one list of all is quicker.
_FEW = 8
_NAME = "metadata.name"
# A larger cluster is not read whole only to look for a remedy.
MOST_NODES_FOR_REMEDIES = 500
# These replace an evicted pod. The scheduler also spreads the pods of the first three by default.
_POD_OWNERS = [KINDS[name] for name in ("ReplicaSet", "StatefulSet", "ReplicationController", "Job")]
_WITH_MIN_READY_SECONDS = [KINDS[name] for name in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")]
# Few questions depend on these, so that they were denied is not worth saying in every answer.
_SELDOM_NEEDED = (kinds.SERVICE, kinds.DISRUPTION_BUDGET, kinds.HORIZONTAL_AUTOSCALER, kinds.EVENT)
# The kind through which a workload owns its pods.
_OWNED_THROUGH = {"Deployment": KINDS["ReplicaSet"], "CronJob": KINDS["Job"]}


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
    with Kubectl(context, kubeconfig) as kubectl:
        reading = _Reading(kubectl, question)
        with collector_paused():
            snapshot = reading.objects()
        ask_kubelets(kubectl, snapshot, reading.asked_nodes, usage=question.usage, progress=progress)
        if question.usage:
            reading.fill_in_usage(snapshot)
    reading.report_gaps(snapshot)
    add_node_files(snapshot, node_files, has_all_nodes=reading.has_all_nodes)
    compare_with_checkpoints(snapshot)
    return snapshot


def _tidy(snapshot: Snapshot) -> None:
    """Leave out what a saved snapshot would leave out too, so that both give the same answers."""
    if events := snapshot.documents.get(kinds.EVENT.name):
        events[:] = [each for each in events if explains_trouble(each.plain)]
    snapshot.pods.update({key: without_empty_affinity(pod) for key, pod in snapshot.pods.items()})
    snapshot.workloads = [
        replace(each, template=without_empty_affinity(each.template)) for each in snapshot.workloads
    ]


class _Reading:
    def __init__(self, kubectl: Kubectl, question: Question) -> None:
        self._kubectl = kubectl
        self._is_everything = replace(question, namespace=None) == EVERYTHING
        if question.controllers:
            question = replace(question, whole_cluster=True, scheduling=True)
        self._question = question
        self._selector = parse_label_selector(question.selector)
        self._namespace = question.namespace or kubectl.namespace
        self._scope = None if question.all_namespaces else self._namespace
        self._builder = SnapshotBuilder()
        self.lister = Lister(kubectl, {self._namespace, kubectl.namespace})
        # The nodes that the question is about. Others may be read as well, for the scheduler.
        self.asked_nodes: list[str] = []
        self.has_all_nodes = False

    def objects(self) -> Snapshot:
        question, snapshot = self._question, self._builder.snapshot
        snapshot.default_namespace = self._kubectl.namespace
        self._read_version()
        for_scheduler = question.scheduling or (question.remedies and self._is_worth_reading_whole())
        self.has_all_nodes = question.whole_cluster or for_scheduler
        snapshot.lacks_nodes = not self.has_all_nodes
        if self.has_all_nodes:
            self._read(ListRequest(kinds.POD))
        if question.whole_cluster:
            autoscalers = [ListRequest(kinds.AUTOSCALER)] * (question.autoscalers or question.controllers)
            self._read(ListRequest(kinds.NODE), *map(ListRequest, kinds.WORKLOADS), *autoscalers)
            self.asked_nodes = list(snapshot.nodes)
        else:
            self._read(*[ListRequest(kinds.AUTOSCALER, self._scope)] * question.autoscalers)
            self._require(kinds.AUTOSCALER)
            names = {*question.nodes, *(pod.spec.node_name for pod in self._asked_pods())} - {""}
            self._read_nodes(names)
            self.asked_nodes = [name for name in snapshot.nodes if name in names]
        self._require(kinds.NODE)
        self._check_named_nodes()
        self._read(*self._other_requests(for_scheduler))
        _tidy(self._builder.finish())
        settle_odd_objects(snapshot, has_all_nodes=self.has_all_nodes)
        self.asked_nodes = [name for name in self.asked_nodes if name in snapshot.nodes]
        return snapshot

    def fill_in_usage(self, snapshot: Snapshot) -> None:
        if all(snapshot.node_files[name].memory_usage for name in self.asked_nodes):
            return
        metrics = SnapshotBuilder()
        scope = None if self._question.whole_cluster or self._question.nodes else self._scope
        self.lister.read(metrics, [ListRequest(kinds.POD_METRICS, scope)])
        add_metrics(snapshot, metrics.finish().documents.get(kinds.POD_METRICS.name, ()))

    def report_gaps(self, snapshot: Snapshot) -> None:
        """Turn what could not be listed into assumptions, which every answer from this snapshot lists.

        Storage is left to the scheduler, which knows whether a pod has volumes and sees that the kind is
        not listed. A snapshot of everything serves any later question, so it only warns of seldom needed
        kinds. A kind that was listed in some namespaces looks complete, so it is always an assumption.
        """
        gaps = self.lister.gaps
        quiet = (*kinds.STORAGE, *(_SELDOM_NEEDED if self._is_everything else ()))
        left_out = [kind for kind, gap in gaps.items() if kind in quiet and not gap.read_in]
        snapshot.assumptions += self.lister.describe_gaps(kind for kind in gaps if kind not in left_out)
        if self._is_everything:
            snapshot.warnings += self.lister.describe_gaps(left_out)

    def _is_worth_reading_whole(self) -> bool:
        if self._question.whole_cluster:
            return True
        count = self.lister.count_nodes()
        if count is not None and count <= MOST_NODES_FOR_REMEDIES:
            return True
        size = f"The cluster has {count:,} nodes" if count else "The cluster's size is not known"
        self._builder.assume(
            f"{size}, and only the nodes asked about were read, so a pod is taken to have no other node to "
            "go to. A snapshot from `kubeallot collect` covers them all."
        )
        return False

    def _other_requests(self, for_scheduler: bool) -> list[ListRequest]:
        """Return the requests for all but the nodes, the pods and the workloads that are asked about."""
        question = self._question
        # These kinds matter only in the namespaces of the pods asked about.
        nearby: list[Kind] = []
        everywhere: list[Kind] = []
        changes_pods = question.targets or question.selector or question.devices or question.autoscalers
        if for_scheduler:
            # A remedy may shrink or replace a pod of any namespace.
            everywhere += kinds.POLICIES
        elif changes_pods or self.has_all_nodes:
            nearby += kinds.POLICIES
        if question.devices or for_scheduler:
            everywhere += kinds.PLACEMENT
        if for_scheduler:
            nearby.append(kinds.SERVICE)
            everywhere += *_POD_OWNERS, *kinds.STORAGE, kinds.DISRUPTION_BUDGET
        if question.controllers:
            everywhere.append(kinds.HORIZONTAL_AUTOSCALER)
        if question.disruptions:
            wanted = kinds.DISRUPTION_BUDGET, kinds.HORIZONTAL_AUTOSCALER, *_WITH_MIN_READY_SECONDS
            nearby += [kind for kind in wanted if kind not in (*nearby, *everywhere)]
        scope = None if question.whole_cluster else self._scope
        requests = [*(ListRequest(kind, scope) for kind in nearby), *map(ListRequest, everywhere)]
        if question.events:
            fields = ("type", "Warning"), *(("reason", reason) for reason in DISRUPTION_REASONS)
            requests += (ListRequest(kinds.EVENT, None if question.nodes else scope, field=f) for f in fields)
        return requests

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
        if targets:
            owners = self._read_targets(targets)
            self._read_pods_of(owners)
        elif self._question.selector:
            owners = [_Owner("", self._scope, LabelSelector())]
            self._read(ListRequest(kinds.POD, self._scope, format_label_selector(self._selector)))
        else:
            return []
        self._require(kinds.POD)
        return [
            pod
            for pod in pods
            if self._scope in (None, pod.namespace)
            and self._selector.matches(pod.metadata.labels)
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
        # If a name was not found, list its whole kind, so that the error can suggest similar names.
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
            if kind := _OWNED_THROUGH.get(owner.kind):
                # A ReplicaSet has its pods' labels, but a Job need not.
                requests.append(ListRequest(kind, place, labels if kind.name == "ReplicaSet" else ""))
        self._read(*requests)

    def _read_nodes(self, names: set[str]) -> None:
        if self.has_all_nodes:
            self._read(ListRequest(kinds.NODE))
            return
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
                self._builder.snapshot.check_not_skipped("Node", name)
                raise not_found("node", name, self.lister.names(kinds.NODE))
