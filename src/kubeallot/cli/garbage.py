"""Keeps Python's garbage collector from visiting a large cluster's objects again and again."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_NEVER = 1 << 30
_MOST_WORTH_VISITING = 100_000


def collecting_at_each_report(progress: Callable[[int, int], None] | None) -> Callable[[int, int], None]:
    """Collect young objects whenever a piece of work ends, while they are still in the processor's cache.

    A large piece leaves mostly results, which are not worth a visit. It waits for `seldom_collecting` to end.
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
    """Keep objects from being freed one by one when a command returns, since the process ends then anyway."""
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
