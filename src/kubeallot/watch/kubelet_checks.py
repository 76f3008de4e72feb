"""Checks a kubelet's answer to a new pod or a resize. Only that kubelet's node is simulated."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubeallot.api.codec import to_json, to_plain
from kubeallot.api.errors import InputError
from kubeallot.api.node import Node
from kubeallot.api.pod import Pod
from kubeallot.kubelet.feasibility import is_about_amounts
from kubeallot.kubelet.recovery import awaits_admission, is_ahead_of_kubelet
from kubeallot.questions.assumptions import node_assumptions, resize_assumptions
from kubeallot.questions.resize.answer import held_by
from kubeallot.simulation.known_state import known_config
from kubeallot.simulation.resizes import Patch, Verdict
from kubeallot.simulation.snapshot import NodeFiles, Snapshot
from kubeallot.simulation.state import ClusterState
from kubeallot.watch.changes import ObjectChange
from kubeallot.watch.outcomes import CheckKind, ComponentAnswer, Conclusion, Difference, Doubt, one_of
from kubeallot.watch.reports import rejection_answer, reported_admission, reported_resize, resize_answer
from kubeallot.watch.view import ClusterView, add_fleet_files

# With more changes to a node than this while its kubelet decides, the check counts as a race.
_MOST_CHANGES = 250


class KubeletCheck(ABC):
    """It keeps the node and its pods as they stood when the kubelet was asked, and the changes since."""

    kind: CheckKind

    def __init__(self, view: ClusterView, pod: Pod, now: float, recent: Sequence[ObjectChange]) -> None:
        """`recent` are changes to the Node that its kubelet may not have seen yet."""
        objects, name = view.state.objects, pod.spec.node_name
        self.pod = pod
        self.opened_at = now
        self.reported: ComponentAnswer | None = None
        self._view = view
        self._node: Node | None = objects.nodes.get(name)
        # The state replaces this list when a pod changes, and never alters it.
        self._pods = objects.pods_on(name)
        self._files: NodeFiles | None = objects.node_files.get(name)
        self._changes = list(recent)

    @abstractmethod
    def report_in(self, pod: Pod) -> ComponentAnswer | None:
        """Return the kubelet's answer, if this version of the pod has it."""

    @abstractmethod
    def _predict(self, snapshot: Snapshot) -> ComponentAnswer | Doubt: ...

    @abstractmethod
    def _difference(
        self, predicted: ComponentAnswer, reported: ComponentAnswer, snapshot: Snapshot
    ) -> Difference: ...

    def note(self, change: ObjectChange) -> None:
        """Take a change on the node. Pods come in order, so one that follows the report came too late."""
        item = change.item
        is_too_late = isinstance(item, Pod) and (self.reported or item.uid == self.pod.uid)
        if not is_too_late and len(self._changes) <= _MOST_CHANGES:
            self._changes.append(change)

    def conclude(self) -> Conclusion:
        if self.reported is None:
            return Doubt.NO_OUTCOME
        if self.pod.spec.node_name in self._view.unreadable.values():
            return Doubt.UNREADABLE
        if self._node is None or len(self._changes) > _MOST_CHANGES:
            return Doubt.RACE
        snapshots = list(self._possible_views(self._node))
        try:
            predicted = one_of(map(self._predict, snapshots))
        except InputError:
            return Doubt.UNREADABLE
        if isinstance(predicted, Doubt):
            return predicted
        return (
            None if predicted == self.reported else self._difference(predicted, self.reported, snapshots[0])
        )

    def _possible_views(self, node: Node) -> Iterator[Snapshot]:
        """Yield the node as empty and as full as its kubelet can have seen it.

        A pod that was arriving or leaving is absent from the first view and runs in the second. A pod that
        was resized meanwhile has its first size in those two, and each later size in one more.
        """
        uid = self.pod.uid
        before = {each.uid: each for each in self._pods if each.uid != uid and not each.has_ended}
        doubtful = {key for key, each in before.items() if _is_arriving_or_leaving(each)}
        fullest, resized, nodes = dict(before), [], [node]
        for change in self._changes:
            if isinstance(item := change.item, Node):
                nodes += (each for each in (change.old, change.new) if isinstance(each, Node))
            elif isinstance(item, Pod) and item.spec.node_name:
                if item.uid not in fullest:
                    assert isinstance(change.old, Pod | None)
                    fullest[item.uid] = item if not item.has_ended else change.old or item
                elif change.new is None or item.has_ended or item.metadata.deletion_timestamp:
                    doubtful.add(item.uid)
                elif item.metadata.generation > 1:
                    resized.append(item)
        settled = [each for key, each in before.items() if key not in doubtful]
        yield self._snapshot(node, settled)
        if len(fullest) > len(settled):
            yield self._snapshot(node, list(map(_as_running, fullest.values())))
        for each in resized:
            fullest[each.uid] = each
            yield self._snapshot(node, list(map(_as_running, fullest.values())))
        for other in nodes:
            if other is not node:
                yield self._snapshot(other, settled)

    def _snapshot(self, node: Node, pods: Sequence[Pod]) -> Snapshot:
        snapshot = Snapshot(
            {node.name: node},
            {each.full_name: each for each in (*pods, *self._own_pods())},
            # The API server has already accepted the request, so no policy of the namespace objects.
            documents={"LimitRange": []},
            node_files={node.name: self._files} if self._files else {},
            server_version=self._view.server_version,
        )
        add_fleet_files(snapshot)
        return snapshot

    def _own_pods(self) -> Sequence[Pod]:
        """Return the checked pod as it was before the request, if it was on the node by then."""
        return ()


def _is_arriving_or_leaving(pod: Pod) -> bool:
    return bool(pod.metadata.deletion_timestamp) or awaits_admission(pod)


def _as_running(pod: Pod) -> Pod:
    if not _is_arriving_or_leaving(pod):
        return pod
    return Pod(replace(pod.metadata, deletion_timestamp=None), pod.spec, replace(pod.status, phase="Running"))


class AdmissionCheck(KubeletCheck):
    kind = CheckKind.ADMISSION

    def report_in(self, pod: Pod) -> ComponentAnswer | None:
        return reported_admission(pod)

    def _predict(self, snapshot: Snapshot) -> ComponentAnswer | Doubt:
        cluster, name = self._view.settings.cluster(snapshot), self.pod.spec.node_name
        kubelet = cluster.objects.restore(name)
        refusal = kubelet.admit(self.pod).refusal
        if kubelet.gaps or node_assumptions(cluster, name):
            return Doubt.ASSUMPTION
        return (
            rejection_answer(refusal.reason, refusal.message)
            if refusal
            else ComponentAnswer(Verdict.ADMITTED.value)
        )

    def _difference(
        self, predicted: ComponentAnswer, reported: ComponentAnswer, snapshot: Snapshot
    ) -> Difference:
        pod = self.pod
        snapshot.pods[pod.full_name] = pod
        arguments = "fit", f"pod/{pod.name}", "-n", pod.namespace, "--node", pod.spec.node_name
        return Difference(predicted, reported, snapshot, arguments)


class ResizeCheck(KubeletCheck):
    kind = CheckKind.RESIZE

    def __init__(
        self, view: ClusterView, old: Pod, pod: Pod, now: float, recent: Sequence[ObjectChange]
    ) -> None:
        super().__init__(view, pod, now, recent)
        self._old = old
        # The kubelet may get this request together with an earlier one that it has not answered yet.
        self.follows_unanswered = is_ahead_of_kubelet(old) or awaits_admission(old)

    def report_in(self, pod: Pod) -> ComponentAnswer | None:
        return reported_resize(self._old, pod)

    def conclude(self) -> Conclusion:
        return Doubt.RACE if self.follows_unanswered and self.reported else super().conclude()

    def _own_pods(self) -> Sequence[Pod]:
        return (self._old,)

    def _predict(self, snapshot: Snapshot) -> ComponentAnswer | Doubt:
        cluster, old, name = self._view.settings.cluster(snapshot), self._old, self.pod.spec.node_name
        state = ClusterState(cluster)
        allocated = held_by(state, old)
        state.resizes.send(old, Patch(self._patch()))
        outcome = state.resizes.outcome(old)
        files = cluster.files(name)
        # Without a configuration, the engine reads the node's policies from its earlier Infeasible resizes.
        is_learnt = known_config(files, cluster.objects.pods_on(name)) != known_config(files)
        rests_on_policy = outcome.verdict is Verdict.INFEASIBLE and not is_about_amounts(outcome.message)
        if (
            (is_learnt and rests_on_policy)
            or resize_assumptions(state, allocated, outcome)
            or node_assumptions(cluster, name)
        ):
            return Doubt.ASSUMPTION
        return resize_answer(outcome.verdict, outcome.message)

    def _patch(self) -> list[object]:
        """Return the JSON patch that makes the request."""
        old, new = self._old.spec, self.pod.spec
        places = [("/spec/resources", old.resources, new.resources)]
        for field, before, after in (
            ("initContainers", old.init_containers, new.init_containers),
            ("containers", old.containers, new.containers),
        ):
            for index, (was, now) in enumerate(zip(before, after, strict=False)):
                places.append((f"/spec/{field}/{index}/resources", was.resources, now.resources))
                places.append((f"/spec/{field}/{index}/resizePolicy", was.resize_policy, now.resize_policy))  # type: ignore[arg-type]
        return [
            {"op": "add", "path": path, "value": to_plain(now)} for path, was, now in places if was != now
        ]

    def _difference(
        self, predicted: ComponentAnswer, reported: ComponentAnswer, snapshot: Snapshot
    ) -> Difference:
        pod = self.pod
        arguments = (
            "resize",
            f"pod/{pod.name}",
            "-n",
            pod.namespace,
            "--patch",
            to_json(self._patch()).decode(),
        )
        return Difference(predicted, reported, snapshot, arguments)
