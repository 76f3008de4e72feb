"""Keeps Python's garbage collector from visiting a large cluster's objects again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 1 << 30


@contextmanager
def seldom_collecting(objects_between_collections: int = _NEVER) -> Iterator[None]:
    """Only the collector frees a simulated kubelet, so it must run, but only over young objects."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(objects_between_collections, _NEVER, _NEVER)
    try:
        yield
    finally:
        # This moves the young objects to the oldest generation, or they would all be collected at once.
        gc.freeze()
        gc.set_threshold(*thresholds)
        gc.unfreeze()
