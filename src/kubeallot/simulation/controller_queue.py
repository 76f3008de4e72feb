"""What the controllers of one cluster state have yet to react to, and what they have done."""

from kubeallot.api.forkable import ForkableDict
from kubeallot.api.pod import Pod


class ControllerQueue:
    """Only changes that were made through verbs are queued. The snapshot is taken to be at rest."""

    def __init__(self) -> None:
        # By UID, the deleted pods that have a controller and no replacement yet.
        self.departed: dict[str, Pod] = {}
        # By the UID of a deleted pod, the pod that was created in its place.
        self.replacements: ForkableDict[str, Pod] = ForkableDict()

    def fork(self) -> "ControllerQueue":
        twin = ControllerQueue()
        twin.departed, twin.replacements = self.departed.copy(), self.replacements.fork()
        return twin

    def note_deletion(self, pod: Pod) -> None:
        if pod.metadata.controller:
            self.departed[pod.uid] = pod

    def note_replacement(self, old: Pod, new: Pod) -> None:
        self.departed.pop(old.uid, None)
        self.replacements[old.uid] = new
