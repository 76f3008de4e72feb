"""An estimate of who gets the capacity that is freed while several resizes wait.

It only proposes: sums are quick enough to try thousands of ways, and the engine then runs the one chosen.
"""

from collections.abc import Iterable

from kubeallot.api.pod import Pod
from kubeallot.api.requests import add_to
from kubeallot.kubelet.node_info import PODS, NodeUnits, demand
from kubeallot.remedies.neighbour_search import Freeing
from kubeallot.simulation.node import SimulatedNode


class QueueEstimate:
    def __init__(self, node: SimulatedNode, pod: Pod) -> None:
        """The pod's resize is in the node's queue."""
        manager = node.manager
        self._uid = pod.uid
        self._free = node.free()
        # What each resize that lacks only free capacity would add, in the order of a pass.
        self._growths: dict[str, NodeUnits] = {}
        for uid in manager.pending:
            waiter = node.pods.get(uid)
            if waiter and (uid == pod.uid or manager.shortages(waiter) or not manager.preview(waiter)):
                held, asked = manager.requested_by(uid), {PODS: 1, **demand(waiter)}
                self._growths[uid] = {
                    name: amount - held.get(name, 0)
                    for name, amount in asked.items()
                    if amount and name in self._free
                }

    @property
    def rivals(self) -> int:
        return len(self._growths.keys() - {self._uid})

    def missing_after(self, freeings: Iterable[Freeing]) -> NodeUnits:
        """What the pod still lacks when these come one by one, each followed by a pass."""
        free, waiting = dict(self._free), dict(self._growths)
        for uid, freed in freeings:
            add_to(free, freed)
            if waiting.pop(uid, None) is None:
                # A rival that was served meanwhile leaves with what it gained.
                add_to(free, self._growths.get(uid, {}))
            for waiter, growth in list(waiting.items()):
                if all(amount <= free[name] for name, amount in growth.items()):
                    if waiter == self._uid:
                        return {}
                    add_to(free, {name: -amount for name, amount in waiting.pop(waiter).items()})
        own = self._growths.get(self._uid, {})
        return {name: amount - free[name] for name, amount in own.items() if amount > free[name]}
