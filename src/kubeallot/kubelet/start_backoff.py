"""Retries a start that the runtime refused, after 10 seconds at first and at most after 5 minutes."""

from collections.abc import Callable, Mapping

import msgspec

from kubeallot.api.pod import Pod
from kubeallot.kubelet import events
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.runtime import WHOLE_POD, ContainerReport, RunState, RuntimeFailure, StillWorking

FIRST_DELAY_SECONDS = 10
LONGEST_DELAY_SECONDS = 300


class _Retry(msgspec.Struct, frozen=True):
    due: float
    # The last wait after a failure. It is 0 if the runtime has only been slow.
    delay: float
    # The restart count of the instance that this start replaces, if there is one.
    replaces: int | None


class StartBackoff:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        # By pod UID, then by container name or WHOLE_POD for the sandbox. An inner dict is replaced and
        # never changed, so that a forked kubelet can share it.
        self._retries: dict[str, dict[str, _Retry]] = {}

    def attempt(self, pod: Pod, name: str, before: ContainerReport | None, start: Callable[[], None]) -> bool:
        """Call `start` unless its last failure is too recent. Return whether it was called and succeeded."""
        uid, now = pod.metadata.uid, self._hooks.now()
        last = self._retries.get(uid, {}).get(name)
        if last and now < last.due:
            return False
        delay = last.delay if last else 0
        try:
            start()
        except StillWorking as slow:
            due = slow.until
        except RuntimeFailure as failure:
            delay = min(2 * delay or FIRST_DELAY_SECONDS, LONGEST_DELAY_SECONDS)
            due = now + delay
            self._hooks.record_event(events.failed_start(pod, name, str(failure)))
        else:
            if last:
                self._retries[uid] = {key: each for key, each in self._retries[uid].items() if key != name}
            return True
        retry = _Retry(due, delay, before.restart_count if before else None)
        self._retries[uid] = {**self._retries.get(uid, {}), name: retry}
        return False

    def unfinished(self, uid: str, reports: Mapping[str, ContainerReport]) -> list[str]:
        """Return the containers whose start must be tried again, whatever the restart policy says.

        If the failed start left a new instance that runs or has exited, the restart policy decides.
        """
        if uid not in self._retries:
            return []
        return [
            name
            for name, retry in self._retries[uid].items()
            if name != WHOLE_POD and _has_no_new_instance(reports.get(name), retry)
        ]

    def due(self, uid: str, name: str) -> float:
        """Return when a start that `attempt` did not complete may be tried again."""
        return self._retries[uid][name].due

    def forget(self, uid: str) -> None:
        self._retries.pop(uid, None)


def _has_no_new_instance(report: ContainerReport | None, retry: _Retry) -> bool:
    if report is None or report.state is RunState.WAITING:
        return True
    return report.state is RunState.EXITED and report.restart_count == retry.replaces
