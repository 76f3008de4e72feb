"""The fewest pods whose requests cover a shortage."""

import math
from collections.abc import Mapping

from kubeallot.kubelet.node_info import NodeUnits

Offers = Mapping[str, NodeUnits]

# Past this many steps of the search, the best cover found so far stands.
_MOST_STEPS = 50_000
# Several resources are weighed against each other in this many ways.
_WEIGHINGS = 16
_BLEND = "weighted sum"


def fewest_covering(offers: Offers, missing: NodeUnits) -> list[str] | None:
    """Return keys of `offers`, preferring earlier ones, or None if all together fall short."""
    if _left(missing, *offers.values()):
        return None
    if len(missing) > 1:
        return _with_preferred(_fewest_for_several(offers, missing), offers, missing)
    return _with_preferred(
        _first_that_cover(_largest_first(offers, *missing), offers, missing), offers, missing
    )


def _left(missing: NodeUnits, *given: NodeUnits) -> NodeUnits:
    remains = {name: amount - sum(each.get(name, 0) for each in given) for name, amount in missing.items()}
    return {name: amount for name, amount in remains.items() if amount > 0}


def _largest_first(offers: Offers, resource: str) -> list[str]:
    return sorted(offers, key=lambda key: (-offers[key].get(resource, 0), key))


def _first_that_cover(keys: list[str], offers: Offers, missing: NodeUnits) -> list[str]:
    count = 0
    while missing:
        missing, count = _left(missing, offers[keys[count]]), count + 1
    return keys[:count]


def _fewest_for_several(offers: Offers, missing: NodeUnits) -> list[str]:
    """A cover also covers any weighted sum of the resources. That gives a first guess and a lower bound."""
    guesses, searches = [], []
    for weight in range(1, _WEIGHINGS):
        blended, whole = _with_blend(offers, missing, weight)
        keys = _largest_first(blended, _BLEND)
        guesses.append(_first_that_cover(keys, offers, missing))
        at_least = len(_first_that_cover(keys, blended, {_BLEND: whole}))
        searches.append((at_least, -len(guesses[-1]), keys, blended, whole))
    _, _, keys, blended, whole = max(searches, key=lambda search: search[:2])
    best, search = min(guesses, key=len), _Search(blended)
    while (better := search.within(len(best) - 1, keys, {**missing, _BLEND: whole})) is not None:
        best = better
    return best


def _with_blend(offers: Offers, missing: NodeUnits, first_weight: int) -> tuple[Offers, int]:
    """Add the weighted sum to each offer as one more resource. Also return how much of it is missing."""
    scale = math.prod(missing.values())
    weights = dict.fromkeys(missing, _WEIGHINGS - first_weight) | {min(missing): first_weight}

    def blend(offer: NodeUnits) -> int:
        return sum(
            weights[name] * min(offer.get(name, 0), amount) * (scale // amount)
            for name, amount in missing.items()
        )

    return {key: {**offer, _BLEND: blend(offer)} for key, offer in offers.items()}, blend(missing)


class _Search:
    """A branch-and-bound search for a cover with at most a given number of pods."""

    def __init__(self, offers: Offers) -> None:
        self._offers = offers
        self._steps = 0

    def within(self, most: int, keys: list[str], missing: NodeUnits) -> list[str] | None:
        if not missing:
            return []
        for index, key in enumerate(keys):
            self._steps += len(keys) - index
            if self._steps > _MOST_STEPS or not self._could_cover(most, keys[index:], missing):
                return None
            rest = self.within(most - 1, keys[index + 1 :], _left(missing, self._offers[key]))
            if rest is not None:
                return [key, *rest]
        return None

    def _could_cover(self, most: int, keys: list[str], missing: NodeUnits) -> bool:
        return all(
            sum(sorted((self._offers[key].get(name, 0) for key in keys), reverse=True)[:most]) >= amount
            for name, amount in missing.items()
        )


def _with_preferred(chosen: list[str], offers: Offers, missing: NodeUnits) -> list[str]:
    """Swap each chosen key for the earliest one in `offers` that will do in its place."""
    kept = set(chosen)
    for key in chosen:
        kept.remove(key)
        need = _left(missing, *(offers[other] for other in kept)).items()
        kept.add(
            next(
                each
                for each in offers
                if each not in kept and all(offers[each].get(name, 0) >= amount for name, amount in need)
            )
        )
    return [key for key in offers if key in kept]


def smallest_first(offers: Offers, missing: NodeUnits) -> dict[str, NodeUnits]:
    """Order the offers by how much of the shortage each covers. Equal ones keep their order."""

    def share(key: str) -> float:
        return sum(offers[key].get(name, 0) / amount for name, amount in missing.items())

    return {key: offers[key] for key in sorted(offers, key=share)}
