"""Sends a plan's steps to a live cluster, and watches how each ends.

It keeps nothing between runs. Every step leaves its pod at a valid size, and a new plan starts from there.
"""

import time
from collections.abc import Callable, Iterator, Mapping

from kubeallot.api.pod import RESIZE_PENDING, Pod
from kubeallot.apply.observation import has_changed, restart_surprises, standing
from kubeallot.client.kubectl import Kubectl, ServerError
from kubeallot.questions.plan.results import Applied, Ending, Plan, Step
from kubeallot.simulation.resizes import Verdict

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2.0


class Applier:
    def __init__(
        self,
        kubectl: Kubectl,
        plan: Plan,
        pods: Mapping[str, Pod],
        *,
        seconds: float,
        on_news: Callable[[Applied], None],
    ) -> None:
        """`pods` are those that the plan was made from. A step has `seconds` to show in status."""
        self._steps = {step.number: step for step in plan.steps if step.send}
        # By number, for every step: also after an interruption this says how far each has come.
        self.applied = {
            number: Applied(step=number, namespace=step.namespace, pod=step.pod, ending=Ending.NOT_SENT)
            for number, step in self._steps.items()
        }
        self._kubectl = kubectl
        self._seconds = seconds
        self._on_news = on_news
        # By `namespace/name`: each pod as last read or written, and as it was before its first step.
        self._known = {name: pods[name] for name in map(_name, self._steps.values())}
        self._at_first: dict[str, Pod] = {}
        # The containers that should have restarted, by the number of their pod's last step.
        self._restarts = {
            max(sent): result.restarts
            for result in plan.results
            if (sent := [number for number in result.steps if number in self._steps])
        }
        # By node. A step may wait in the kubelet's queue for a later one, so the latest sets the deadline.
        self._deadlines: dict[str, float] = {}

    def run(self) -> None:
        for step in self._steps.values():
            unmet = [number for number in step.after if not self._has_completed(self._steps[number])]
            if unmet:
                self._note(step, Ending.SKIPPED, f"it needs step {unmet[0]}, which did not complete")
            else:
                self._send(step)
        for step in self._steps.values():
            self._has_completed(step)

    def _note(self, step: Step, ending: Ending, detail: str = "", verdict: Verdict | None = None) -> None:
        applied = self.applied[step.number]
        applied.ending, applied.detail, applied.verdict = ending, detail, verdict
        self._on_news(applied)

    def _send(self, step: Step) -> None:
        name = _name(step)
        for _ in _polls(time.monotonic() + self._seconds):
            pod = self._kubectl.get_pod(step.namespace, step.pod)
            if pod is None or has_changed(pod, self._known[name]):
                self._note(
                    step, Ending.SKIPPED, f"the pod {'has changed' if pod else 'has gone'} since it was read"
                )
                return
            self._at_first.setdefault(name, pod)
            # With its version, the patch cannot land on a pod that changed after this look.
            patch = {"metadata": {"resourceVersion": pod.metadata.resource_version}, **(step.patch or {})}
            try:
                self._known[name] = self._kubectl.resize_pod(step.namespace, step.pod, patch)
            except ServerError as error:
                message = error.problem
                if error.reason in ("Conflict", "NotFound") or (
                    step.needs_freed_quota and "exceeded quota" in message
                ):
                    continue
                break
            self._deadlines[step.node] = time.monotonic() + self._seconds
            self._note(step, Ending.SENT)
            return
        self._note(step, Ending.DIFFERENT, message, Verdict.REFUSED)

    def _has_completed(self, step: Step) -> bool:
        if self.applied[step.number].ending is Ending.SENT:
            self._watch(step)
        return self.applied[step.number].verdict is Verdict.ACCEPTED

    def _watch(self, step: Step) -> None:
        """Deferred and in progress are states on the way, so they count only once time is up."""
        name = _name(step)
        for _ in _polls(self._deadlines[step.node]):
            pod = self._kubectl.get_pod(step.namespace, step.pod)
            if pod is None or has_changed(pod, self._known[name]):
                self._note(step, Ending.DIFFERENT, "the pod changed or went away after the step was sent")
                return
            verdict, message = standing(pod)
            if verdict is Verdict.ACCEPTED:
                predicted = self._restarts.get(step.number)
                surprises = (
                    [] if predicted is None else restart_surprises(self._at_first[name], pod, predicted)
                )
                self._note(
                    step, Ending.DIFFERENT if surprises else Ending.DONE, ", ".join(surprises), verdict
                )
                return
            pending = pod.status.condition(RESIZE_PENDING)
            # Without a generation, an Infeasible condition may be that of an earlier size.
            if verdict is Verdict.INFEASIBLE and pending and pending.observed_generation:
                break
        self._note(step, Ending.DIFFERENT, message or f"not in status after {self._seconds:g} s", verdict)


def _name(step: Step) -> str:
    return f"{step.namespace}/{step.pod}"


def _polls(deadline: float) -> Iterator[None]:
    """At least one turn, with growing pauses between turns."""
    pause = _FIRST_PAUSE_SECONDS
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
        yield
