"""The one search for the largest size that gets through, for a resize and for a new pod alike."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

# A whole size, in whatever form the caller tries it.
S = TypeVar("S")


class Scale(NamedTuple, Generic[S]):
    """The sizes that one resource can take, in equal steps from 0 up to the size that was asked for."""

    # The step that stands for the size that was asked for.
    steps: int
    # It returns the given size with this resource at the given step.
    at: Callable[[S, int], S]
    # The lowest step that is of any use.
    least: int = 0


def largest_size(asked: S, scales: Sequence[Scale[S]], passes: Callable[[S], bool]) -> S | None:
    """Lower each resource in turn as little as possible, while the later ones are held at their least.

    The search bisects, so it relies on a smaller size passing wherever a larger one does. Step 0 is taken to
    pass without being tried. It returns None if a resource cannot even get its least.
    """
    size = asked
    for position, scale in enumerate(scales, 1):
        later = scales[position:]

        def passes_at(
            step: int, size: S = size, scale: Scale[S] = scale, later: Sequence[Scale[S]] = later
        ) -> bool:
            tried = size if step == scale.steps else scale.at(size, step)
            for each in later:
                tried = each.at(tried, each.least)
            return passes(tried)

        if passes_at(scale.steps):
            continue
        step = _last_that_passes(scale.steps, passes_at)
        if step < scale.least:
            return None
        size = scale.at(size, step)
    return size


def _last_that_passes(refused: int, passes: Callable[[int], bool]) -> int:
    allowed = 0
    while refused - allowed > 1:
        middle = (allowed + refused) // 2
        allowed, refused = (middle, refused) if passes(middle) else (allowed, middle)
    return allowed
