"""The metrics of `watch`. No label holds the name of a pod, node or namespace, so their number is bounded."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from kubeallot.questions.records import Symptom
from kubeallot.watch.findings import RESIZE_STATES, Census
from kubeallot.watch.outcomes import CheckKind, Doubt, PredictionOutcome

if TYPE_CHECKING:
    from kubeallot.watch.watcher import Watcher

# A resize counts under the greatest age that it has reached.
_AGES = {"0s": 0, "5m": 300, "1h": 3600, "1d": 86_400}
_MOST_RESOURCES = 20


class WatchCollector(Collector):
    def __init__(self, watcher: "Watcher") -> None:
        self._watcher = watcher

    def collect(self) -> Iterator[Metric]:
        watcher = self._watcher
        checker, objects = watcher.checker, watcher.view.state.objects
        yield _counter(
            "kubeallot_predictions",
            "Predictions by how they compared with what the kubelet or scheduler reported.",
            ("kind", "outcome"),
            {(kind, each): checker.outcomes[kind, each] for kind in CheckKind for each in PredictionOutcome},
        )
        yield _counter(
            "kubeallot_unknown_predictions",
            "Predictions that could not be compared, by the reason.",
            ("kind", "reason"),
            {(kind, each): checker.doubts[kind, each] for kind in CheckKind for each in Doubt},
        )
        yield _counter(
            "kubeallot_watch_api_requests",
            "Requests by HTTP status; 0 is no answer.",
            ("code",),
            {(status,): count for status, count in watcher.client.answers.items()},
        )
        for name, text, value in (
            ("stale", "1 while the view may be behind the API server.", int(bool(watcher.health_problem))),
            ("nodes", "Nodes in the view.", len(objects.nodes)),
            ("pods", "Pods in the view.", len(objects.pods)),
            ("unreadable_objects", "Objects that are left out of the view.", len(watcher.view.unreadable)),
            ("open_checks", "Predictions that have yet to be compared.", checker.open_checks),
        ):
            yield GaugeMetricFamily(f"kubeallot_watch_{name}", text, value)
        # Before the first scan these are absent, since a zero would say that nothing is wrong.
        if census := watcher.reporter.census:
            yield from _of_census(census, time.time())


def _of_census(census: Census, now: float) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "kubeallot_watch_last_scan_timestamp_seconds", "When the findings were last worked out.", census.time
    )
    ages = Counter({(state, age): 0 for state in RESIZE_STATES for age in _AGES})
    for state, times in census.resizes.items():
        ages.update((state, _age(now - since)) for since in times)
    yield _gauge("kubeallot_open_resizes", "Open resizes by state and least age.", ("state", "age"), ages)
    yield _gauge(
        "kubeallot_oldest_open_resize_seconds",
        "How long the oldest open resize has been in each state.",
        ("state",),
        {(state,): max(now - min(census.resizes.get(state, [now])), 0) for state in RESIZE_STATES},
    )
    for name, text, symptom in (
        ("kubeallot_pending_pods", "Pods without a node, by cause.", Symptom.PENDING),
        ("kubeallot_rejected_pods", "Pods that their kubelet rejected, by cause.", Symptom.REJECTED),
    ):
        counts = {(cause,): count for (each, cause), count in census.pods.items() if each is symptom}
        yield _gauge(name, text, ("cause",), counts)
    yield _gauge(
        "kubeallot_findings", "What `kubeallot why -A` finds.", ("symptom", "cause"), census.findings
    )
    ranked = census.unhealthy_devices.most_common()
    devices = {(resource,): count for resource, count in ranked[:_MOST_RESOURCES]}
    if rest := ranked[_MOST_RESOURCES:]:
        devices["other",] = sum(count for _, count in rest)
    yield _gauge(
        "kubeallot_unhealthy_devices", "Unhealthy devices of device plugins.", ("resource",), devices
    )
    yield GaugeMetricFamily(
        "kubeallot_drifted_workloads",
        "Workloads with a pod whose CPU or memory differs from the template.",
        census.drifted_workloads,
    )


def _age(seconds: float) -> str:
    return next((name for name, least in reversed(_AGES.items()) if seconds >= least), "0s")


def _gauge(name: str, text: str, labels: Iterable[str], values: Mapping[Any, float]) -> Metric:
    return _filled(GaugeMetricFamily(name, text, labels=list(labels)), values)


def _counter(name: str, text: str, labels: Iterable[str], values: Mapping[Any, float]) -> Metric:
    return _filled(CounterMetricFamily(name, text, labels=list(labels)), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[Any, float]) -> Metric:
    for labels, value in sorted(values.items()):
        family.add_metric([str(each) for each in labels], value)
    return family
