"""Who holds which CPUs, memory and devices on each of a machine's NUMA nodes."""

from collections.abc import Collection, Iterator

from kubeallot.answers.results import Answer
from kubeallot.answers.words import quantity
from kubeallot.api.pod import CPU, MEMORY, Pod
from kubeallot.checkpoint.states import DeviceState, MemoryState
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.unknowns import state_of
from kubeallot.simulation.zones import Zones
from kubeallot.topology.allocatable import listed_reserved_cpus
from kubeallot.topology.machine import Machine
from kubeallot.topology.pinning import init_container_names
from kubeallot.topology.startup import reserved_cpus


class PinHolder(Answer, kw_only=True):
    """A container that holds exclusive CPUs, pinned memory or devices."""

    namespace: str
    pod: str
    container: str
    cpus: list[int] = []
    # By type of memory.
    memory_nodes: dict[str, list[int]] = {}
    # Ids, by a device plugin's resource.
    devices: dict[str, list[str]] = {}
    # The pod that was asked about.
    is_new: bool = False
    # An init container that has finished. Only what no other container reused is listed.
    is_leak: bool = False


class NumaRoom(Answer, kw_only=True):
    """Quantities of one resource: what can be pinned, and how much of that is not."""

    allocatable: str
    free: str


class NumaZone(Answer, kw_only=True):
    id: int
    sockets: list[int] = []
    # Each core's CPUs.
    cores: list[list[int]] = []
    room: dict[str, NumaRoom] = {}
    # The memory manager's group of NUMA nodes that this one belongs to, including itself.
    memory_group: list[int] = []


class NumaMap(Answer, kw_only=True):
    """An approximate one comes from NodeResourceTopology, and has only `id` and `room` of each zone."""

    approximate: bool = False
    # The kubelet's settings that bear on pinning, under their own names.
    policies: dict[str, str] = {}
    zones: list[NumaZone]
    reserved_cpus: list[int] = []
    holders: list[PinHolder] = []


def numa_map(kubelet: RestoredNode, new_uids: Collection[str] = ()) -> NumaMap | None:
    """Return None if the hardware, or the CPUs that running pods hold, are not known."""
    machine = kubelet.resource_managers.machine
    if machine is None or kubelet.gaps or kubelet.unknowns.of(CPU):
        zones = kubelet.resource_managers.zones or kubelet.zones()
        return _approximate(zones) if zones else None
    config, release = kubelet.setup.config, kubelet.setup.release
    reserved = reserved_cpus(machine, config, release) or listed_reserved_cpus(config)
    holders = [
        each for pod in kubelet.active_pods.values() for each in _holders(kubelet, pod, pod.uid in new_uids)
    ]
    holders.sort(key=lambda each: (each.is_new, each.namespace, each.pod))
    taken = {cpu for each in holders for cpu in each.cpus}
    return NumaMap(
        policies=_policies(kubelet),
        zones=[_zone(kubelet, machine, node.id, reserved, taken) for node in machine.numa_nodes],
        reserved_cpus=sorted(reserved),
        holders=holders,
    )


def _policies(kubelet: RestoredNode) -> dict[str, str]:
    config = kubelet.setup.config
    return {
        "cpuManagerPolicy": config.cpu_manager_policy or "none",
        "memoryManagerPolicy": config.memory_manager_policy or "None",
        "topologyManagerPolicy": config.topology_manager_policy or "none",
        "topologyManagerScope": config.topology_manager_scope or "container",
        **config.cpu_manager_policy_options,
        **config.topology_manager_policy_options,
    }


def _holders(kubelet: RestoredNode, pod: Pod, is_new: bool) -> Iterator[PinHolder]:
    pinned, finished = kubelet.resource_managers.assignments(pod.uid), init_container_names(pod)
    listed_cpus: set[int] = set()
    listed_devices: set[tuple[str, str]] = set()
    for name in (*(each.name for each in pod.spec.lasting_containers), *finished) if pinned else ():
        if (assigned := pinned.get(name)) is None:
            continue
        is_leak = name in finished
        cpus = assigned.cpus - listed_cpus if is_leak else assigned.cpus
        held = {(resource, each.id) for resource, listed in assigned.devices.items() for each in listed}
        devices: dict[str, list[str]] = {}
        for resource, device in sorted(held - listed_devices):
            devices.setdefault(resource, []).append(device)
        listed_cpus |= cpus
        listed_devices |= held
        if cpus or devices or assigned.memory_nodes:
            yield PinHolder(
                namespace=pod.namespace,
                pod=pod.name,
                container=name,
                cpus=sorted(cpus),
                memory_nodes={kind: list(nodes) for kind, nodes in assigned.memory_nodes.items()},
                devices=devices,
                is_new=is_new,
                is_leak=is_leak,
            )


def _zone(
    kubelet: RestoredNode, machine: Machine, number: int, reserved: frozenset[int], taken: set[int]
) -> NumaZone:
    cpus = [cpu for cpu in machine.cpus if cpu.numa_node == number]
    cores: dict[int, list[int]] = {}
    for cpu in cpus:
        cores.setdefault(cpu.core, []).append(cpu.id)
    usable = {cpu.id for cpu in cpus} - reserved
    by_resource = {CPU: _figures(CPU, len(usable), len(usable - taken))}
    states, group = kubelet.resource_managers.states(), []
    memory = state_of(states, MemoryState)
    if memory and (account := memory.numa_nodes.get(number)) and not kubelet.unknowns.of(MEMORY):
        tables = sorted(account.tables.items(), key=lambda item: (item[0] != MEMORY, item[0]))
        by_resource |= {
            kind: _figures(kind, each.allocatable, each.free) for kind, each in tables if each.allocatable
        }
        group = sorted(account.group) if account.block_count else []
    by_resource.update(_free_devices(kubelet, state_of(states, DeviceState) or DeviceState(), number))
    return NumaZone(
        id=number,
        sockets=sorted({cpu.socket for cpu in cpus}),
        cores=list(cores.values()),
        room=by_resource,
        memory_group=group,
    )


def _free_devices(kubelet: RestoredNode, state: DeviceState, number: int) -> Iterator[tuple[str, NumaRoom]]:
    for resource, listed in (kubelet.files.devices or {}).items():
        entries = (each for each in state.assignments if each.resource == resource)
        held = {device for each in entries for ids in each.devices.values() for device in ids}
        if (here := {each.id for each in listed if each.numa == number}) and not kubelet.unknowns.of(
            resource
        ):
            yield resource, _figures(resource, len(here), len(here - held))


def _approximate(zones: Zones) -> NumaMap:
    def by_resource(number: int) -> dict[str, NumaRoom]:
        return {
            resource: _figures(resource, stock.allocatable[number], stock.free[number])
            for resource, stock in zones.stocks.items()
            if stock.allocatable[number]
        }

    return NumaMap(
        approximate=True,
        policies={
            "topologyManagerPolicy": zones.config.topology_manager_policy,
            "topologyManagerScope": zones.config.topology_manager_scope,
        },
        zones=[NumaZone(id=number, room=by_resource(number)) for number in zones.numa_nodes],
    )


def _figures(resource: str, allocatable: int, free: int) -> NumaRoom:
    """The amounts are in whole CPUs, bytes or devices."""
    scale = 1000 if resource == CPU else 1
    return NumaRoom(
        allocatable=str(quantity(resource, allocatable * scale)), free=str(quantity(resource, free * scale))
    )
