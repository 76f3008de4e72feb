"""Decides which of a plan's steps may be under way, and runs those side by side.

It keeps nothing between runs. Every step leaves its pod at a valid size, and a new plan starts from there.
Only the calling thread decides. Each step is sent and watched in a thread of its own.
"""

import heapq
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from kubeallot.apply.step_runner import Interrupted, StepRunner
from kubeallot.questions.plan.results import Applied, Ending, Plan, Step
from kubeallot.simulation.resizes import Verdict

# After an interruption, requests that are under way get this long to return.
_GRACE_SECONDS = 3.0
_SIGNAL_CHECK_SECONDS = 0.1


class Applier:
    def __init__(self, plan: Plan, runner: StepRunner, *, most_at_once: int, stop_after: int) -> None:
        """Nothing more is sent once `stop_after` steps have ended otherwise than predicted."""
        self._steps = {step.number: step for step in plan.steps if step.send}
        # By number, for every step. It says how far each has come, also after an interruption.
        self.applied = {
            number: Applied(step=number, namespace=step.namespace, pod=step.pod, ending=Ending.NOT_SENT)
            for number, step in self._steps.items()
        }
        self._runner = runner
        self._most_at_once = most_at_once
        self._failures_left = stop_after
        self._threads: dict[int, threading.Thread] = {}
        self._returned: queue.SimpleQueue[tuple[int, BaseException | None]] = queue.SimpleQueue()
        # By step: how many things it still waits for, the steps that wait for its end, those that wait
        # only for it to be sent, and the Deferred steps that it lets complete.
        self._open: dict[int, int] = {}
        self._after_end: dict[int, list[int]] = {}
        self._after_sending: dict[int, list[int]] = {}
        self._completes: dict[int, list[int]] = {}
        self._link()
        # A heap, so that steps start in the plan's order as far as they can.
        self._ready = [number for number, count in self._open.items() if not count]

    def _link(self) -> None:
        deferred: dict[str, list[Step]] = {}
        for number, step in self._steps.items():
            early = [each for each in deferred.get(step.node, ()) if (each.deferred_until or 0) >= number]
            self._open[number] = len(step.after) + len(early)
            for earlier in step.after:
                self._after_end.setdefault(earlier, []).append(number)
            for each in early:
                self._after_sending.setdefault(each.number, []).append(number)
            if step.deferred_until:
                deferred[step.node] = [*early, step]
                self._completes.setdefault(step.deferred_until, []).append(number)

    @property
    def has_stopped_early(self) -> bool:
        return self._failures_left <= 0 and any(
            each.ending is Ending.NOT_SENT for each in self.applied.values()
        )

    def run(self) -> None:
        try:
            while self._start_what_is_ready():
                number, error = self._next_returned()
                del self._threads[number]
                if error:
                    raise error
                self._follow_up(number)
            # These are Deferred steps whose shrink was never sent.
            for number, applied in self.applied.items():
                if applied.ending is Ending.SENT:
                    self._runner.watch(self._steps[number], applied, is_patient=False)
        finally:
            self._runner.interrupted.set()
            deadline = time.monotonic() + _GRACE_SECONDS
            for thread in self._threads.values():
                thread.join(max(deadline - time.monotonic(), 0))

    def _next_returned(self) -> tuple[int, BaseException | None]:
        """A signal that lands on another thread does not end a wait, so this one is made of short ones."""
        while True:
            with suppress(queue.Empty):
                return self._returned.get(timeout=_SIGNAL_CHECK_SECONDS)

    def _start_what_is_ready(self) -> bool:
        """Return whether any step is under way."""
        while self._ready and len(self._threads) < self._most_at_once:
            step = self._steps[heapq.heappop(self._ready)]
            applied = self.applied[step.number]
            if applied.ending is Ending.SENT:
                self._start(step, self._watch_deferred)
            elif self._failures_left <= 0:
                continue
            elif unmet := [each for each in step.after if not self._has_completed(each)]:
                self._runner.note(
                    applied, Ending.SKIPPED, f"it needs step {unmet[0]}, which did not complete"
                )
                self._follow_up(step.number)
            else:
                self._start(step, self._send)
        return bool(self._threads)

    def _has_completed(self, number: int) -> bool:
        """A step with a surprising restart has freed its capacity, but its pod may not be Ready."""
        applied = self.applied[number]
        has_new_size = applied.verdict is Verdict.ACCEPTED
        return applied.ending is Ending.DONE or (has_new_size and self._steps[number].ready_seconds is None)

    def _send(self, step: Step, applied: Applied) -> None:
        self._runner.send(step, applied)
        if applied.ending is Ending.SENT and not step.deferred_until:
            self._runner.watch(step, applied)

    def _watch_deferred(self, step: Step, applied: Applied) -> None:
        shrink = self.applied[step.deferred_until or step.number]
        self._runner.watch(step, applied, is_patient=shrink.verdict is Verdict.ACCEPTED)

    def _start(self, step: Step, work: Callable[[Step, Applied], None]) -> None:
        def run() -> None:
            try:
                work(step, self.applied[step.number])
            except Interrupted:
                return
            except BaseException as error:
                self._returned.put((step.number, error))
            else:
                self._returned.put((step.number, None))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        self._threads[step.number] = thread

    def _follow_up(self, number: int) -> None:
        ending, released = self.applied[number].ending, self._after_sending.pop(number, [])
        if ending is not Ending.SENT:
            self._failures_left -= ending is Ending.DIFFERENT
            released += self._after_end.pop(number, [])
            for deferred in self._completes.pop(number, ()):
                if self.applied[deferred].ending is Ending.SENT:
                    heapq.heappush(self._ready, deferred)
        for later in released:
            self._open[later] -= 1
            if not self._open[later]:
                heapq.heappush(self._ready, later)
