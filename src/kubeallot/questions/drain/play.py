"""Does to a cluster state what `kubectl drain --ignore-daemonsets` does, and follows each evicted pod.

kubectl cordons all the nodes first, and then takes them one at a time. If it objects to any pod of a node, it
evicts none of that node's. Otherwise it evicts them all at once, and keeps retrying those that a budget
holds.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.apiserver.eviction import TOO_MANY_REQUESTS, is_judged_alike
from kubeallot.controllers.job import JOB_FAILS
from kubeallot.questions.drain.results import DrainVerdict
from kubeallot.questions.rehearsal.runs import is_unreachable
from kubeallot.scheduler.results import Decision
from kubeallot.simulation.control_loop import run_controllers
from kubeallot.simulation.controller_queue import Setback
from kubeallot.simulation.node_changes import NodeUpgrade, is_daemon_pod, restart_node
from kubeallot.simulation.placement_results import Placement
from kubeallot.simulation.state import ClusterState

LOCAL_STORAGE = Refusal(
    "LocalStorage", "cannot delete Pods with local storage (use --delete-emptydir-data to override)"
)
NO_CONTROLLER = Refusal(
    "NoController", "cannot delete Pods that declare no controller (use --force to override)"
)
UNREACHABLE = Refusal("NodeUnreachable", "")
SEVERITY = {DrainVerdict.STRANDED: 1, DrainVerdict.BLOCKED: 2}


class DrainOptions(msgspec.Struct, frozen=True):
    """kubectl's flags of the same names."""

    force: bool = False
    delete_emptydir_data: bool = False


class Fate(msgspec.Struct, frozen=True):
    """What became of one pod."""

    pod: Pod
    verdict: DrainVerdict
    # Why kubectl or the eviction API did not let it go.
    refusal: Refusal | None = None
    # Its last replacement, or else why there is none. Both are None for a pod without a controller.
    placement: Placement | None = None
    setback: Setback | None = None
    victims: tuple[Pod, ...] = ()
    preempted_by: Pod | None = None


@dataclass
class NodeDrain:
    node: str
    evicted: list[Pod] = field(default_factory=list)
    # The pods that stay on the node.
    staying: list[Fate] = field(default_factory=list)
    # Those, and the evicted pods with their victims, as of the last call of `follow`.
    fates: list[Fate] = field(default_factory=list)
    # The state that `fates` describe.
    state: ClusterState | None = None

    def follow(self, state: ClusterState) -> None:
        self.state, self.fates = state, [*self.staying, *_followed(state, self.evicted)]

    @property
    def verdict(self) -> DrainVerdict:
        failed = (each.verdict for each in self.fates if each.verdict in SEVERITY)
        return max(failed, key=SEVERITY.__getitem__, default=DrainVerdict.DRAINED)


@dataclass
class PlayedDrain:
    state: ClusterState
    nodes: list[NodeDrain]

    @property
    def verdict(self) -> DrainVerdict:
        verdicts = (each.verdict for each in self.nodes)
        return max(verdicts, key=lambda each: SEVERITY.get(each, 0), default=DrainVerdict.DRAINED)

    @property
    def severity(self) -> int:
        return SEVERITY.get(self.verdict, 0)

    @property
    def failures(self) -> list[Fate]:
        return [fate for node in self.nodes for fate in node.fates if fate.verdict in SEVERITY]


def drain_together(state: ClusterState, nodes: Sequence[str], options: DrainOptions) -> PlayedDrain:
    """The real kubectl waits for ever at a node that a budget blocks. This goes on to the others."""
    for node in nodes:
        state.cordon(node)
    drained = [drain_node(state, node, options) for node in nodes]
    for each in drained:
        each.follow(state)
    return PlayedDrain(state, drained)


def drain_each(
    state: ClusterState, nodes: Sequence[str], options: DrainOptions, upgrades: Mapping[str, NodeUpgrade]
) -> PlayedDrain:
    """Drain and return one node after another, up to the first that fails."""
    played = PlayedDrain(state, [])
    for node in nodes:
        was_cordoned = state.objects.node(node).spec.unschedulable
        (drained,) = drain_together(state, [node], options).nodes
        played.nodes.append(drained)
        if drained.verdict is not DrainVerdict.DRAINED:
            break
        # The node's pods are described as they were while it was away.
        drained.state = state.fork()
        daemons = restart_node(state, node, upgrades[node]) if node in upgrades else []
        run_controllers(state)
        state.cordon(node, unschedulable=was_cordoned)
        run_controllers(state)
        if failed := [each for each in _followed(state, daemons) if each.verdict in SEVERITY]:
            names = {each.pod.full_name for each in failed}
            drained.fates = [*(each for each in drained.fates if each.pod.full_name not in names), *failed]
            drained.state = state
            break
    return played


def drain_node(state: ClusterState, node: str, options: DrainOptions) -> NodeDrain:
    """The node has to be cordoned already."""
    drained = NodeDrain(node)
    evict_all(state, pods_to_evict(state, drained, options), {node: drained})
    return drained


def pods_to_evict(state: ClusterState, drained: NodeDrain, options: DrainOptions) -> list[Pod]:
    """Return the pods that kubectl asks to evict, and add the others to those that stay."""
    node, choices = drained.node, state.controllers.choices
    pods = sorted(
        state.objects.pods_on(node), key=lambda pod: (pod.namespace, pod.name), reverse=choices.last_of_ties
    )
    drained.staying += (Fate(pod, DrainVerdict.IGNORED) for pod in pods if is_ignored(pod))
    waiting = [pod for pod in pods if not is_ignored(pod)]
    objections = [objection(pod, options) for pod in waiting]
    if any(objections):
        for pod, refusal in zip(waiting, objections, strict=True):
            drained.staying.append(
                Fate(pod, DrainVerdict.BLOCKED if refusal else DrainVerdict.NOT_TRIED, refusal)
            )
        return []
    if is_unreachable(state, node):
        drained.staying += (
            Fate(pod, DrainVerdict.BLOCKED, UNREACHABLE) for pod in waiting if not pod.has_ended
        )
        waiting = [pod for pod in waiting if pod.has_ended]
    return waiting


def evict_all(state: ClusterState, waiting: Sequence[Pod], drains: Mapping[str, NodeDrain]) -> None:
    """Evict the pods at once, and retry while that gets any further. `drains` is by node."""
    while waiting:
        held: list[Fate] = []
        # The pod that was just refused. Nothing has changed since, so one like it need not be asked about.
        refused: Pod | None = None
        refusal: Refusal | None = None
        for pod in waiting:
            drained = drains[pod.spec.node_name]
            # A pod may have been preempted while it waited, and a StatefulSet's may be back under its name.
            stored = state.get(pod)
            if stored is None or stored.uid != pod.uid:
                refusal = None
            elif not (refused and is_judged_alike(stored, refused)):
                refusal = state.evict(stored)
            refused = stored if refusal else None
            if refusal is None:
                drained.evicted.append(pod)
            elif refusal.reason == TOO_MANY_REQUESTS:
                held.append(Fate(pod, DrainVerdict.BLOCKED, refusal))
            else:
                drained.staying.append(Fate(pod, DrainVerdict.BLOCKED, refusal))
        changes = state.controllers.changes
        run_controllers(state)
        if len(held) == len(waiting) and changes == state.controllers.changes:
            for each in held:
                drains[each.pod.spec.node_name].staying.append(each)
            return
        # Which of a budget's pods goes first is a race.
        state.controllers.met_tie |= bool(held)
        waiting = [each.pod for each in held]


def is_ignored(pod: Pod) -> bool:
    return pod.is_mirror or is_daemon_pod(pod)


def objection(pod: Pod, options: DrainOptions) -> Refusal | None:
    """Return kubectl's reason not to evict a pod, if it has one."""
    if pod.has_ended or is_ignored(pod):
        return None
    if has_local_storage(pod) and not options.delete_emptydir_data:
        return LOCAL_STORAGE
    return None if pod.metadata.controller or options.force else NO_CONTROLLER


def has_local_storage(pod: Pod) -> bool:
    return any(each.empty_dir is not None for each in pod.spec.volumes)


def _followed(state: ClusterState, pods: Sequence[Pod]) -> Iterator[Fate]:
    """Yield the fate of each pod, and then of the pods that their replacements preempt."""
    queue: list[tuple[Pod, Pod | None]] = [(pod, None) for pod in pods]
    seen = {pod.uid for pod in pods}
    for pod, preemptor in queue:
        if preemptor and pod.uid in seen:
            continue
        seen.add(pod.uid)
        fate = fate_of(state, pod, seen)
        queue += ((victim, pod) for victim in fate.victims)
        yield msgspec.structs.replace(fate, preempted_by=preemptor) if preemptor else fate


def fate_of(state: ClusterState, pod: Pod, seen: set[str]) -> Fate:
    """Follow a deleted pod to its last replacement, and add the UID of each replacement to `seen`."""
    controllers, last = state.controllers, pod
    victims: list[Pod] = []
    while new := controllers.replacements.get(last.uid):
        seen.add(new.uid)
        placed: Placement | None = controllers.placements.get(new.uid)
        victims += placed.victims if placed else ()
        if (stored := state.get(new)) and stored.uid == new.uid:
            runs = bool(stored.spec.node_name) and not stored.has_ended
            verdict = DrainVerdict.DRAINED if runs else DrainVerdict.STRANDED
            return Fate(pod, verdict, None, placed or Placement(stored, Decision()), None, tuple(victims))
        last = new
    setback = controllers.setbacks.get(last.uid)
    if setback and (placed := controllers.placements.get(setback.pod.uid)) and setback.rejection:
        victims += placed.victims
    is_missed = last.uid in controllers.departed or (setback is not None and setback.withheld == JOB_FAILS)
    return Fate(
        pod, DrainVerdict.STRANDED if is_missed else DrainVerdict.DRAINED, None, None, setback, tuple(victims)
    )
