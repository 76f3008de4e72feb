"""Keeps Python's garbage collector from visiting a large cluster's objects again and again."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_NEVER = 1 << 30
_MOST_WORTH_VISITING = 100_000


def collecting_at_each_report(progress: Callable[[int, int], None] | None) -> Callable[[int, int], None]:
    """Return a progress callback that also collects the young objects. Use it within `seldom_collecting`.

    Progress is reported when a group of resizes is planned. The group's simulated kubelets are garbage then,
    and still in the processor's cache. A very large group leaves mostly results, which cannot be freed, so
    its objects are frozen until `seldom_collecting` ends.
    """

    def report(done: int, total: int) -> None:
        if gc.get_count()[0] < _MOST_WORTH_VISITING:
            gc.collect(0)
        else:
            gc.freeze()
        if progress:
            progress(done, total)

    return report


def leave_to_collector(*objects: object) -> None:
    """Put objects in a reference cycle, so that they are not freed one by one when a command returns.

    That would take long for a large cluster, and the process is about to end anyway.
    """
    cycle: list[object] = [objects]
    cycle.append(cycle)


@contextmanager
def seldom_collecting(objects_between_collections: int = _NEVER) -> Iterator[None]:
    """Only the collector frees a simulated kubelet, so it must run, but only over young objects."""
    thresholds, was_enabled = gc.get_threshold(), gc.isenabled()
    if objects_between_collections == _NEVER:
        # This also spares `collector_paused` from counting the frozen objects, one by one.
        gc.disable()
    gc.freeze()
    gc.set_threshold(objects_between_collections, _NEVER, _NEVER)
    try:
        yield
    finally:
        # This moves the young objects to the oldest generation, or they would all be collected at once.
        gc.freeze()
        gc.set_threshold(*thresholds)
        gc.unfreeze()
        if was_enabled:
            gc.enable()
