"""Nodes that come back after maintenance, and nodes that are added to a pool."""

from __future__ import annotations

from itertools import count

import msgspec
from msgspec.structs import replace

from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.meta import Metadata
from kubeallot.api.node import Node
from kubeallot.api.pod import RESIZABLE, Pod, ResourceList
from kubeallot.api.quantity import Quantity
from kubeallot.api.workload import DAEMON_SET
from kubeallot.controllers import pod_template
from kubeallot.simulation.snapshot import NodeFiles
from kubeallot.simulation.state import ClusterState
from kubeallot.topology.allocatable import node_allocatable

_HOSTNAME = "kubernetes.io/hostname"


class NodeUpgrade(msgspec.Struct, frozen=True):
    """What a node comes back with. Whatever is left out stays as it was."""

    files: NodeFiles = NodeFiles()
    version: str | None = None


def is_daemon_pod(pod: Pod) -> bool:
    owner = pod.metadata.controller
    return owner is not None and owner.kind == DAEMON_SET and not pod.has_ended


def allocatable_under(node: Node, config: KubeletConfig) -> ResourceList:
    """Return the CPU, memory and pod count that a kubelet with this configuration would report."""
    capacity = node.status.capacity or node.status.allocatable
    found = {name: amount for name, amount in node_allocatable(capacity, config).items() if name in RESIZABLE}
    pods = config.max_pods
    if config.pods_per_core > 0 and "cpu" in capacity:
        pods = min(pods, config.pods_per_core * capacity["cpu"].value)
    return found | {"pods": Quantity.parse(pods)}


def restart_node(state: ClusterState, name: str, upgrade: NodeUpgrade) -> list[Pod]:
    """Give a drained node a new kubelet without checkpoints. Return its DaemonSet pods, which start anew."""
    daemons = list(filter(is_daemon_pod, state.objects.pods_on(name)))
    for pod in daemons:
        state.delete(pod)
    node, old, new = state.objects.node(name), state.objects.files(name), upgrade.files
    status = node.status
    if new.config:
        allocatable = (status.allocatable or status.capacity) | allocatable_under(node, new.config)
        status = replace(status, allocatable=allocatable)
    if upgrade.version:
        status = replace(status, node_info=replace(status.node_info, kubelet_version=upgrade.version))
    state.put(replace(node, status=status))
    if report := state.objects.topology_report(name):
        state.remove(report)
    devices = old.devices if new.devices is None else new.devices
    state.objects.node_files[name] = NodeFiles(new.config or old.config, new.machine or old.machine, devices)
    try:
        _ = state.node(name).resource_managers
    except InputError as error:
        raise InputError(
            f"its kubelet would not start with the new files: {error.problem}", subject=f"Node {name}"
        ) from None
    return daemons


def add_node_like(state: ClusterState, model: str) -> str:
    """Add an empty, schedulable copy of a node, with the same DaemonSets. Return its name."""
    objects = state.objects
    node, files = objects.node(model), objects.files(model)
    name = next(each for number in count(1) if (each := f"new-node-{number}") not in objects.nodes)
    labels = {key: name if value == model else value for key, value in node.metadata.labels.items()}
    labels |= {_HOSTNAME: name} if _HOSTNAME in labels else {}
    metadata = Metadata(name, resource_version=node.metadata.resource_version, labels=labels)
    state.put(replace(node, metadata=metadata))
    state.cordon(name, unschedulable=False)
    objects.node_files[name] = NodeFiles(files.config, files.machine, files.devices)
    if drivers := objects.store.document("CSINode", model):
        objects.put_document(Document(drivers.kind, drivers.plain | {"metadata": {"name": name}}))
    for pod in filter(is_daemon_pod, objects.pods_on(model)):
        copy = pod_template.for_node(
            pod_template.with_generated_name(pod_template.copy_of(pod), pod.name), name
        )
        state.create(replace(copy, spec=replace(copy.spec, node_name=name)))
    return name
