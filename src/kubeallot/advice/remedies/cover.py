"""The fewest pods whose room covers a shortage."""

from collections.abc import Mapping

from kubeallot.kubelet.ledger import NodeUnits

# Far more than a full node needs. Past it, the best cover found so far stands.
_MOST_STEPS = 200_000


def fewest_covering(offers: Mapping[str, NodeUnits], missing: NodeUnits) -> list[str] | None:
    """Keys of `offers`, or None if all together fall short. Each is then the smallest that will do."""
    if _left(missing, *offers.values()):
        return None

    def usefulness(key: str) -> float:
        return sum(min(offers[key].get(name, 0) / amount, 1) for name, amount in missing.items())

    ordered = sorted((key for key in offers if usefulness(key)), key=lambda key: (-usefulness(key), key))
    return _with_smallest(_Search(offers).fewest(ordered, missing), offers, missing)


def _left(missing: NodeUnits, *given: NodeUnits) -> NodeUnits:
    remains = {name: amount - sum(each.get(name, 0) for each in given) for name, amount in missing.items()}
    return {name: amount for name, amount in remains.items() if amount > 0}


class _Search:
    """Branch and bound. Its first descent is the greedy answer."""

    def __init__(self, offers: Mapping[str, NodeUnits]) -> None:
        self._offers = offers
        self._steps = 0

    def fewest(self, keys: list[str], missing: NodeUnits) -> list[str]:
        best = keys
        while best and (better := self._within(len(best) - 1, keys, missing)) is not None:
            best = better
        return best

    def _within(self, most: int, keys: list[str], missing: NodeUnits) -> list[str] | None:
        if not missing:
            return []
        for index, key in enumerate(keys):
            self._steps += len(keys) - index
            if self._steps > _MOST_STEPS or not self._could_cover(most, keys[index:], missing):
                return None
            rest = self._within(most - 1, keys[index + 1 :], _left(missing, self._offers[key]))
            if rest is not None:
                return [key, *rest]
        return None

    def _could_cover(self, most: int, keys: list[str], missing: NodeUnits) -> bool:
        return all(
            sum(sorted((self._offers[key].get(name, 0) for key in keys), reverse=True)[:most]) >= amount
            for name, amount in missing.items()
        )


def _with_smallest(chosen: list[str], offers: Mapping[str, NodeUnits], missing: NodeUnits) -> list[str]:
    def size(key: str) -> tuple[float, str]:
        return sum(offers[key].get(name, 0) / amount for name, amount in missing.items()), key

    for index in range(len(chosen)):
        others = chosen[:index] + chosen[index + 1 :]
        need = _left(missing, *(offers[key] for key in others))
        chosen[index] = min(
            (key for key in offers if key not in others and not _left(need, offers[key])), key=size
        )
    return sorted(chosen)
