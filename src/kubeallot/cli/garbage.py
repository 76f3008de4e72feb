"""Keeps Python's garbage collector from visiting a large cluster's objects again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 1 << 30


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
