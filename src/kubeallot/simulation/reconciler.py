"""Carries out what the controller of one applied workload decides, round after round."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Protocol

from msgspec.structs import replace

from kubeallot.api.pod import Pod
from kubeallot.api.readiness import is_available
from kubeallot.api.workload import DAEMON_SET, DEPLOYMENT, JOB, STATEFUL_SET, Workload
from kubeallot.controllers import daemon_set, deployment, job, pod_template, stateful_set
from kubeallot.controllers.ownership import is_active
from kubeallot.controllers.pod_template import REVISION_HASH, target_node
from kubeallot.controllers.replica_set import deletion_order
from kubeallot.simulation.components import Components
from kubeallot.simulation.controller_queue import AppliedWorkload, Purpose
from kubeallot.simulation.objects import ClusterObjects
from kubeallot.simulation.replacement import with_admitted_parts

# A controller with this many pods that wait for a node creates no more until some have got one.
_MOST_WAITING = 500


def daemon_nodes(objects: ClusterObjects, workload: Workload) -> list[str]:
    """Return the nodes that should run a pod of the DaemonSet, in order of name."""
    spec = pod_template.pod_of(workload).spec
    return sorted(
        name for name, node in objects.nodes.flattened().items() if daemon_set.should_run(spec, node)
    )


class PodControl(Protocol):
    """What a controller creates and deletes its pods through."""

    state: Components

    def create(self, manifest: Pod, purpose: Purpose) -> bool: ...

    def delete(self, pod: Pod) -> None: ...


class Reconciler:
    def __init__(self, loop: PodControl, applied: AppliedWorkload) -> None:
        self.key = applied.workload.key
        self._loop = loop
        self._state = loop.state
        self._applied = applied
        self._workload = applied.workload
        # After a refusal or a rejection the controller tries one pod, and not all that are missing.
        self._is_held_up = False
        # A DaemonSet's nodes on which something is going on, and those whose outdated pod waits for its turn.
        self._busy: dict[str, None] = {}
        self._outdated: dict[str, None] = {}

    def sync(self) -> bool:
        """Act until the controller has to wait. Say whether it has scaled or deleted anything."""
        queue, kind = self._state.controllers, self._workload.kind
        self._is_held_up = queue.setbacks.pop(self.key, None) is not None
        changes = queue.changes
        if kind == DEPLOYMENT:
            has_acted = self._sync_deployment()
        elif kind == STATEFUL_SET:
            has_acted = self._sync_stateful_set()
        elif kind == DAEMON_SET:
            has_acted = self._sync_daemon_set()
        else:
            wanted = job.wanted_pods(self._workload) if kind == JOB else self._workload.desired
            has_acted = self._scale(self._workload, wanted, self._active(self._workload))
        return has_acted or queue.changes != changes

    def note_loss(self, pod: Pod) -> None:
        if self._workload.kind == DAEMON_SET:
            self._busy[target_node(pod)] = None

    def _active(self, workload: Workload) -> list[Pod]:
        return list(filter(is_active, self._state.objects.index.owned_by(workload.key)))

    def _manifest(self, owner: Workload, revision: str = "") -> Pod:
        pod, applied = pod_template.pod_of(owner, revision), self._applied
        if not applied.earlier_pods or owner.template.metadata.controller:
            return pod
        made_from = applied.before.template if applied.before else None
        return with_admitted_parts(self._state.objects, pod, applied.earlier_pods[0], made_from)

    def _create(self, manifests: Iterable[Pod]) -> None:
        for manifest in islice(manifests, 1 if self._is_held_up else None):
            if not self._loop.create(manifest, self.key):
                return

    def _delete(self, pods: Iterable[Pod]) -> bool:
        doomed = [pod for pod in pods if not pod.metadata.deletion_timestamp or pod.has_ended]
        for pod in doomed:
            self._loop.delete(pod)
        return bool(doomed)

    def _scale(self, owner: Workload, wanted: int, active: Sequence[Pod]) -> bool:
        if len(active) < wanted:
            allowed = _MOST_WAITING - sum(not pod.spec.node_name for pod in active)
            self._create([self._manifest(owner)] * min(wanted - len(active), allowed))
        if len(active) <= wanted:
            return False
        queue = self._state.controllers
        doomed, is_tied = deletion_order(
            active,
            self._active(self._workload),
            len(active) - wanted,
            oldest_first=queue.choices.last_of_ties,
        )
        queue.met_tie |= is_tied
        return self._delete(doomed)

    def _sync_deployment(self) -> bool:
        objects, has_acted = self._state.objects, False
        workloads = objects.store.workloads
        while True:
            replica_sets = [workloads[key] for key in self._applied.replica_sets]
            for each in replica_sets:
                has_acted |= self._scale(each, each.desired, self._active(each))
            counts = [self._counts(each) for each in replica_sets]
            sizes = deployment.next_sizes(self._workload, counts)
            if sizes == [each.wanted for each in counts]:
                return has_acted
            for each, size in zip(replica_sets, sizes, strict=True):
                workloads[each.key] = replace(each, replicas=size)
            has_acted = True

    def _counts(self, replica_set: Workload) -> deployment.ReplicaCounts:
        pods = [pod for pod in self._state.objects.index.owned_by(replica_set.key) if not pod.has_ended]
        return deployment.ReplicaCounts(replica_set.desired, sum(map(is_available, pods)), len(pods))

    def _sync_stateful_set(self) -> bool:
        objects = self._state.objects
        missing, doomed = stateful_set.next_step(
            self._workload,
            self._applied.revision,
            objects.index.owned_by(self.key),
            objects.control_plane_release,
        )
        self._create(map(self._stateful_pod, missing[:_MOST_WAITING]))
        return self._delete(doomed)

    def _stateful_pod(self, ordinal: int) -> Pod:
        applied, workload = self._applied, self._workload
        if ordinal in stateful_set.updated_ordinals(workload) or applied.before is None:
            pod = self._manifest(workload, applied.revision)
        else:
            revisions = (each.metadata.labels.get(REVISION_HASH, "") for each in applied.earlier_pods)
            pod = self._manifest(
                applied.before, applied.before.status.current_revision or next(revisions, "")
            )
        return pod_template.with_ordinal(pod, workload, ordinal)

    @cached_property
    def _daemon_nodes(self) -> frozenset[str]:
        """Also sort the nodes into the busy and the outdated, and delete the pods that may not stay."""
        objects, choices = self._state.objects, self._state.controllers.choices
        wanted, spec = daemon_nodes(objects, self._workload), pod_template.pod_of(self._workload).spec
        pods: dict[str, list[Pod]] = {name: [] for name in wanted}
        for pod in objects.index.owned_by(self.key):
            node = objects.nodes.get(target_node(pod))
            if node and daemon_set.may_stay(spec, node):
                pods.setdefault(node.name, []).append(pod)
            elif node:
                self._delete([pod])
        for name in sorted(pods, reverse=choices.last_of_ties):
            if len(pods[name]) != 1 or not is_available(pods[name][0]):
                self._busy[name] = None
            elif not stateful_set.has_revision(pods[name][0], self._applied.revision):
                self._outdated[name] = None
        return frozenset(wanted)

    def _sync_daemon_set(self) -> bool:
        """Only the busy nodes and the next outdated ones are looked at, which keeps a round short."""
        wanted, revision = self._daemon_nodes, self._applied.revision
        limits = daemon_set.surge_and_unavailable(self._workload, len(wanted))
        objects = self._state.objects
        unbound = [pod for pod in objects.pods_on("") if self._owns(pod)]
        pods = {
            name: list(filter(self._owns, objects.pods_on(name)))
            for name in (*self._busy, *islice(self._outdated, max(limits)))
        }
        for pod in unbound:
            pods.get(target_node(pod), []).append(pod)
        bare, doomed = daemon_set.next_step(self._workload, revision, pods, wanted, limits)
        for name, own in pods.items():
            is_updated = (
                len(own) == 1 and is_available(own[0]) and stateful_set.has_revision(own[0], revision)
            )
            if is_updated or not (own or name in wanted):
                self._busy.pop(name, None)
        for name in (*bare, *map(target_node, doomed)):
            self._busy[name] = None
            self._outdated.pop(name, None)
        # One node's rejection says nothing of the next node, so all are tried.
        self._is_held_up = False
        manifest = self._manifest(self._workload, revision)
        self._create(pod_template.for_node(manifest, name) for name in bare)
        return self._delete(doomed)

    def _owns(self, pod: Pod) -> bool:
        owner = pod.metadata.controller
        return owner is not None and (owner.kind, pod.namespace, owner.name) == self.key
