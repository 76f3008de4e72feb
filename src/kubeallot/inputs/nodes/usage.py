"""Reads containers' memory and CPU usage from the kubelet's stats/summary or from the metrics API."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from kubeallot.api.codec import Model, from_plain
from kubeallot.api.documents import Document
from kubeallot.api.errors import InputError
from kubeallot.api.meta import Metadata
from kubeallot.api.pod import CPU, MEMORY, ResourceList
from kubeallot.simulation.snapshot import NodeFiles, Snapshot

# Bytes or millicores by pod UID, then container name.
Usage = dict[str, dict[str, int]]

NANOCORES_PER_MILLICORE = 1_000_000


class _MemoryStats(Model, frozen=True):
    usage_bytes: int | None = None


class _CpuStats(Model, frozen=True):
    usage_nano_cores: int | None = None


class _ContainerStats(Model, frozen=True):
    name: str
    memory: _MemoryStats = _MemoryStats()
    cpu: _CpuStats = _CpuStats()


class _PodReference(Model, frozen=True):
    uid: str


class _PodStats(Model, frozen=True):
    pod_ref: _PodReference
    containers: tuple[_ContainerStats, ...] = ()


class StatsSummary(Model, frozen=True):
    """The part of stats/summary that is read."""

    pods: tuple[_PodStats, ...] = ()

    @property
    def usage(self) -> Usage:
        return self._by_pod(lambda container: container.memory.usage_bytes, 1)

    @property
    def cpu_usage(self) -> Usage:
        return self._by_pod(lambda container: container.cpu.usage_nano_cores, NANOCORES_PER_MILLICORE)

    def _by_pod(self, read: Callable[[_ContainerStats], int | None], unit: int) -> Usage:
        by_pod = {
            pod.pod_ref.uid: {
                container.name: -(-used // unit)
                for container in pod.containers
                if (used := read(container)) is not None
            }
            for pod in self.pods
        }
        return {uid: containers for uid, containers in by_pod.items() if containers}


class _ContainerMetrics(Model, frozen=True):
    name: str
    usage: ResourceList = {}


class _PodMetrics(Model, frozen=True):
    metadata: Metadata
    containers: tuple[_ContainerMetrics, ...] = ()


def add_metrics(snapshot: Snapshot, documents: Iterable[Document]) -> None:
    """Turn PodMetrics into usage, on nodes whose kubelet gave none."""
    by_node: dict[str, Usage] = {}
    cpu_by_node: dict[str, Usage] = {}
    for document in documents:
        try:
            metrics = from_plain(document.plain, _PodMetrics)
        except InputError as error:
            subject = f"{document.kind} {document.plain['metadata']['name']}"
            fault = error.within(file=document.file, subject=subject)
            snapshot.warnings.append(f"An object is left out: {fault}")
            continue
        pod = snapshot.pods.get(f"{metrics.metadata.namespace}/{metrics.metadata.name}")
        if pod and pod.spec.node_name:
            by_node.setdefault(pod.spec.node_name, {})[pod.uid] = {
                each.name: each.usage[MEMORY].value for each in metrics.containers if MEMORY in each.usage
            }
            if cpu := {each.name: each.usage[CPU].milli for each in metrics.containers if CPU in each.usage}:
                cpu_by_node.setdefault(pod.spec.node_name, {})[pod.uid] = cpu
    for node, usage in by_node.items():
        files = snapshot.node_files.get(node, NodeFiles())
        if not files.memory_usage:
            snapshot.node_files[node] = replace(
                files, memory_usage=usage, cpu_usage=cpu_by_node.get(node, {}), usage_is_lower_bound=True
            )
