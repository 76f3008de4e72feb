"""Serves `/metrics` and `/healthz`."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from itertools import accumulate

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from kubeallot.api.errors import InputError
from kubeallot.fleet.fleet import Fleet
from kubeallot.kubelet import metrics

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


class _FleetCollector(Collector):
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


@asynccontextmanager
async def serving(fleet: Fleet, host: str, port: int) -> AsyncIterator[str]:
    """Yields the URL. Port 0 is any free one."""
    registry = CollectorRegistry()
    registry.register(_FleetCollector(fleet))
    ProcessCollector(registry=registry)

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path == "/metrics":
            return web.Response(body=generate_latest(registry), headers={"Content-Type": _TEXT_FORMAT})
        if request.path == "/healthz":
            health_problem = fleet.health_problem
            return web.Response(status=503 if health_problem else 200, text=health_problem or "ok")
        return web.Response(status=404, text="There are /metrics and /healthz.")

    runner = web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot listen on {host} port {port}: {error}", subject="--listen") from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
