"""What the scheduler and a kubelet made of a pod."""

import msgspec

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.scheduler.results import Decision, NodeFit
from kubeallot.simulation.admit_result import AdmitResult
from kubeallot.simulation.restored_node import RestoredNode


class NodeAnswer(msgspec.Struct, frozen=True):
    """How far one pod gets on one node."""

    pod: Pod
    node: str
    fit: NodeFit
    # Both are None if the pod never reaches the kubelet. Otherwise `kubelet` has the pod on it.
    admit_result: AdmitResult | None = None
    kubelet: RestoredNode | None = None

    @property
    def refusal(self) -> Refusal | None:
        return self.admit_result.refusal if self.admit_result else self.fit.refusal


class Placement(msgspec.Struct, frozen=True):
    """What became of one pod that the scheduler was given."""

    pod: Pod
    # The last one, which is made after the victims have gone.
    decision: Decision
    # The pods that the scheduler preempted for it.
    victims: tuple[Pod, ...] = ()
    # None if the pod got no node.
    admit_result: AdmitResult | None = None

    @property
    def is_running(self) -> bool:
        return self.admit_result is not None and self.admit_result.refusal is None
