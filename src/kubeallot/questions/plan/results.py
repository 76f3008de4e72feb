"""The answer of `plan`."""

from enum import StrEnum

from kubeallot.answers.results import Action, Answer, Result
from kubeallot.questions.node_resources import Room
from kubeallot.simulation.resizes import Verdict

ROLLOUT_NOTE = "This changes pods, not their templates: the next rollout undoes it. --emit patches templates."


class PlannedResize(Result, kw_only=True):
    # Where the change was asked for, such as `sizes.csv line 4`.
    origins: list[str] = []
    # The numbers of its steps: two where the resize is split.
    steps: list[int] = []
    # Why the pod's VerticalPodAutoscaler would evict it; empty if it would not.
    vpa_eviction: str = ""
    # The workload at the top of its owners, such as `deploy/web`, or else `pod/NAME`.
    workload: str = ""
    # Why a disruption budget keeps its resize from being sent; empty if none does.
    held_back: str = ""
    # If it does not go through: the first pod that fails for the same cause, as `namespace/name`.
    same_cause_as: str = ""
    # If it is Deferred: each resource of which the node has too little free. The message names only one.
    short_of: tuple[str, ...] = ()


class Step(Action, kw_only=True):
    # From 1, in the order of sending.
    number: int
    node: str
    # `whole`, or for a split resize `shrink` and then `rest`.
    part: str
    verdict: Verdict
    # Whether `--apply` and `--script` send it. Those that they do not come last.
    send: bool
    # Earlier steps that must show in their pods' status before this one is sent.
    after: list[int] = []
    # Whether it uses quota that one of those frees, which the quota controller books a moment later.
    needs_freed_quota: bool = False
    # The containers that it restarts, each with the restart count that the pod's status then shows.
    restarts: dict[str, int] = {}
    # The disruption budgets that must allow a disruption when it is sent.
    budgets: list[str] = []
    # If it restarts a Ready pod, it is done only once the pod has been Ready again for this many seconds.
    ready_seconds: int | None = None
    # It is sent early, so that the scheduler counts its new size, and stays Deferred until this later step.
    deferred_until: int | None = None


class Skipped(Answer, kw_only=True):
    """A change that leads to no resize."""

    origin: str
    target: str
    reason: str
    # Whether it names something that is not there, as opposed to having nothing to do.
    not_found: bool = False


class NodeRoom(Answer, kw_only=True):
    name: str
    before: Room
    after: Room


class NodesFreed(Answer, kw_only=True):
    before: int
    after: int
    # The nodes that make up `after`.
    nodes: list[str] = []


class PendingPod(Answer, kw_only=True):
    """A pod that has no node when the plan begins."""

    namespace: str
    pod: str
    # The node that it starts on. It is empty if the pod stays Pending.
    node: str = ""
    explanation: str
    # The running pods that the scheduler deletes for it, as `namespace/name`.
    preempts: list[str] = []


class HpaEffect(Answer, kw_only=True):
    """What the plan does to one utilization metric of a HorizontalPodAutoscaler."""

    namespace: str
    name: str
    workload: str
    resource: str
    # Empty for a metric over all containers.
    container: str = ""
    # In percent of the requests: the target today, and the one at which it would scale as it does today.
    target: int
    equivalent_target: int
    replicas: int
    estimated_replicas: int
    explanation: str


class Summary(Answer, kw_only=True):
    pods: int
    # Only those that occur.
    verdicts: dict[Verdict, int]
    split_pods: int
    restarted_pods: int
    restarted_containers: int
    # By the modes that the pods' VPAs have; and if every pod had one in InPlaceOrRecreate.
    vpa_evictions: int
    evictions_if_in_place_or_recreate: int
    # Requests, as quantities of `cpu` and `memory`: given back, and newly taken, by the steps that are sent.
    freed: dict[str, str]
    added: dict[str, str]
    # The growth that Deferred resizes wait for.
    waiting: dict[str, str]
    # The pods whose resize is not sent because a disruption budget does not allow their restart.
    held_back: int = 0
    # Only where it was asked for: how many nodes could be drained together, before and after the plan.
    nodes_freed: NodesFreed | None = None


class Ending(StrEnum):
    NOT_SENT = "NotSent"
    # It was sent, and was not yet seen to end.
    SENT = "Sent"
    DONE = "Done"
    SKIPPED = "Skipped"
    # It ended otherwise than predicted.
    DIFFERENT = "Different"


class Applied(Answer, kw_only=True):
    """What became of a step in a live cluster."""

    step: int
    namespace: str
    pod: str
    ending: Ending
    # As the cluster showed it, if it showed any.
    verdict: Verdict | None = None
    detail: str = ""


class EmittedPatch(Answer, kw_only=True):
    namespace: str
    workload: str
    file: str
    # `Completes` or `Stalls`, as `rollout` has it. It is empty if the input lacks the workload.
    rollout: str = ""
    # Why it stalls.
    explanation: str = ""
    warnings: list[str] = []


class Emitted(Answer, kw_only=True):
    """What `--emit` wrote."""

    folder: str
    patches: list[EmittedPatch]
    warnings: list[str] = []
    assumptions: list[str] = []


class Plan(Answer, kw_only=True):
    summary: Summary
    # One a pod, by namespace and name.
    results: list[PlannedResize]
    steps: list[Step]
    # The nodes that hold one of the pods, by name.
    nodes: list[NodeRoom]
    skipped: list[Skipped] = []
    pending_pods: list[PendingPod] = []
    hpas: list[HpaEffect] = []

    @property
    def goes_through(self) -> bool:
        found_all = not any(each.not_found for each in self.skipped)
        sends_all = all(step.send for step in self.steps)
        return found_all and sends_all and all(each.verdict.is_yes for each in self.results)
