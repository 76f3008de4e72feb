"""Spares replicas the simulation of a container runtime, which is most of the engine's work.

Admission judges every pod, and so does the API server wherever a node or a quota has a say. What follows
admission depends only on the pod's shape and the kubelet's configuration, so one run of it serves all
replicas that share those.
"""

import msgspec

from kubeallot.advice.plan.goal import Goal
from kubeallot.advice.sizes import LIMITS
from kubeallot.api.pod import MEMORY, Pod
from kubeallot.api.quantity import ZERO
from kubeallot.cluster.simulation import NodeSetup
from kubeallot.cluster.snapshot import NodeFiles
from kubeallot.cluster.what_if import Outcome, Verdict, WhatIf
from kubeallot.kubelet.actuation import limit_falls

# A cluster has a few pools of nodes. Beyond that, comparing configurations would cost what it saves.
_MOST_SETUPS = 8


class _Precedent(msgspec.Struct, frozen=True):
    setup: NodeSetup
    outcome: Outcome


class Replicas:
    def __init__(self) -> None:
        self._precedents: dict[Goal, list[_Precedent]] = {}

    def resize(self, what_if: WhatIf, pod: Pod, goal: Goal) -> None:
        """As `what_if.resize`, for a pod at rest that goes to its goal in one step."""
        sizes, name = goal.direct.sizes, pod.spec.node_name
        if _has_facts_of_its_own(pod, goal, what_if.cluster.files(name)):
            what_if.resize(pod, sizes)
            return
        setup, precedents = what_if.node(name).setup, self._precedents.setdefault(goal, [])
        for each in precedents:
            if each.setup.release is setup.release and each.setup.config == setup.config:
                is_valid = goal.is_judged_alone or isinstance(what_if.validate(pod, sizes), Pod)
                if not (is_valid and what_if.repeat(pod, each.outcome)):
                    what_if.resize(pod, sizes)
                return
        what_if.resize(pod, sizes)
        outcome = what_if.outcome(pod)
        if outcome.verdict is Verdict.ACCEPTED and len(precedents) < _MOST_SETUPS:
            precedents.append(_Precedent(setup, outcome))


def _has_facts_of_its_own(pod: Pod, goal: Goal, files: NodeFiles) -> bool:
    """Checkpoints, pins, and a measured usage that a falling limit may meet."""
    if files.states or files.devices:
        return True
    return pod.metadata.uid in files.memory_usage and any(
        limit_falls(goal.in_spec.get(field, ZERO).value, amount.value)
        for field, amount in goal.direct.values.items()
        if (field.requirement, field.resource) == (LIMITS, MEMORY)
    )
