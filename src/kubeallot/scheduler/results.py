"""What the scheduler answers."""

from collections.abc import Sequence

import msgspec

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.dra.device_fit import DeviceFit

NO_DEVICES = DeviceFit()


class NodeFit(msgspec.Struct, frozen=True):
    """One pod on one node."""

    # Every plugin that refuses the node, in the scheduler's order. `figures["filter"]` is the plugin's name.
    filters: tuple[Refusal, ...] = ()
    # Devices are looked for only if all other filters pass.
    devices: DeviceFit = NO_DEVICES

    @property
    def refusal(self) -> Refusal | None:
        return self.filters[0] if self.filters else None


class Decision(msgspec.Struct, frozen=True):
    """The outcome of one scheduling cycle. `node` is None, and `message` says why, if the pod gets none."""

    node: str | None = None
    message: str = ""
    # All nodes with the top score, if there are several. `node` is the first by name.
    tied: Sequence[str] = ()
    # The node where the pod waits for its victims to go, whether it is nominated now or was before.
    nominated_node: str | None = None
    # The pods that the scheduler deletes. It waits for those in `terminating_victims` too.
    victims: tuple[Pod, ...] = ()
    devices: DeviceFit = NO_DEVICES
    # Whether the scheduler reports SchedulerError, and not Unschedulable.
    is_error: bool = False
    warnings: tuple[str, ...] = ()
    # What this decision rests on. `Scheduler.assumptions` has those that hold for the pod on any node.
    assumptions: tuple[str, ...] = ()
    # The pods that have to go as well, and that were terminating already.
    terminating_victims: tuple[Pod, ...] = ()
