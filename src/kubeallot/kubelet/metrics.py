"""The kubelet's resize metrics, as plain counters for a collector to read."""

import bisect
import threading

import msgspec

from kubeallot.api.pod import CRITICAL_PRIORITY, RESIZABLE, Pod, Resources

Labels = tuple[tuple[str, str], ...]


class Metric(msgspec.Struct, frozen=True):
    name: str
    kind: str
    help: str
    buckets: tuple[int, ...] = ()


REQUESTED = Metric(
    "kubelet_container_requested_resizes_total", "counter", "Changes asked of a container's CPU or memory."
)
DURATION = Metric(
    "kubelet_pod_resize_duration_milliseconds",
    "histogram",
    "Time taken by one attempt to actuate a resize.",
    (10, 50, 100, 500, 1000, 2000, 5000, 10000, 20000, 30000, 60000, 120000, 300000, 600000),
)
PENDING = Metric("kubelet_pod_pending_resizes", "gauge", "Pods whose resize is Deferred or Infeasible.")
IN_PROGRESS = Metric("kubelet_pod_in_progress_resizes", "gauge", "Pods whose resize is being actuated.")
INFEASIBLE = Metric("kubelet_pod_infeasible_resizes_total", "counter", "Resizes judged Infeasible.")
DEFERRED_ACCEPTED = Metric(
    "kubelet_pod_deferred_accepted_resizes_total", "counter", "Resizes accepted after being Deferred."
)
DEFERRED_DURATION = Metric(
    "kubelet_pod_deferred_resize_duration_seconds",
    "histogram",
    "Time that a resize spent Deferred.",
    (5, 10, 15, 20, 30, 45, 60, 90, 120, 150, 180, 300, 600, 1200, 1800, 3600),
)
ALL = (REQUESTED, DURATION, PENDING, IN_PROGRESS, INFEASIBLE, DEFERRED_ACCEPTED, DEFERRED_DURATION)


class Histogram(msgspec.Struct):
    # Not cumulative; the last one is for values above every bucket.
    counts: list[int]
    total: float = 0.0


class Metrics:
    """Series by metric name, then labels. Safe to share between kubelets, which then add up."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: dict[tuple[str, Labels], int] = {}
        self._histograms: dict[tuple[str, Labels], Histogram] = {}

    def add(self, metric: Metric, labels: Labels = (), amount: int = 1) -> None:
        with self._lock:
            key = metric.name, labels
            self._values[key] = self._values.get(key, 0) + amount

    def observe(self, metric: Metric, labels: Labels, value: float) -> None:
        with self._lock:
            histogram = self._histograms.get((metric.name, labels))
            if histogram is None:
                histogram = self._histograms[metric.name, labels] = Histogram([0] * (len(metric.buckets) + 1))
            histogram.counts[bisect.bisect_left(metric.buckets, value)] += 1
            histogram.total += value

    def values(self, metric: Metric) -> dict[Labels, int]:
        with self._lock:
            return {labels: value for (name, labels), value in self._values.items() if name == metric.name}

    def histograms(self, metric: Metric) -> dict[Labels, Histogram]:
        with self._lock:
            return {
                labels: Histogram(list(histogram.counts), histogram.total)
                for (name, labels), histogram in self._histograms.items()
                if name == metric.name
            }

    def count_requested_changes(self, old: Pod, new: Pod) -> bool:
        """Count each container's CPU and memory changes, and say whether there were any."""
        changed = False
        for before, after in zip(old.spec.all_containers, new.spec.all_containers, strict=False):
            if before.resources is not after.resources:
                for labels in _changes(before.resources, after.resources):
                    self.add(REQUESTED, labels)
                    changed = True
        return changed


def _changes(before: Resources, after: Resources) -> list[Labels]:
    changes: list[Labels] = []
    for requirement, old, new in (
        ("requests", before.requests, after.requests),
        ("limits", before.limits, after.limits),
    ):
        for resource in RESIZABLE:
            was = old[resource].nano if resource in old else 0
            now = new[resource].nano if resource in new else 0
            if was != now:
                direction = "increase" if now > was else "decrease"
                operation = "add" if not was else "remove" if not now else direction
                changes.append(
                    (("operation", operation), ("requirement", requirement), ("resource", resource))
                )
    return changes


def priority_bucket(pod: Pod) -> str:
    floors = (
        (CRITICAL_PRIORITY, "system-critical"),
        (100_000, "high"),
        (1, "medium"),
        (0, "normal"),
        (-999, "low"),
    )
    return next((bucket for floor, bucket in floors if (pod.spec.priority or 0) >= floor), "very-low")
