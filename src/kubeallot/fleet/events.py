"""Writes the kubelet's Events. A repeated event raises the count of the earlier one."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from kubeallot.api.meta import format_time
from kubeallot.api.pod import Pod
from kubeallot.client.rest.client import MERGE_PATCH, Client
from kubeallot.client.rest.failures import CONFLICT, NOT_FOUND, ApiError, warn
from kubeallot.fleet.work_queue import WorkQueue
from kubeallot.kubelet.events import Event

_WORKERS = 12
# The number of different events that are remembered for each pod.
_MOST_REMEMBERED = 32
# A name has 253 characters, of which the time takes up to 17.
_LONGEST_STEM = 236


class Series(msgspec.Struct, eq=False, gc=False):
    """The occurrences of one event. Its count is written whole, so a repeated request does no harm."""

    first_ns: int
    count: int = 0
    is_created: bool = False
    # The last occurrence, until it is written.
    unwritten: dict[str, Any] | None = None


# A pod's event series, by the hash of their content. The one that occurred last is at the end.
EventHistory = dict[int, Series]


class EventWriter:
    def __init__(self, client: Client, permit: Callable[[], Awaitable[None]]) -> None:
        self._client = client
        self._last_ns = 0
        self.queue = WorkQueue("events", self._write, permit, _WORKERS)

    def record(self, event: Event, history: EventHistory) -> None:
        # The time is in the name, which must be unique and gives the order in a list.
        now = self._last_ns = max(time.time_ns(), self._last_ns + 1)
        message = event.message
        key = hash((event.type, event.reason, event.container, message))
        series = history[key] = history.pop(key, Series(now))
        if len(history) > _MOST_REMEMBERED:
            del history[next(iter(history))]
        series.count += 1
        series.unwritten = _event_object(event, message, series, now)
        self.queue.add(series)

    async def _write(self, series: Series) -> None:
        if (occurrence := series.unwritten) is None:
            return
        try:
            await self._send(series, occurrence)
        except ApiError as error:
            if error.is_transient or error.status == CONFLICT:
                raise
            # Like a kubelet, give up on an Event that is refused, for example in a terminating namespace.
            warn("writing events", error)
        if series.unwritten is occurrence:
            series.unwritten = None

    async def _send(self, series: Series, body: dict[str, Any]) -> None:
        events = f"/api/v1/namespaces/{body['involvedObject']['namespace']}/events"
        if series.is_created:
            tally = {key: body[key] for key in ("count", "lastTimestamp")}
            try:
                await self._client.request(
                    "PATCH", f"{events}/{body['metadata']['name']}", tally, MERGE_PATCH
                )
                return
            except ApiError as error:
                # Events expire after an hour.
                if error.status != NOT_FOUND:
                    raise
        # This is set before the request, so that a retry after a lost answer patches the Event.
        series.is_created = True
        await self._client.request("POST", events, body)


def _event_object(event: Event, message: str, series: Series, now_ns: int) -> dict[str, Any]:
    pod = event.pod
    return {
        "metadata": {"name": f"{pod.name[:_LONGEST_STEM].rstrip('-.')}.{series.first_ns:x}"},
        "involvedObject": _reference(pod, event.container),
        "type": event.type,
        "reason": event.reason,
        "message": message,
        "source": {"component": "kubelet", "host": pod.spec.node_name},
        "reportingComponent": "kubelet",
        "reportingInstance": pod.spec.node_name,
        "firstTimestamp": format_time(series.first_ns // 10**9),
        "lastTimestamp": format_time(now_ns // 10**9),
        "count": series.count,
    }


def _reference(pod: Pod, container: str) -> dict[str, str]:
    reference = {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": pod.namespace,
        "name": pod.name,
        "uid": pod.uid,
        "resourceVersion": pod.metadata.resource_version,
    }
    if container:
        is_init = any(each.name == container for each in pod.spec.init_containers)
        reference["fieldPath"] = f"spec.{'initContainers' if is_init else 'containers'}{{{container}}}"
    return reference
