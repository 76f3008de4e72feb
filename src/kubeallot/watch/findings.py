"""Asks `why` and `status` about the cluster, and tells which findings have appeared or cleared."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator

import msgspec

from kubeallot.api.codec import to_json, to_plain
from kubeallot.api.meta import format_time, parse_time
from kubeallot.api.pod import DEFERRED, INFEASIBLE, Pod
from kubeallot.questions.records import Symptom, record_of
from kubeallot.questions.status.drift import template_drift
from kubeallot.questions.status.resizes import IN_PROGRESS
from kubeallot.questions.why.answer import findings
from kubeallot.questions.why.results import Finding
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.unhealthy_devices import unhealthy_devices

ERROR = "Error"
RESIZE_STATES = (DEFERRED, INFEASIBLE, IN_PROGRESS, ERROR)
# Every new pod is Pending for a moment. Without a word from a scheduler, it is reported after this long.
_NEW_POD_SECONDS = 30


class Census(msgspec.Struct, kw_only=True):
    """What one scan counted."""

    time: float = 0.0
    findings: Counter[tuple[Symptom, str]] = msgspec.field(default_factory=Counter)
    # The pods behind those findings.
    pods: Counter[tuple[Symptom, str]] = msgspec.field(default_factory=Counter)
    # By state, when each open resize entered it.
    resizes: dict[str, list[float]] = {}
    unhealthy_devices: Counter[str] = msgspec.field(default_factory=Counter)
    drifted_workloads: int = 0


class Reporter:
    def __init__(self, write_line: Callable[[bytes], None], namespace: str | None = None) -> None:
        """With a namespace, other namespaces and the nodes' own troubles are left out."""
        self._namespace = namespace
        # None until the first scan has ended.
        self.census: Census | None = None
        self._write_line = write_line
        self._open: dict[str, Finding] = {}

    async def scan(self, cluster: Cluster, now: float) -> None:
        """It lets other tasks run after each finding, so the cluster must be one that nothing changes."""
        snapshot, found = cluster.snapshot, {}
        # `why` takes an input without any of these for a mistake, but a new cluster is like that.
        has_objects = snapshot.pods or snapshot.nodes or snapshot.workloads
        for finding in findings(cluster, self._namespace) if has_objects else ():
            if not _is_new_pod(finding, now):
                found[finding.key] = finding
            await asyncio.sleep(0)
        pods = [pod for pod in snapshot.pods.values() if self._namespace in (None, pod.metadata.namespace)]
        census = Census(time=now, drifted_workloads=len(template_drift(snapshot, pods)))
        for each in found.values():
            census.findings[each.symptom, each.cause] += 1
            census.pods[each.symptom, each.cause] += len(each.pods)
        for state, since in _open_resizes(pods, now):
            census.resizes.setdefault(state, []).append(since)
        for node in () if self._namespace else snapshot.nodes.values():
            census.unhealthy_devices.update(unhealthy_devices(node))
        earlier, self._open, self.census = self._open, found, census
        for key, finding in earlier.items():
            if key not in found:
                self._write("cleared", finding, now)
        for key, finding in found.items():
            if key not in earlier:
                self._write("appeared", finding, now)

    def _write(self, event: str, finding: Finding, now: float) -> None:
        self._write_line(to_json({"time": format_time(int(now)), "event": event, **to_plain(finding)}))


def _is_new_pod(finding: Finding, now: float) -> bool:
    is_unanswered = finding.symptom is Symptom.PENDING and not finding.message
    return is_unanswered and now - parse_time(finding.since) < _NEW_POD_SECONDS


def _open_resizes(pods: list[Pod], now: float) -> Iterator[tuple[str, float]]:
    for pod in pods:
        record = record_of(pod) if pod.status.is_resizing else None
        if record and record.symptom is Symptom.OPEN_RESIZE:
            state = record.reason or IN_PROGRESS
            yield state if state in RESIZE_STATES else ERROR, parse_time(record.since) or now
