"""The answers of `why`."""

from kubeallot.answers.results import Answer, Result
from kubeallot.questions.devices import DeviceAnswer
from kubeallot.questions.records import Symptom
from kubeallot.simulation.resizes import Verdict


class RecordedEvent(Answer, kw_only=True):
    # The kind and the name of the object that it is about, such as Pod/web-0.
    about: str
    reason: str
    message: str
    count: int = 1
    last_seen: str | None = None


class Replayed(Answer, kw_only=True):
    """The engine's answer for the cluster as the input shows it."""

    verdict: Verdict
    reason: str = ""
    message: str = ""
    # Where a Pending pod would go, at once or after preempting the finding's `preempts`.
    node: str = ""


class ExcludedNodes(Answer, kw_only=True):
    """The nodes that one rule of the scheduler keeps a Pending pod from."""

    # The scheduler's plugin, and its words.
    filter: str
    message: str
    count: int
    # The closest first. A long list is cut, and `count` has the full number.
    nodes: list[str]
    explanation: str


class NextStep(Answer, kw_only=True):
    """Something to collect, look at or try. Unlike a remedy, it was not run through the engine."""

    text: str
    command: str = ""


class Finding(Result, kw_only=True):
    """One cause, with all the pods that suffer from it.

    `reason`, `message` and `verdict` are what the cluster recorded. `pod` is the one of `pods` that was
    replayed, or else the name of the workload, claim or node that `kind` says the finding is about.
    """

    symptom: Symptom
    # One of a small fixed set of words, fit for a metric's label.
    cause: str = "Unknown"
    # It stays the same for as long as the same pods or their replacements have the same trouble.
    key: str = ""
    kind: str = "Pod"
    # The controller at the top of the pods' owners, such as deploy/web.
    workload: str = ""
    pods: list[str] = []
    nodes: list[str] = []
    since: str | None = None
    events: list[RecordedEvent] = []
    # True if the engine gives the recorded answer, False if it gives another, None if the input cannot tell.
    reproduced: bool | None = None
    replayed: Replayed | None = None
    # How the replay differs from the record, or why there was none, with the likely reason.
    difference: str = ""
    excluded: list[ExcludedNodes] = []
    closest_node: str = ""
    claims: DeviceAnswer | None = None
    next_steps: list[NextStep] = []


class Why(Answer, kw_only=True):
    # The worst comes first.
    results: list[Finding]
    # What was looked at, such as "deploy/web in namespace shop".
    scope: str
    # Where one namespace was listed: the others that have pods in trouble.
    other_namespaces: list[str] = []
    assumptions: list[str] = []
