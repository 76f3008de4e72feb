"""How many replicas get in, when they are dealt to the nodes in turn."""

from collections import deque
from collections.abc import Sequence

import msgspec

from kubeallot.api.errors import Refusal
from kubeallot.questions.fit.placer import Placement, Placer, Site
from kubeallot.questions.fit.subject import DAEMON_SET


class Spread(msgspec.Struct):
    # By name, the nodes that were offered a replica.
    sites: dict[str, Site] = {}
    # By node, the replica that it turned away.
    stops: dict[str, Placement] = {}
    placed: int = 0
    refusal: Refusal | None = None


def spread_replicas(placer: Placer, nodes: Sequence[str], wanted: int) -> Spread:
    """The placer's quotas and devices are used up by it. A DaemonSet gets at most one pod on a node."""
    spread, turns = Spread(), deque(nodes)
    while turns and spread.placed < wanted:
        pod = placer.create(placer.subject.pod, spread.placed)
        if isinstance(pod, Refusal):
            spread.refusal = pod
            break
        name = turns.popleft()
        if name not in spread.sites:
            spread.sites[name] = placer.site(name)
        placement = spread.sites[name].offer(pod)
        if placement.refusal:
            spread.stops[name] = placement
            if placement.devices.is_error:
                # It ends every later attempt of the scheduler too, on whichever node.
                break
            continue
        placer.rules.charge(None, pod)
        placer.devices.hold(pod, placement.devices)
        spread.placed += 1
        if placer.subject.kind != DAEMON_SET:
            turns.append(name)
    return spread
