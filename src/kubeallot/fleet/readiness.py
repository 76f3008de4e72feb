"""Keeps a container unready for as long after each start as its pod's annotation says."""

import asyncio
import math
import time
from collections.abc import Callable

from kubeallot.api.pod import PodStatus
from kubeallot.fleet.tracked_pod import ContainerRun, TrackedPod


def time_readiness(tracked: TrackedPod, status: PodStatus, write_pod: Callable[[TrackedPod], None]) -> None:
    """Note which running containers are not Ready yet, and set a timer for each.

    An instance of a container that the API already shows as Ready stays so, whatever the annotation says now.
    """
    earlier = tracked.cancel_readiness_timers()
    for each in status.all_container_statuses:
        seconds = tracked.injected.ready_seconds.get(each.name)
        if not seconds or not each.state.running:
            continue
        shown = tracked.api_status.container(each.name)
        if shown and shown.ready and shown.restart_count == each.restart_count:
            continue
        run = earlier.get(each.name)
        if run is None or run.restart_count != each.restart_count:
            run = ContainerRun(each.restart_count, tracked.start_time(each.name, each.restart_count))
        remaining = run.started + seconds - time.time()
        if remaining <= 0:
            continue
        tracked.unready[each.name] = run
        if math.isfinite(remaining):
            loop = asyncio.get_running_loop()
            run.timer = loop.call_later(remaining, _become_ready, tracked, each.name, write_pod)


def _become_ready(tracked: TrackedPod, name: str, write_pod: Callable[[TrackedPod], None]) -> None:
    del tracked.unready[name]
    write_pod(tracked)
