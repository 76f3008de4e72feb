"""The answer of `plan`."""

from enum import StrEnum

from kubeallot.answers.results import Action, Answer, Result
from kubeallot.questions.status.answer import Room
from kubeallot.simulation.resizes import Verdict

ROLLOUT_NOTE = "This changes pods, not their templates: the next rollout undoes it."


class PlannedResize(Result, kw_only=True):
    # Where the change was asked for, such as `sizes.csv line 4`.
    origins: list[str] = []
    # The numbers of its steps: two where the resize is split.
    steps: list[int] = []
    # Why the pod's VerticalPodAutoscaler would evict it; empty if it would not.
    vpa_eviction: str = ""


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


class Ending(StrEnum):
    NOT_SENT = "NotSent"
    # And not yet seen to end.
    SENT = "Sent"
    DONE = "Done"
    SKIPPED = "Skipped"
    # From the prediction.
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


class Plan(Answer, kw_only=True):
    summary: Summary
    # One a pod, by namespace and name.
    results: list[PlannedResize]
    steps: list[Step]
    # The nodes that hold one of the pods, by name.
    nodes: list[NodeRoom]
    skipped: list[Skipped] = []

    @property
    def goes_through(self) -> bool:
        found_all = not any(each.not_found for each in self.skipped)
        return found_all and all(each.verdict.is_yes for each in self.results)
