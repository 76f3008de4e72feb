"""What would get a rejected pod in. Each remedy is tried on a node of its own before it is offered."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubeallot.answers.actions import delete_action
from kubeallot.answers.results import Remedy
from kubeallot.answers.words import listing, resource_name
from kubeallot.api.errors import Refusal
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import CPU, MEMORY, Pod, Resources
from kubeallot.kubelet.node_info import NodeInfo, demand
from kubeallot.questions.fit.pins import container_views
from kubeallot.questions.fit.placer import Placement, Placer, Site
from kubeallot.questions.fit.sizes import resized, smaller_sizes, stated_sizes, with_sizes_of
from kubeallot.remedies.neighbours import is_tied_to_node
from kubeallot.simulation import filters as scheduler
from kubeallot.simulation.unknowns import UnusableNode, is_aligned
from kubeallot.topology.alignment import POLICIES
from kubeallot.topology.cpu_layout import CpuLayout
from kubeallot.topology.pinning import may_be_pinned, whole_cpus

_FULL_CORES = "full-pcpus-only"
_MOST_TRIED_SINGLY = 50


def is_worth_trying(placer: Placer, node: str) -> bool:
    """No size and no room helps on a node that the pod may not use."""
    pod = placer.create(placer.subject.pod)
    if placer.binds or isinstance(pod, Refusal):
        return placer.binds
    refusals = scheduler.refusals(pod, placer.cluster.node(node), NodeInfo(placer.release))
    return all(each.figures["filter"] == "NodeResourcesFit" for each in refusals)


def for_api_refusal(placer: Placer) -> list[Remedy]:
    asked = placer.subject.pod
    found = smaller_sizes(asked, lambda pod: not isinstance(placer.create(pod), Refusal), None)
    return [
        Remedy(kind="size", text=f"The API server takes the pod with {_differences(asked, pod)}.")
        for pod in found
    ]


def for_node(placer: Placer, node: str) -> list[Remedy]:
    attempt = _Attempt(placer, node)
    return [*attempt.sizes(), *attempt.moves(), *attempt.settings()]


class _Attempt:
    def __init__(self, placer: Placer, node: str) -> None:
        self._placer = placer
        self._asked = placer.subject.pod
        self._site = placer.site(node)
        stored = placer.create(self._asked)
        assert isinstance(stored, Pod)
        self._first = self._site.offer(stored)

    def _place(
        self, asked: Pod, deleted: Sequence[Pod] = (), config: KubeletConfig | None = None
    ) -> tuple[Site, Placement] | None:
        """None unless it gets in beyond doubt, and at nobody's cost."""
        pod = self._placer.create(asked)
        if isinstance(pod, Refusal):
            return None
        site = self._placer.site(self._site.name, deleted=deleted, config=config)
        try:
            with self._placer.devices_without(deleted):
                placement = site.offer(pod)
        except UnusableNode:
            # The kubelet would not start with these settings together.
            return None
        arrival = placement.arrival
        is_in = arrival and not (arrival.refusal or arrival.doubt or arrival.victims)
        return (site, placement) if is_in else None

    def _gets_in(self, asked: Pod) -> bool:
        return self._place(asked) is not None

    def sizes(self) -> Iterator[Remedy]:
        asked, step = with_sizes_of(self._asked, self._placer.range_defaults), self._cpu_step()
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
        setup, pod = self._site.setup, self._first.pod
        config = self._placer.cluster.files(self._site.name).config
        if not (may_be_pinned(pod, setup.release) and any(map(whole_cpus, pod.spec.all_containers))):
            return None
        if config and config.cpu_manager_policy != "static":
            return None
        if setup.machine and _FULL_CORES in setup.config.cpu_manager_policy_options:
            return 1000 * CpuLayout(setup.machine).threads_per_core
        return 1000

    def _with_shared_init_cpus(self, asked: Pod) -> Pod | None:
        demands = self._first.arrival.admission.facts.demands if self._first.arrival else ()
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
        """The least important pod that is enough by itself; else a set that has none to spare."""
        own = {pod.uid for pod in self._placer.subject.siblings}
        movable = [pod for pod in self._site.neighbours if not is_tied_to_node(pod) and pod.uid not in own]
        movable.sort(key=_importance)
        if not movable or not self._place(self._asked, movable):
            return []
        needed = self._spare(movable, movable)
        singles = movable[:_MOST_TRIED_SINGLY] if len(needed) > 1 else []
        return next(([pod] for pod in singles if self._place(self._asked, [pod])), needed)

    def _spare(self, leaving: list[Pod], doubtful: list[Pod]) -> list[Pod]:
        """Those of `leaving` that must, once as many of `doubtful` stay as can. The later ones stay first."""
        staying = {pod.uid for pod in doubtful}
        if self._place(self._asked, fewer := [pod for pod in leaving if pod.uid not in staying]):
            return fewer
        if not (half := len(doubtful) // 2):
            return leaving
        return self._spare(self._spare(leaving, doubtful[half:]), doubtful[:half])

    def settings(self) -> Iterator[Remedy]:
        arrival = self._first.arrival
        if arrival is None or arrival.admission.refusal is None:
            return
        for alternatives in _other_settings(self._site.trial.config):
            for change, config in alternatives:
                if text := self._under(change, config):
                    yield Remedy(kind="policy", text=text)
                    break

    def _under(self, change: str, config: KubeletConfig) -> str:
        if (placed := self._place(self._asked, config=config)) is None:
            return ""
        site, placement = placed
        views = container_views(site.trial, placement.pod).values()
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
