"""What would get a rejected pod in. Each remedy is tried on a node of its own before it is offered."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from kubeallot.answers.actions import delete_action
from kubeallot.answers.results import Remedy
from kubeallot.answers.words import listing, resource_name
from kubeallot.api.errors import Refusal
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import CPU, MEMORY, Pod, Resources
from kubeallot.api.requests import add_to
from kubeallot.kubelet.node_info import NodeUnits, demand
from kubeallot.kubelet.predicates import Shortage
from kubeallot.questions.fit.assignments import container_views
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.fit.sizes import resized, smaller_sizes, stated_sizes, with_sizes_of
from kubeallot.remedies.neighbour_search import Freeing, find_neighbours, is_tied_to_node
from kubeallot.simulation.placement import NodeAnswer, ask_node
from kubeallot.simulation.state import ClusterState
from kubeallot.simulation.unknowns import UnusableNode, is_aligned
from kubeallot.topology.alignment import POLICIES
from kubeallot.topology.cpu_layout import CpuLayout
from kubeallot.topology.pinning import may_be_pinned, whole_cpus

_FULL_CORES = "full-pcpus-only"
_CURABLE_FILTERS = ("NodeResourcesFit", "NodePorts", "DynamicResources")


def is_worth_trying(answer: NodeAnswer) -> bool:
    """No other size and no free capacity helps on a node that the pod may not use."""
    return all(each.figures["filter"] in _CURABLE_FILTERS for each in answer.fit.filters)


def for_api_refusal(dry_run: FitDryRun) -> list[Remedy]:
    asked = dry_run.subject.pod
    found = smaller_sizes(asked, lambda pod: not isinstance(dry_run.create(pod), Refusal), None)
    return [
        Remedy(kind="size", text=f"The API server takes the pod with {_differences(asked, pod)}.")
        for pod in found
    ]


def for_node(dry_run: FitDryRun, first: NodeAnswer) -> list[Remedy]:
    attempt = _Attempt(dry_run, first)
    return [*attempt.sizes(), *attempt.moves(), *attempt.settings()]


class _Shortage:
    """The estimate for a new pod. Waiting resizes are left to the simulation."""

    rivals = 0

    def __init__(self, shortages: Sequence[Shortage]) -> None:
        self._missing = {each.resource: each.missing for each in shortages}

    def missing_after(self, freeings: Iterable[Freeing]) -> NodeUnits:
        freed: NodeUnits = {}
        for _, amounts in freeings:
            add_to(freed, amounts)
        left = {name: amount - freed.get(name, 0) for name, amount in self._missing.items()}
        return {name: amount for name, amount in left.items() if amount > 0}


class _Attempt:
    def __init__(self, dry_run: FitDryRun, first: NodeAnswer) -> None:
        self._dry_run = dry_run
        self._asked = dry_run.subject.pod
        self._first = first
        self._node = first.node

    def _place(self, asked: Pod, state: ClusterState | None = None) -> NodeAnswer | None:
        """Return None unless the pod gets in beyond doubt, and at nobody's cost."""
        state = state or self._dry_run.state
        pod = self._dry_run.create(asked, state)
        if isinstance(pod, Refusal):
            return None
        try:
            answer = ask_node(state, pod, self._node, is_bound=self._dry_run.is_bound)
        except UnusableNode:
            # The kubelet would not start with these settings together.
            return None
        result = answer.admit_result
        return answer if result and not (result.refusal or result.doubt or result.victims) else None

    def _gets_in(self, asked: Pod) -> bool:
        return self._place(asked) is not None

    def sizes(self) -> Iterator[Remedy]:
        asked, step = with_sizes_of(self._asked, self._dry_run.range_defaults), self._cpu_step()
        rounded = resized(
            asked, CPU, lambda _, size: -(-size // step) * step if step and not size % 1000 else size
        )
        found = [rounded] if rounded != asked and self._gets_in(rounded) else []
        found += smaller_sizes(asked, self._gets_in, step)
        for pod in found:
            yield Remedy(kind="size", text=f"It is admitted with {_differences(asked, pod)}.")
        if (unpinned := self._with_shared_init_cpus(asked)) and self._gets_in(unpinned):
            text = f"It is admitted with {_differences(asked, unpinned)}: a fraction of a CPU is not pinned."
            yield Remedy(kind="size", text=text)

    def _cpu_step(self) -> int | None:
        """In millicores, if the node pins the pod's CPUs or may do so."""
        setup, pod = self._dry_run.cluster.objects.setup(self._node), self._first.pod
        config = self._dry_run.cluster.files(self._node).config
        if not (may_be_pinned(pod, setup.release) and any(map(whole_cpus, pod.spec.all_containers))):
            return None
        if config and config.cpu_manager_policy != "static":
            return None
        if setup.machine and _FULL_CORES in setup.config.cpu_manager_policy_options:
            return 1000 * CpuLayout(setup.machine).threads_per_core
        return 1000

    def _with_shared_init_cpus(self, asked: Pod) -> Pod | None:
        demands = self._first.admit_result.admission.facts.demands if self._first.admit_result else ()
        tying = {name for each in demands if each.resource == CPU for name in each.tied_by}
        return resized(asked, CPU, lambda name, size: size - 100 * (name in tying)) if tying else None

    def moves(self) -> Iterator[Remedy]:
        if leaving := self._pods_to_move():
            names = listing(pod.full_name for pod in leaving)
            text = f"It is admitted once {names} {'has' if len(leaving) == 1 else 'have'} left the node."
            if any(pod.metadata.controller for pod in leaving):
                text += " A controller may put a successor on the same node."
            yield Remedy(kind="move", text=text, actions=[delete_action(pod) for pod in leaving])

    def _pods_to_move(self) -> list[Pod]:
        state, own = self._dry_run.state, {pod.uid for pod in self._dry_run.subject.siblings}
        neighbours = sorted(self._dry_run.neighbours(self._node), key=_importance)
        movable = {pod.uid: pod for pod in neighbours if not is_tied_to_node(pod) and pod.uid not in own}

        def gets_in_without(freeings: list[Freeing]) -> bool:
            fork = state.fork()
            for uid, _ in freeings:
                fork.delete(movable[uid])
            return self._place(self._asked, fork) is not None

        manager = state.node(self._node).manager
        offers = {uid: manager.footprint(uid) for uid in movable}
        found = find_neighbours(offers, _Shortage(manager.shortages(self._first.pod)), gets_in_without)
        return [movable[uid] for uid, _ in found or ()]

    def settings(self) -> Iterator[Remedy]:
        admitted, kubelet = self._first.admit_result, self._first.kubelet
        if admitted is None or kubelet is None or admitted.admission.refusal is None:
            return
        for alternatives in _other_settings(kubelet.config):
            for change, config in alternatives:
                if text := self._under(change, config):
                    yield Remedy(kind="policy", text=text)
                    break

    def _under(self, change: str, config: KubeletConfig) -> str:
        state = self._dry_run.state.fork()
        state.reconfigure(self._node, config)
        answer = self._place(self._asked, state)
        if answer is None or answer.kubelet is None:
            return ""
        views = container_views(answer.kubelet, answer.pod).values()
        nodes = sorted({node for view in views for node in view.get("numaNodes", ())})
        where = f", on NUMA node{'s' * (len(nodes) > 1)} {listing(map(str, nodes))}" if nodes else ""
        return f"It is admitted by a kubelet {change}{where}."


def _importance(pod: Pod) -> tuple[int, int, int, int, str]:
    """A pod without a controller is lost when it is deleted, and a StatefulSet's may have data to move."""
    owner, size = pod.metadata.controller, demand(pod)
    attachment = 2 if owner is None else int(owner.kind == "StatefulSet")
    return pod.spec.priority or 0, attachment, size.get(CPU, 0), size.get(MEMORY, 0), pod.full_name


def _other_settings(config: KubeletConfig) -> Iterator[list[tuple[str, KubeletConfig]]]:
    """Lists of changes to one setting, the mildest first."""
    if is_aligned(config):
        scope = "container" if config.topology_manager_scope == "pod" else "pod"
        yield [(f"with topologyManagerScope {scope}", replace(config, topology_manager_scope=scope))]
    position = POLICIES.index(config.topology_manager_policy or "none")
    yield [
        (f"with topologyManagerPolicy {policy}", replace(config, topology_manager_policy=policy))
        for policy in (*reversed(POLICIES[:position]), *POLICIES[position + 1 :])
    ]
    if _FULL_CORES in config.cpu_manager_policy_options:
        options = {
            name: value for name, value in config.cpu_manager_policy_options.items() if name != _FULL_CORES
        }
        yield [(f"without {_FULL_CORES}", replace(config, cpu_manager_policy_options=options))]
    if config.memory_manager_policy == "Static":
        change = "with memoryManagerPolicy None and its memory_manager_state removed"
        yield [(change, replace(config, memory_manager_policy="None"))]


def _differences(old: Pod, new: Pod) -> str:
    parts = [
        f"{listing(changes, most=len(changes))} for {name or 'the pod'}"
        for (name, before), (_, after) in zip(stated_sizes(old), stated_sizes(new), strict=True)
        if (changes := list(_changes(before, after)))
    ]
    return ", and ".join(parts)


def _changes(before: Resources, after: Resources) -> Iterator[str]:
    """A request and a limit that move as one are named once."""
    for resource in {**before.requests, **before.limits}:
        request = before.requests.get(resource), after.requests.get(resource)
        limit = before.limits.get(resource), after.limits.get(resource)
        as_one = request == limit or None in (*request, *limit)
        sides = {"": request if request[0] else limit} if as_one else {" request": request, " limit": limit}
        for side, (was, now) in sides.items():
            if was != now:
                yield f"{now} {resource_name(resource)}{side} instead of {was}"
