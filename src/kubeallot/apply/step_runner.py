"""Sends one step to a live cluster and watches how it ends. Several threads use one runner at once."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping

from kubeallot.api.codec import from_plain
from kubeallot.api.disruption_budget import PodDisruptionBudget
from kubeallot.api.kinds import DISRUPTION_BUDGET
from kubeallot.api.pod import RESIZE_PENDING, Pod
from kubeallot.api.readiness import is_ready
from kubeallot.apply.observation import has_changed, is_ready_again, restart_surprises, standing
from kubeallot.client.kubectl import Kubectl, ServerError, decode_reply, path_segment
from kubeallot.questions.plan.results import Applied, Ending, Step
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.resizes import Verdict

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 1.0


class Interrupted(Exception):
    """The run is over. The step stays as it was last noted."""


class StepRunner:
    def __init__(
        self,
        kubectl: Kubectl,
        cluster: Cluster,
        predicted: Mapping[int, Pod],
        *,
        seconds: float,
        on_news: Callable[[Applied], None],
    ) -> None:
        """`cluster` is what the plan was made from. Each wait of a step may take `seconds`."""
        self.interrupted = threading.Event()
        self._kubectl = kubectl
        self._cluster = cluster
        self._predicted = predicted
        self._seconds = seconds
        self._on_news = on_news
        # By `namespace/name`, each pod as it was last written.
        self._written: dict[str, Pod] = {}
        # By step number, the pod just before that step.
        self._before: dict[int, Pod] = {}
        self._lock = threading.Lock()
        # By number, the steps that passed their budgets and whose pod was not yet seen to be unready. A
        # budget's status does not count these yet.
        self._uncounted: dict[int, Step] = {}

    def note(
        self, applied: Applied, ending: Ending, detail: str = "", verdict: Verdict | None = None
    ) -> None:
        with self._lock:
            applied.ending, applied.detail, applied.verdict = ending, detail, verdict
            if ending is not Ending.SENT:
                self._uncounted.pop(applied.step, None)
            self._on_news(applied)

    def send(self, step: Step, applied: Applied) -> None:
        if budget := self._budget_that_objects(step):
            self.note(applied, Ending.SKIPPED, f"the PodDisruptionBudget {budget} now allows no disruption")
            return
        for _ in self._polls(self._seconds):
            pod = self._unchanged_pod(step)
            if pod is None:
                self.note(applied, Ending.SKIPPED, "the pod has changed or gone since it was read")
                return
            if step.restarts and step.ready_seconds is None and is_ready(pod):
                detail = "the pod has become Ready since it was read, so its restart is now a disruption"
                self.note(applied, Ending.SKIPPED, detail)
                return
            self._before[step.number] = pod
            # With its version, the patch cannot land on a pod that changed after this look.
            patch = {"metadata": {"resourceVersion": pod.metadata.resource_version}, **(step.patch or {})}
            if self.interrupted.is_set():
                raise Interrupted
            # Should the run end during the request, the patch may well have arrived.
            applied.ending = Ending.SENT
            try:
                self._written[pod.full_name] = self._kubectl.resize_pod(step.namespace, step.pod, patch)
            except ServerError as error:
                applied.ending, message = Ending.NOT_SENT, error.problem
                waits_for_quota = step.needs_freed_quota and "exceeded quota" in message
                if error.reason in ("Conflict", "NotFound") or waits_for_quota:
                    continue
                break
            self.note(applied, Ending.SENT)
            return
        self.note(applied, Ending.DIFFERENT, message, Verdict.REFUSED)

    def watch(self, step: Step, applied: Applied, *, is_patient: bool = True) -> None:
        """Deferred and in progress are states on the way, so they count only once time is up."""
        predicted = self._predicted[step.number]
        knows_config = self._cluster.files(step.node).config is not None
        for _ in self._polls(self._seconds if is_patient else 0):
            pod = self._unchanged_pod(step)
            if pod is None:
                self.note(applied, Ending.DIFFERENT, "the pod changed or went away after the step was sent")
                return
            verdict, message = standing(pod, predicted, knows_config=knows_config)
            if verdict is Verdict.ACCEPTED:
                self._finish(step, applied, pod)
                return
            pending = pod.status.condition(RESIZE_PENDING)
            # Without a generation, an Infeasible condition may be that of an earlier size.
            if verdict is Verdict.INFEASIBLE and pending and pending.observed_generation:
                break
        self.note(applied, Ending.DIFFERENT, message or f"not in status after {self._seconds:g} s", verdict)

    def _finish(self, step: Step, applied: Applied, pod: Pod) -> None:
        detail = ", ".join(restart_surprises(self._before[step.number], pod, step.restarts))
        if not detail and step.ready_seconds is not None and not self._stays_ready(step, step.ready_seconds):
            detail = f"the pod is not Ready again after {self._seconds:g} s"
        self.note(applied, Ending.DIFFERENT if detail else Ending.DONE, detail, Verdict.ACCEPTED)

    def _stays_ready(self, step: Step, ready_seconds: int) -> bool:
        """Wait until the pod has been Ready without a break for this long."""
        since, last_seen = 0.0, None
        for _ in self._polls(self._seconds + ready_seconds):
            pod = self._unchanged_pod(step)
            if pod is None:
                return False
            if not is_ready_again(self._before[step.number], pod, step.restarts):
                last_seen = None
                continue
            # A break between two looks shows in the condition's time or in a restart count.
            seen = (
                pod.status.condition("Ready"),
                [each.restart_count for each in pod.status.all_container_statuses],
            )
            if seen != last_seen:
                since, last_seen = time.monotonic(), seen
            if time.monotonic() - since >= ready_seconds:
                return True
        return False

    def _unchanged_pod(self, step: Step) -> Pod | None:
        name = f"{step.namespace}/{step.pod}"
        pod = self._kubectl.get_pod(step.namespace, step.pod)
        if pod is None or has_changed(pod, self._written.get(name) or self._cluster.snapshot.pods[name]):
            return None
        if not is_ready(pod):
            with self._lock:
                self._uncounted.pop(step.number, None)
        return pod

    def _budget_that_objects(self, step: Step) -> str:
        """Wait until the step's budgets allow a disruption. Other pods may have failed since the plan."""
        objecting = ""
        for _ in self._polls(self._seconds) if step.budgets else ():
            allowed = {name: self._disruptions_allowed(step.namespace, name) for name in step.budgets}
            with self._lock:
                others = [each for each in self._uncounted.values() if each.namespace == step.namespace]
                for objecting, count in allowed.items():
                    if count is not None and count <= sum(objecting in each.budgets for each in others):
                        break
                else:
                    self._uncounted[step.number] = step
                    return ""
        return objecting

    def _disruptions_allowed(self, namespace: str, name: str) -> int | None:
        """Return None for a budget that is gone, may not be read, or has no status from its controller."""
        # It is listed by name, so that the right to read a cluster is enough.
        selector = f"metadata.name={name}"
        try:
            reply = self._kubectl.get(DISRUPTION_BUDGET.path(path_segment(namespace)), fieldSelector=selector)
        except ServerError as error:
            if error.reason == "Forbidden":
                return None
            raise
        found = from_plain(decode_reply(reply, dict).get("items") or [], list[PodDisruptionBudget])
        status = found[0].status if found else None
        return status.disruptions_allowed if status and status.observed_generation else None

    def _polls(self, seconds: float) -> Iterator[None]:
        """Yield at least once, and then with growing pauses until the time is up."""
        pause, deadline = _FIRST_PAUSE_SECONDS, time.monotonic() + seconds
        yield
        while (left := deadline - time.monotonic()) > 0:
            if self.interrupted.wait(min(pause, left)):
                raise Interrupted
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            yield
