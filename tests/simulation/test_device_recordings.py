"""Every device scenario that a real kube-scheduler played gives the same result here."""

import re

from kubeallot.api.quantity import Quantity
from kubeallot.api.release import Release
from kubeallot.questions.replay.devices import replay_devices
from tests.recorded import cases_of_every_release


def comparable(step):
    def device(result):
        consumed = {name: Quantity.parse(text) for name, text in result.get("consumedCapacity", {}).items()}
        return {**result, "consumedCapacity": consumed}

    return {
        "refused": bool(step["error"]),
        "node": step["node"],
        "message": gist(step["message"] or ""),
        "claims": {name: [device(each) for each in results] for name, results in step["claims"].items()},
    }


def gist(message):
    """Without what preemption adds, the CEL library's own words, and the pool that came first by chance."""
    if "could not find ResourceClaim" in message:
        return ""  # The real scheduler holds such a pod back, and writes no message.
    message = re.sub(r" (still not schedulable|no new claims to deallocate|preemption:).*", "", message)
    return re.sub(r"(CEL runtime error|but resource pool).*", r"\1", message, flags=re.DOTALL)


@cases_of_every_release("devices")
def test_replay_agrees_with_the_scheduler(case):
    scenario = case["scenario"]
    result = replay_devices(scenario, Release.of(case["release"], scenario.get("featureGates", {})))
    assert [comparable(step) for step in result["steps"]] == [
        comparable(step) for step in case["recorded"]["steps"]
    ]
