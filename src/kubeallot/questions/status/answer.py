"""How much room each node has, which resizes wait there, and who holds its CPUs and devices."""

from collections.abc import Iterable, Sequence

from kubeallot.answers.results import Answer, Result
from kubeallot.answers.words import quantity
from kubeallot.api.errors import InputError, check_type
from kubeallot.api.pod import CPU, MEMORY, RESIZE_IN_PROGRESS, RESIZE_PENDING, Pod
from kubeallot.api.selector_syntax import parse_label_selector
from kubeallot.api.selectors import LabelSelector
from kubeallot.kubelet.admission import pressures
from kubeallot.questions.assumptions import node_assumptions, node_warnings
from kubeallot.questions.device_assumptions import unknown_holdings
from kubeallot.questions.devices import PoolStatus, pool_statuses
from kubeallot.questions.fit.assumptions import unknown_text
from kubeallot.questions.fit.warnings import restart_faults
from kubeallot.questions.numa_map import NumaMap, numa_map
from kubeallot.questions.resize.answer import held_by, result_of
from kubeallot.remedies.choose import RemedyBudget
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.known_state import known_config
from kubeallot.simulation.node import SimulatedNode
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.state import ClusterState, cluster_of

IN_PROGRESS = "InProgress"


class Room(Answer, kw_only=True):
    """Quantities by resource. `used` is as the kubelet counts it when it judges a resize."""

    allocatable: dict[str, str]
    used: dict[str, str]
    free: dict[str, str]


class OpenResize(Result, kw_only=True):
    """`state` is what the pod's status shows now, and `verdict` how that ends if nothing else happens."""

    state: str
    since: str | None = None
    # From 1, in the order of the kubelet's next pass.
    queue_position: int | None = None
    # By resource, what a Deferred resize lacks.
    missing: dict[str, str] = {}


class NodeState(Room, kw_only=True):
    name: str
    release: str
    pressures: list[str] = []
    resizes: list[OpenResize] = []
    numa_map: NumaMap | None = None
    warnings: list[str] = []
    assumptions: list[str] = []


class Status(Answer, kw_only=True):
    nodes: list[NodeState]
    # The pools of DRA devices that serve these nodes.
    pools: list[PoolStatus] = []
    assumptions: list[str] = []


def status(
    cluster: Cluster | ClusterState,
    nodes: str | Sequence[str] = (),
    *,
    namespace: str | None = None,
    selector: str | LabelSelector | None = None,
    with_maps: bool = False,
) -> Status:
    """Of the nodes named, else of all that the selector picks. A namespace narrows only the resizes shown.

    Nodes that are named get their NUMA maps; with `with_maps`, all do.
    """
    cluster = cluster_of(cluster)
    check_type(Iterable, "the names of nodes", nodes=nodes)
    check_type(str | None, "text", namespace=namespace)
    check_type(str | LabelSelector | None, "text", selector=selector)
    nodes = [nodes] if isinstance(nodes, str) else list(nodes)
    for name in nodes:
        check_type(str, "the name of a node", nodes=name)
    selector = parse_label_selector(selector) if isinstance(selector, str) else selector
    picked = [cluster.node(name) for name in dict.fromkeys(nodes) or sorted(cluster.snapshot.nodes)]
    names = [node.name for node in picked if selector is None or selector.matches(node.metadata.labels)]
    states, budget = [], RemedyBudget()
    for name in names:
        # Each node gets a state of its own, so that the kubelets of a large cluster need not all be kept.
        state = ClusterState(cluster)
        shown = _node_state(state, name, namespace, budget)
        if nodes or with_maps:
            _add_map(state, shown)
        states.append(shown)
    report = Status(nodes=states, assumptions=list(cluster.snapshot.assumptions))
    if names and cluster.snapshot.documents.keys() & {"ResourceSlice", "ResourceClaim"}:
        _add_pools(cluster, report, names, is_whole=not (nodes or selector))
    return report


def _add_pools(cluster: Cluster, report: Status, names: Sequence[str], *, is_whole: bool) -> None:
    devices = ClusterState(cluster).objects.devices
    report.pools = pool_statuses(devices, map(cluster.node, names), unreached=is_whole)
    running = (pod for name in names for pod in cluster.pods_on(name) if not pod.has_ended)
    report.assumptions += unknown_holdings(devices, running)


def _add_map(state: ClusterState, shown: NodeState) -> None:
    """`status` reports and does not judge, so files that a kubelet would refuse cost only the map."""
    name, kubelet = shown.name, state.node(shown.name)
    files = kubelet.files
    if not (
        files.machine
        or state.objects.topology_report(name)
        or known_config(files).cpu_manager_policy == "static"
    ):
        return
    try:
        shown.numa_map = numa_map(kubelet)
    except InputError as error:
        shown.warnings.append(f"There is no NUMA map. {error}")
        return
    shown.warnings += (f"{name}: {each}" for each in restart_faults(kubelet))
    if not (shown.numa_map and shown.numa_map.approximate):
        extent = "leaves something out" if shown.numa_map else "cannot be drawn"
        gaps = kubelet.unknowns.of(CPU, MEMORY, *(files.devices or ()))
        for text in dict.fromkeys(map(unknown_text, gaps)):
            shown.assumptions.append(f"The NUMA map of {name} {extent}. {text}")


def room_of(node: SimulatedNode) -> Room:
    allocatable = {name: size for name, size in node.allocatable().items() if size}
    free = node.free()
    return Room(
        allocatable={name: str(quantity(name, size)) for name, size in allocatable.items()},
        used={name: str(quantity(name, size - free[name])) for name, size in allocatable.items()},
        free={name: str(quantity(name, free[name])) for name in allocatable},
    )


def _node_state(state: ClusterState, name: str, namespace: str | None, budget: RemedyBudget) -> NodeState:
    cluster, node = state.cluster, state.node(name)
    room, queue = room_of(node), node.manager.pending
    unsettled = [
        pod for pod in cluster.pods_on(name) if _state(pod, queue) and namespace in (None, pod.namespace)
    ]
    unsettled.sort(key=lambda pod: (queue.index(pod.uid) if pod.uid in queue else len(queue), pod.full_name))
    return NodeState(
        name=name,
        release=str(node.setup.release),
        allocatable=room.allocatable,
        used=room.used,
        free=room.free,
        pressures=pressures(node.setup.node),
        resizes=[_open_resize(state.fork(), pod, queue, budget) for pod in unsettled],
        warnings=node_warnings(cluster, name),
        assumptions=node_assumptions(cluster, name),
    )


def _state(pod: Pod, queue: list[str]) -> str:
    if pod.has_ended:
        return ""
    if pending := pod.status.condition(RESIZE_PENDING):
        return pending.reason
    if in_progress := pod.status.condition(RESIZE_IN_PROGRESS):
        return in_progress.reason or IN_PROGRESS
    return "Unseen" if pod.uid in queue else ""


def _open_resize(state: ClusterState, pod: Pod, queue: list[str], budget: RemedyBudget) -> OpenResize:
    node, allocated = state.node(pod.spec.node_name), held_by(state, pod)
    shortages = node.manager.shortages(pod) if pod.uid in queue else []
    state.resizes.catch_up(pod)
    outcome = state.resizes.outcome(pod)
    result = result_of(state, allocated, {}, outcome)
    if outcome.verdict is Verdict.UNCHANGED:
        result.verdict = Verdict.ACCEPTED
    budget.add_to(result, state, pod, {}, outcome)
    condition = pod.status.condition(RESIZE_PENDING) or pod.status.condition(RESIZE_IN_PROGRESS)
    return OpenResize(
        **{name: getattr(result, name) for name in result.__struct_fields__},
        state=_state(pod, queue),
        since=condition.last_transition_time if condition else None,
        queue_position=queue.index(pod.uid) + 1 if pod.uid in queue else None,
        missing={each.resource: str(quantity(each.resource, each.missing)) for each in shortages},
    )
