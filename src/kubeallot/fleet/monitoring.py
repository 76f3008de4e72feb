"""The metrics of a fleet: the kubelet's resize metrics, and its own."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from kubeallot.fleet.fleet import Fleet
from kubeallot.kubelet import metrics


class FleetCollector(Collector):
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def collect(self) -> Iterator[Metric]:
        for metric in metrics.ALL:
            yield self._kubelet_family(metric)
        yield from self._own_families()

    def _kubelet_family(self, metric: metrics.Metric) -> Metric:
        """The sum over all nodes."""
        source = self._fleet.metrics
        family = Metric(metric.name.removesuffix("_total"), metric.help, metric.kind)
        # A kubelet shows a series without labels from the start.
        start: dict[metrics.Labels, int] = {(): 0} if metric is metrics.IN_PROGRESS else {}
        for labels, value in (start | source.values(metric)).items():
            family.add_sample(metric.name, dict(labels), value)
        for labels, histogram in source.histograms(metric).items():
            bounds = [*map(str, metric.buckets), "+Inf"]
            for bound, count in zip(bounds, accumulate(histogram.counts), strict=True):
                family.add_sample(f"{metric.name}_bucket", dict(labels, le=bound), count)
            family.add_sample(f"{metric.name}_sum", dict(labels), histogram.total)
            family.add_sample(f"{metric.name}_count", dict(labels), sum(histogram.counts))
        return family

    def _own_families(self) -> Iterator[Metric]:
        fleet = self._fleet
        yield GaugeMetricFamily("kubeallot_fleet_nodes", "Nodes that this process runs.", len(fleet.nodes))
        yield GaugeMetricFamily("kubeallot_fleet_pods", "Pods bound to them.", fleet.pod_count)
        yield GaugeMetricFamily(
            "kubeallot_fleet_longest_lease_gap_seconds",
            "The longest time between two renewals of a node's lease.",
            fleet.leases.longest_gap,
        )
        waiting = GaugeMetricFamily("kubeallot_fleet_queued_writes", "Writes not yet made.", labels=["queue"])
        for queue in fleet.queues:
            waiting.add_metric([queue.topic], len(queue))
        yield waiting
        answers = CounterMetricFamily(
            "kubeallot_fleet_api_requests", "Requests by HTTP status; 0 is no answer.", labels=["code"]
        )
        for status, count in sorted(fleet.client.answers.items()):
            answers.add_metric([str(status)], count)
        yield answers
