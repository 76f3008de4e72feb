"""What would get a rejected pod in. Each remedy is played on a fork of the cluster before it is offered."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from kubeallot.answers.actions import cordon_action, create_action, resize_action
from kubeallot.answers.results import Action, Remedy
from kubeallot.answers.sizes import differing, sizes_of, values_of
from kubeallot.answers.words import listing
from kubeallot.api.errors import Refusal
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.node import CORDON_TAINT
from kubeallot.api.pod import CPU, Pod
from kubeallot.kubelet.node_info import demand
from kubeallot.questions.fit.assignments import container_views
from kubeallot.questions.fit.dry_run import FitDryRun
from kubeallot.questions.fit.sizes import (
    differences,
    resized,
    smaller_sizes,
    with_limits_raised,
    with_sizes_of,
)
from kubeallot.remedies.constraints import relaxed
from kubeallot.remedies.moves import MoveSearch
from kubeallot.remedies.neighbour_search import NewPodEstimate
from kubeallot.remedies.pending_pods import offer_node, pending_pods
from kubeallot.simulation import placement
from kubeallot.simulation.placement import ask_node
from kubeallot.simulation.placement_results import NodeAnswer
from kubeallot.simulation.state import ClusterState
from kubeallot.simulation.unknowns import UnusableNode, is_aligned
from kubeallot.topology.alignment import POLICIES
from kubeallot.topology.cpu_layout import CpuLayout
from kubeallot.topology.pinning import may_be_pinned, whole_cpus

_FULL_CORES = "full-pcpus-only"
_CURABLE_FILTERS = (
    "NodeResourcesFit",
    "NodePorts",
    "DynamicResources",
    "NodeVolumeLimits",
    "InterPodAffinity",
)


def is_worth_trying(answer: NodeAnswer) -> bool:
    """No one change helps on a node that several kinds of rule keep the pod from."""
    return len(answer.fit.filters) == 1 or _is_curable(answer) or _is_only_cordoned(answer)


def _is_only_cordoned(answer: NodeAnswer) -> bool:
    """A cordon fails two filters, since it also brings a taint."""
    filters = [each.figures for each in answer.fit.filters if each.figures.get("taint") != CORDON_TAINT.key]
    return [each["filter"] for each in filters] == ["NodeUnschedulable"]


def _is_curable(answer: NodeAnswer) -> bool:
    return all(each.figures["filter"] in _CURABLE_FILTERS for each in answer.fit.filters)


def for_api_refusal(dry_run: FitDryRun) -> list[Remedy]:
    def is_taken(pod: Pod) -> bool:
        return not isinstance(dry_run.create(pod), Refusal)

    asked = dry_run.subject.pod
    raised = with_limits_raised(asked)
    found = [
        *([raised] if raised != asked and is_taken(raised) else ()),
        *smaller_sizes(asked, is_taken, None),
    ]
    return [
        Remedy(kind="size", text=f"The API server takes the pod with {differences(asked, pod)}.")
        for pod in found
    ]


def for_node(
    dry_run: FitDryRun, first: NodeAnswer, *, skip: Collection[str] = ()
) -> tuple[list[Remedy], list[str]]:
    """Return the remedies, and sentences on what would have helped and cannot be offered.

    `skip` has the kinds of remedy that are not to be searched for.
    """
    attempt = _Attempt(dry_run, first)
    searches = {"size": attempt.sizes, "move": attempt.moves, "policy": attempt.settings}
    searches = (searches if _is_curable(first) else {}) | {"constraint": attempt.constraints}
    return [
        remedy for kind, search in searches.items() if kind not in skip for remedy in search()
    ], attempt.notes


class _Attempt:
    def __init__(self, dry_run: FitDryRun, first: NodeAnswer) -> None:
        self._dry_run = dry_run
        self._asked = dry_run.subject.pod
        self._first = first
        self._node = first.node
        self.notes: list[str] = []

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
        return answer if result and result.is_clear else None

    def _gets_in(self, asked: Pod) -> bool:
        return self._place(asked) is not None

    def _runs(self, asked: Pod, state: ClusterState | None = None) -> bool:
        """Say whether the pod gets in on this node, and also runs on whichever node the scheduler picks."""
        answer = self._place(asked, state)
        if answer is None:
            return False
        played = (state or self._dry_run.state).fork()
        # A pod that has yet to be created comes after every Pending pod, whatever its priority.
        is_queued = self._dry_run.subject.is_stored and not self._dry_run.is_bound
        earlier = placement.queued_before(played, answer.pod) if is_queued else pending_pods(played)
        try:
            offer_node(played, self._node, earlier)
            if self._dry_run.is_bound:
                return not earlier or self._place(asked, played) is not None
            placed = placement.schedule(played, answer.pod)
        except UnusableNode:
            # The scheduler picks a node whose kubelet cannot be asked, and the answer says so there.
            return True
        return placed.is_running and not placed.victims

    def _size_remedy(self, asked: Pod, pod: Pod, reason: str = "") -> Iterator[Remedy]:
        if self._runs(pod):
            text = f"It is admitted with {differences(asked, pod)}{reason}."
            actions = list(self._resize_in_place(pod))
            if actions and pod.metadata.controller:
                text += " The patch changes only this pod, so change its workload's template too."
            yield Remedy(kind="size", text=text, actions=actions)

    def _resize_in_place(self, pod: Pod) -> Iterator[Action]:
        """A pod that is waiting for a node can be resized where it is."""
        subject = self._dry_run.subject
        if subject.is_stored and (original := subject.original) and not original.spec.node_name:
            sizes = sizes_of(differing(values_of(pod), values_of(original)))
            resized = (
                self._dry_run.cluster.objects.fork()
                .rules_on("")
                .resize(original, sizes.containers, sizes.pod_level)
            )
            if isinstance(resized, Pod) and demand(resized) == demand(pod):
                yield resize_action(original, sizes)

    def constraints(self) -> Iterator[Remedy]:
        if _is_only_cordoned(self._first):
            state = self._dry_run.state.fork()
            state.cordon(self._node, unschedulable=False)
            if self._runs(self._asked, state):
                text = "It is admitted once the node is uncordoned. Find out first why it was cordoned."
                yield Remedy(
                    kind="uncordon",
                    text=text,
                    actions=[cordon_action(self._node, unschedulable=False), *self._request()],
                )
            return
        for refusal in self._first.fit.filters if len(self._first.fit.filters) == 1 else ():
            for phrase, spec in relaxed(self._asked.spec, refusal):
                if self._runs(replace(self._asked, spec=spec)):
                    yield Remedy(kind="constraint", text=f"It is admitted {phrase}.")
                    return

    def _request(self) -> list[Action]:
        """A pod of the cluster is asked for already, by its controller or by being Pending."""
        file = self._dry_run.file
        return [create_action(self._asked, file)] if file else []

    def sizes(self) -> Iterator[Remedy]:
        asked, step = with_sizes_of(self._asked, self._dry_run.range_defaults), self._cpu_step()
        rounded = resized(
            asked, CPU, lambda _, size: -(-size // step) * step if step and not size % 1000 else size
        )
        found = [rounded] if rounded != asked and self._gets_in(rounded) else []
        found += smaller_sizes(asked, self._gets_in, step)
        for pod in found:
            yield from self._size_remedy(asked, pod)
        if unpinned := self._with_shared_init_cpus(asked):
            yield from self._size_remedy(asked, unpinned, ": a fraction of a CPU is not pinned")

    def _cpu_step(self) -> int | None:
        """Return the millicores in which sizes must come, if the node may give the pod exclusive CPUs."""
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
        state, own = self._dry_run.state, {pod.uid for pod in self._dry_run.subject.siblings}
        neighbours = [pod for pod in self._dry_run.neighbours(self._node) if pod.uid not in own]
        estimate = NewPodEstimate(state.node(self._node).manager.shortages(self._first.pod))
        search = MoveSearch(
            state, self._node, neighbours, estimate, lambda fork: self._runs(self._asked, fork)
        )
        if plan := search.find():
            text = f"It is admitted after moving {plan.destinations}."
            actions = [*plan.actions(must_wait=bool(self._request())), *self._request()]
            yield Remedy(kind="move", text=" ".join((text, *plan.caveats)), actions=actions)
        elif note := search.what_would_have_helped():
            self.notes.append(note)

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
