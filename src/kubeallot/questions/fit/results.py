"""The answers of `fit`."""

from enum import StrEnum

from kubeallot.answers.results import Answer, Result
from kubeallot.questions.devices import DeviceAnswer
from kubeallot.questions.numa_map import NumaMap


class Stage(StrEnum):
    """The parts that a new pod has to get past, in their order."""

    API_SERVER = "apiServer"
    SCHEDULER = "scheduler"
    KUBELET = "kubelet"


class Precision(StrEnum):
    """How much the input tells of where the node would pin the pod."""

    EXACT = "exact"
    # From NodeResourceTopology.
    APPROXIMATE = "approximate"
    # `assumptions` says what could not be checked.
    UNCHECKED = "unchecked"


class Stop(Answer, kw_only=True):
    """Why no further replica gets in."""

    stopped_by: Stage
    reason: str
    message: str


class FitResult(Result, kw_only=True):
    """One pod on one node. `containers` also has `numaNodes`, and `devices` with a plugin's ids."""

    # The kind of the pod or workload that `pod` names.
    kind: str = "Pod"
    stopped_by: Stage | None = None
    # The scheduler's filters pass, and the kubelet rejects the pod, or its next replica.
    flagged: bool = False
    precision: Precision = Precision.EXACT
    # No kubelet runs with this node's files, so none was asked. `explanation` has the reason.
    unusable: bool = False
    # Quantities by resource: what the pod asks for in all.
    requests: dict[str, str] = {}
    # Of those resources, what the node has free before the pod comes. Empty if no kubelet was asked.
    free: dict[str, str] = {}
    # The devices for the pod's claims, or why there are none.
    claims: DeviceAnswer | None = None
    # The map includes the pod if it is admitted.
    numa_map: NumaMap | None = None
    # Where replicas were asked for: how many new ones this node takes, and why no more, if it was tried.
    replicas: int | None = None
    next_replica: Stop | None = None
    # From 1: the node that the scheduler chooses comes first, and the others by how close they came.
    rank: int = 0


class Scheduling(Answer, kw_only=True):
    """What the scheduler does with one pod."""

    # None if the pod gets no node at once.
    node: str | None = None
    # The nodes with the top score, if there are several. The real scheduler picks among them at random.
    tied: list[str] = []
    # The message of the pod's PodScheduled condition, if it gets no node.
    message: str | None = None
    nominated_node: str | None = None
    # As `namespace/name`, the pods that it preempts on the nominated node.
    victims: list[str] = []


class Replicas(Answer, kw_only=True):
    wanted: int
    # The replicas that run already and stay.
    running: int
    # How many replicas get in, including those that run already.
    admitted: int
    # The API server's refusal of the next replica. A node's rejection is in that node's result.
    refused: Stop | None = None
    # The scheduler's message for the first one that it cannot place.
    message: str | None = None
    # As `namespace/name`, the pods that the scheduler preempts for those that get in.
    victims: list[str] = []


class FitSummary(Answer, kw_only=True):
    """One pod or workload over all nodes."""

    kind: str
    namespace: str
    pod: str
    # Counts of nodes.
    nodes: int
    admitting: int
    flagged: int
    unusable: int = 0
    replicas: Replicas | None = None
    # None if the pod never reaches the scheduler, because it is refused or names its node.
    scheduling: Scheduling | None = None

    @property
    def is_yes(self) -> bool:
        return self.replicas.admitted >= self.replicas.wanted if self.replicas else self.admitting > 0


class Fit(Answer, kw_only=True):
    results: list[FitResult]
    summaries: list[FitSummary]
