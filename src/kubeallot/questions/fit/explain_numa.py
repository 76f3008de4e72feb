"""Why the CPU, memory, device or topology manager refused a pod, from the facts that they give."""

from collections.abc import Iterable, Iterator, Sequence

from kubeallot.answers.words import amount, counted, counts_bytes, figure, listing
from kubeallot.api.cpuset import format_cpus
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.simulation.admit_result import AdmitResult
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.topology.alignment import SINGLE_NUMA_NODE
from kubeallot.topology.outcome import SMT_ALIGNMENT_ERROR, TOPOLOGY_AFFINITY_ERROR, Demand, Facts


def manager_refusal(kubelet: RestoredNode, pod: Pod, admitted: AdmitResult) -> Iterator[str]:
    refusal, facts = admitted.admission.refusal, admitted.admission.facts
    assert refusal is not None
    is_misplaced = refusal.reason == TOPOLOGY_AFFINITY_ERROR or refusal.figures.get("resource") == MEMORY
    if admitted.was_judged_alone:
        yield "This holds even on the empty machine, whose figures these are."
    if refusal.reason == TOPOLOGY_AFFINITY_ERROR:
        yield from _misaligned(kubelet, facts)
        yield from _ties(facts)
    elif refusal.reason == SMT_ALIGNMENT_ERROR:
        yield from _whole_cores(facts, refusal)
    elif is_misplaced:
        yield from _no_memory(facts)
    else:
        yield from _too_few(facts, refusal)
    if facts.missed_multiple and refusal.reason == SMT_ALIGNMENT_ERROR:
        return
    if facts.missed_multiple:
        yield f"Besides, full-pcpus-only requires a multiple of {facts.missed_multiple} CPUs."
    if not admitted.was_judged_alone:
        yield from _earlier_containers(pod, facts)
    if is_misplaced:
        yield from _memory_groups(kubelet, pod, facts, refusal)
    if not kubelet.gaps and refusal.figures.get("resource", CPU) == CPU:
        yield from _leaks(kubelet, facts)


def _who(facts: Facts) -> str:
    return f"container {facts.container}" if facts.container else "the whole pod"


def _size(resource: str, count: int) -> str:
    return counted(count, "CPU") if resource == CPU else amount(resource, count)


def _figure(resource: str, count: int) -> str:
    return str(count) if resource == CPU else figure(resource, count)


def _needs(demands: Iterable[Demand]) -> str:
    return listing(_size(each.resource, each.amount) for each in demands)


def _nodes(numbers: Sequence[int]) -> str:
    return f"NUMA node{'s' * (len(numbers) > 1)} {listing(map(str, numbers), most=16)}"


def _misaligned(kubelet: RestoredNode, facts: Facts) -> Iterator[str]:
    policy, demands = kubelet.config.topology_manager_policy, facts.demands
    widths = {each.minimum_width for each in demands}
    opening = f"Under {policy}, {_who(facts)} needs {_needs(demands)}"
    if policy == SINGLE_NUMA_NODE or widths == {1}:
        yield f"{opening} from one NUMA node."
        if wide := [each for each in demands if each.minimum_width > 1]:
            yield f"No NUMA node of this machine is large enough for {_needs(wide)}."
        yield from _each_node(demands)
    elif len(widths) > 1:
        spans = listing(f"{each.minimum_width} for {_size(each.resource, each.amount)}" for each in demands)
        yield f"{opening} from the same NUMA nodes, and each from the fewest that could hold it."
        yield f"That is {spans}, so they never agree, even on an empty machine."
    else:
        yield f"{opening} from the same {max(widths, default=1)} NUMA nodes, the fewest that could hold that."
        yield from map(_free_by_node, demands)


def _each_node(demands: Sequence[Demand]) -> Iterator[str]:
    alike: dict[str, list[int]] = {}
    for number in sorted({number for each in demands for number in each.free if number >= 0}):
        lacks = (
            f"{_size(each.resource, each.amount - free)} ({_figure(each.resource, free)} free)"
            for each in demands
            if (free := each.free.get(number, 0)) < each.amount
        )
        alike.setdefault(listing(lacks), []).append(number)
    for lacking, numbers in alike.items():
        have, lack = ("has", "lacks") if len(numbers) == 1 else ("have", "each lack")
        yield f"{_nodes(numbers)} {f'{lack} {lacking}' if lacking else f'{have} enough free'}."


def _free_by_node(demand: Demand) -> str:
    parts = [
        f"{_figure(demand.resource, free)} on node {node}" for node, free in demand.free.items() if node >= 0
    ]
    return f"Free {'CPUs' if demand.resource == CPU else demand.resource}: {listing(parts, most=16)}."


def _ties(facts: Facts) -> Iterator[str]:
    for demand in facts.demands:
        what = "CPUs" if demand.resource == CPU else f"{demand.resource} devices"
        for name, nodes in demand.tied_by.items():
            yield (
                f"The init container {name} got its {what} on {_nodes(nodes)}, which ties the pod there: "
                f"{_who(facts)} must be placed where it can reuse them."
            )


def _whole_cores(facts: Facts, refusal: Refusal) -> Iterator[str]:
    asked, threads = int(refusal.figures["requested"]), int(refusal.figures["cpusPerCore"])
    opening = f"Under full-pcpus-only a container gets whole cores, of {threads} CPUs each here"
    if facts.missed_multiple:
        yield f"{opening}, and {_who(facts)} asks for {asked}, which is not a multiple of {threads}."
        return
    available = int(refusal.figures["available"])
    yield f"{opening}. Container {facts.container} asks for {asked}, and {available} are free on such cores."
    usable = sum(sum(each.free.values()) for each in facts.demands if each.resource == CPU)
    if usable > available:
        yield (
            f"Another {usable - available} do not count, since they share a core with a reserved CPU or were "
            "given to the pod's own init containers."
        )


def _no_memory(facts: Facts) -> Iterator[str]:
    demands = [each for each in facts.demands if counts_bytes(each.resource)]
    place = f", starting from {_nodes(facts.chosen_nodes)}" if facts.chosen_nodes else ""
    yield f"The memory manager finds no NUMA nodes for the {_needs(demands)} of {_who(facts)}{place}."
    yield from map(_free_by_node, demands)
    if (width := max((each.minimum_width for each in demands), default=1)) > 1:
        yield f"Even on an empty machine that does not fit into {counted(width - 1, 'NUMA node')}."


def _too_few(facts: Facts, refusal: Refusal) -> Iterator[str]:
    for demand in facts.demands:
        if demand.resource == refusal.figures.get("resource"):
            size, free = _size(demand.resource, demand.amount), sum(demand.free.values())
            yield f"Container {facts.container} needs {size} for itself, and the machine has {free} free."


def _earlier_containers(pod: Pod, facts: Facts) -> Iterator[str]:
    names = [each.name for each in pod.spec.all_containers]
    earlier = names[: names.index(facts.container)] if facts.container else []
    if lasting := [each.name for each in pod.spec.lasting_containers if each.name in earlier]:
        yield f"That is after the pod's own {listing(lasting)} had been served."


def _memory_groups(kubelet: RestoredNode, pod: Pod, facts: Facts, refusal: Refusal) -> Iterator[str]:
    demands = [each for each in facts.demands if counts_bytes(each.resource)]
    if not demands or len(demands[0].free) < 2:
        return

    def names(uids: Iterable[str]) -> str:
        return listing(
            _name(kubelet, uid) if uid != pod.uid else "the pod itself" for uid in dict.fromkeys(uids)
        )

    for group, uids in facts.memory_groups.items():
        if len(group) > 1:
            yield (
                f"The memory of {names(uids)} spans {_nodes(group)}, which makes them a group: they can only "
                "be used together, and with no other."
            )
    lone = {group[0]: uids for group, uids in facts.memory_groups.items() if len(group) == 1}
    if lone and (refusal.reason != TOPOLOGY_AFFINITY_ERROR or demands[0].minimum_width > 1):
        yield (
            "A NUMA node that is in use by itself cannot join a memory group, and that holds for "
            f"{_nodes(list(lone))}, used by {names(uid for uids in lone.values() for uid in uids)}."
        )


def _leaks(kubelet: RestoredNode, facts: Facts) -> Iterator[str]:
    for uid, cpus in facts.leaked_cpus.items() if any(each.resource == CPU for each in facts.demands) else ():
        yield (
            f"The finished init containers of {_name(kubelet, uid)} have leaked {counted(len(cpus), 'CPU')} "
            f"({format_cpus(cpus)}), which the kubelet keeps assigned until that pod goes."
        )


def _name(kubelet: RestoredNode, uid: str) -> str:
    return kubelet.pods[uid].full_name
