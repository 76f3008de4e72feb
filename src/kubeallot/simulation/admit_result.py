"""A simulated kubelet's answer about a new pod."""

import msgspec

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Pod
from kubeallot.topology.outcome import Admission


class AdmitResult(msgspec.Struct, frozen=True):
    """What a kubelet made of a new pod."""

    # With the reason and message of the pod's status.
    refusal: Refusal | None
    # The resource managers' own answer. The kubelet asks them before it checks the node's totals.
    admission: Admission
    # A refusal of theirs that rested on guessed assignments, and was therefore set aside.
    doubt: Admission | None = None
    # Whether the facts in `admission` are those of an empty machine.
    was_judged_alone: bool = False
    # The pods that the kubelet killed to admit a critical one.
    victims: tuple[Pod, ...] = ()

    @property
    def is_clear(self) -> bool:
        """Whether the pod gets in beyond doubt, and at nobody's cost."""
        return not (self.refusal or self.doubt or self.victims)
