"""What each node has free, which resizes wait there, and who holds its CPUs and devices."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product

from kubeallot.answers.results import Answer
from kubeallot.api.errors import InputError, check_type
from kubeallot.api.pod import CPU, DEVICE_CLASS_PREFIX, MEMORY
from kubeallot.api.selector_syntax import parse_label_selector
from kubeallot.api.selectors import LabelSelector
from kubeallot.controllers.ownership import is_active
from kubeallot.kubelet.admission import pressures
from kubeallot.questions.assumptions import node_assumptions, node_warnings
from kubeallot.questions.device_assumptions import unknown_holdings
from kubeallot.questions.devices import PoolStatus, pool_statuses
from kubeallot.questions.fit.assumptions import unknown_text
from kubeallot.questions.fit.warnings import restart_faults
from kubeallot.questions.node_resources import Room, resources_of
from kubeallot.questions.numa_map import NumaMap, numa_map
from kubeallot.questions.records import Symptom, record_of
from kubeallot.questions.status.drift import TemplateDrift, template_drift
from kubeallot.questions.status.resizes import OpenResize, open_resizes
from kubeallot.remedies.choose import RemedyBudget
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.known_state import known_config
from kubeallot.simulation.state import ClusterState, cluster_of
from kubeallot.simulation.unhealthy_devices import unhealthy_devices


class NodeState(Room, kw_only=True):
    name: str
    release: str
    pressures: list[str] = []
    resizes: list[OpenResize] = []
    numa_map: NumaMap | None = None
    warnings: list[str] = []
    assumptions: list[str] = []
    # By resource, how many of a plugin's devices are in the node's capacity but not allocatable.
    missing_devices: dict[str, int] = {}
    # By reason, how many Failed pods the kubelet did not admit.
    rejected_pods: dict[str, int] = {}


class Status(Answer, kw_only=True):
    nodes: list[NodeState]
    # The pools of DRA devices that serve these nodes.
    pools: list[PoolStatus] = []
    assumptions: list[str] = []
    # How many pods wait for a node. If only some nodes are shown, this counts the pods nominated for them.
    pending_pods: int = 0
    # The workloads whose pods on these nodes have other sizes than their template.
    drift: list[TemplateDrift] = []


def status(
    cluster: Cluster | ClusterState,
    nodes: str | Sequence[str] = (),
    *,
    namespace: str | None = None,
    selector: str | LabelSelector | None = None,
    with_maps: bool = False,
) -> Status:
    """Report on the named nodes, or on all that the selector picks. A namespace narrows only the pods.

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
    _add_pods(cluster, report, namespace, is_whole=not (nodes or selector))
    if names and cluster.snapshot.documents.keys() & {"ResourceSlice", "ResourceClaim"}:
        _add_pools(cluster, report, names, is_whole=not (nodes or selector))
    return report


def _add_pods(cluster: Cluster, report: Status, namespace: str | None, *, is_whole: bool) -> None:
    names = {each.name for each in report.nodes}
    report.pending_pods = sum(
        namespace in (None, pod.namespace) and (is_whole or pod.status.nominated_node_name in names)
        for pod in cluster.pods_on("")
        if is_active(pod)
    )
    pods = (
        pod for name in sorted(names) for pod in cluster.pods_on(name) if namespace in (None, pod.namespace)
    )
    report.drift = template_drift(cluster.snapshot, pods)


def _add_pools(cluster: Cluster, report: Status, names: Sequence[str], *, is_whole: bool) -> None:
    devices = ClusterState(cluster).objects.devices
    report.pools = pool_statuses(devices, map(cluster.node, names), unreached=is_whole)
    running = (pod for name in names for pod in cluster.pods_on(name) if not pod.has_ended)
    report.assumptions += unknown_holdings(devices, running)
    # Each class also serves a resource that is named after it. Listing those would repeat the pools.
    served = [
        each for each in devices.inventory.extended_resources if not each.startswith(DEVICE_CLASS_PREFIX)
    ]
    for shown, resource in product(report.nodes, served):
        total, allocated = devices.extended_resource_counts(resource, cluster.node(shown.name))
        if total:
            shown.allocatable[resource], shown.used[resource] = str(total), str(allocated)
            shown.free[resource] = str(total - allocated)
            shown.missing_devices.pop(resource, None)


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
    shown.warnings += kubelet.report_warnings
    shown.warnings += (f"{name}: {each}" for each in restart_faults(kubelet))
    if not (shown.numa_map and shown.numa_map.approximate):
        extent = "leaves something out" if shown.numa_map else "cannot be drawn"
        gaps = kubelet.unknowns.of(CPU, MEMORY, *(files.devices or ()))
        for text in dict.fromkeys(map(unknown_text, gaps)):
            shown.assumptions.append(f"The NUMA map of {name} {extent}. {text}")


def _node_state(state: ClusterState, name: str, namespace: str | None, budget: RemedyBudget) -> NodeState:
    cluster, node = state.cluster, state.node(name)
    resources = resources_of(node)
    failed = (pod for pod in cluster.pods_on(name) if pod.has_ended and namespace in (None, pod.namespace))
    records = filter(None, map(record_of, failed))
    rejected = Counter(each.reason for each in records if each.symptom is Symptom.REJECTED)
    return NodeState(
        name=name,
        release=str(node.setup.release),
        allocatable=resources.allocatable,
        used=resources.used,
        free=resources.free,
        pressures=pressures(node.setup.node),
        resizes=open_resizes(state, name, namespace, budget),
        warnings=node_warnings(cluster, name),
        assumptions=node_assumptions(cluster, name),
        missing_devices=unhealthy_devices(cluster.node(name)),
        rejected_pods=dict(rejected.most_common()),
    )
