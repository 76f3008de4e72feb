"""Finds the winner among all combinations of hints without visiting them."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, reduce
from operator import add, and_, mul, or_, sub

from kubeallot.topology.hints import (
    Hints,
    Mask,
    MaskRule,
    Masks,
    TopologyHint,
    all_masks,
    mask_of,
    narrowest,
    nodes_of,
    of_width,
)

# Chooses among masks of one width.
TieBreak = Callable[[Collection[Mask]], Mask]


def merge_preferred(lists: Sequence[Hints], nodes: Sequence[int], tie_break: TieBreak) -> TopologyHint | None:
    """The narrowest mask that every resource prefers, if there is one."""
    if not lists:
        return TopologyHint(mask_of(nodes), preferred=True)
    agreed = frozenset.intersection(*(hints.preferred for hints in lists))
    if not agreed:
        return None
    return TopologyHint(tie_break(narrowest(agreed)), preferred=True)


def merge_unpreferred(lists: Sequence[Hints], nodes: Sequence[int], tie_break: TieBreak) -> TopologyHint:
    """The intersection nearest in width to what the most demanding resource needs, narrower ones first."""
    offers = tuple(
        each.masks if isinstance(each.masks, MaskRule) else frozenset(each.masks)
        for each in lists
        if each.masks
    )
    best = _nearest_intersections(offers, mask_of(nodes)) if offers else None
    return TopologyHint(tie_break(best) if best else mask_of(nodes))


# The nodes of a pool often have the same free resources, and this is the one step that visits every mask.
@lru_cache(maxsize=64)
def _nearest_intersections(offers: tuple[Masks, ...], machine: Mask) -> frozenset[Mask]:
    listed = {offer: set(offer) for offer in set(offers)}
    spans = {offer: reduce(or_, masks) for offer, masks in listed.items()}
    # A node that one resource never names is in no intersection.
    common = reduce(and_, spans.values(), machine)
    narrowed = {
        offer: masks if spans[offer] == common else {mask & common for mask in masks}
        for offer, masks in listed.items()
    }
    reachable = _intersections([narrowed[offer] for offer in offers], nodes_of(common))
    target = max(min(map(int.bit_count, masks)) for masks in listed.values())
    widths = set(map(int.bit_count, reachable))
    return of_width(
        reachable, max((each for each in widths if each <= target), default=min(widths, default=0))
    )


def _intersections(offers: Sequence[Collection[Mask]], nodes: Sequence[int]) -> list[Mask]:
    """Every non-empty intersection of one mask from each offer.

    The combinations whose intersection includes a set are as many as the product, over the offers, of the
    masks that include it. Inclusion and exclusion turns that into the number that give exactly that set.
    """
    masks = all_masks(nodes)
    including = [1] * len(masks)
    counts: Sequence[int] = ()
    for index, offer in enumerate(offers):
        # Memory and each size of huge page make the same offer.
        if index == 0 or offer is not offers[index - 1]:
            counts = _over_supersets([mask in offer for mask in masks], add)
        including = list(map(mul, including, counts))
    return [mask for mask, ways in zip(masks, _over_supersets(including, sub), strict=True) if mask and ways]


def _over_supersets(values: Sequence[int], combine: Callable[[int, int], int]) -> Sequence[int]:
    """With `add`, each set gets the sum over its supersets; `sub` undoes that."""
    # A round deals with the lowest bit of the index and rotates it to the top, so the order comes back.
    for _ in range(len(values).bit_length() - 1):
        lacking, having = values[::2], values[1::2]
        values = [*map(combine, lacking, having), *having]
    return values
