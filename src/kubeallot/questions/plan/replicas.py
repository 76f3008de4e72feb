"""Spares like resizes the simulation of a container runtime, which is most of the engine's work.

Admission judges every pod, and so does the API server wherever a node or a quota has a say. What follows
admission depends on which values change and on the kubelet's configuration, but not on ordinary amounts,
so one run of it serves all resizes that share those.
"""

from collections.abc import Hashable

import msgspec
from msgspec.structs import replace

from kubeallot.answers.sizes import LIMITS, Values, differing, values_of
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import CPU, MEMORY, ContainerStatus, Pod
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.kubelet.actuation import limit_falls
from kubeallot.questions.plan.goal import Goal
from kubeallot.simulation.resizes import ResizeOutcome, Verdict
from kubeallot.simulation.restore import NodeSetup
from kubeallot.simulation.snapshot import NodeFiles
from kubeallot.simulation.state import ClusterState

# A cluster has a few pools of nodes. Beyond that, comparing configurations would cost what it saves.
_MOST_SETUPS = 8
_USUAL_PERIOD = KubeletConfig().cpu_cfs_quota_period


class _Precedent(msgspec.Struct, frozen=True):
    setup: NodeSetup
    restarts: tuple[str, ...]


class _Course(msgspec.Struct, frozen=True):
    """What holds for every pod that goes to one goal."""

    precedents: list[_Precedent]
    lowers_memory_limit: bool
    done: Pod


class RepeatedResizes:
    def __init__(self) -> None:
        self._precedents: dict[Hashable, list[_Precedent]] = {}
        self._courses: dict[Goal, _Course] = {}

    def resize(self, state: ClusterState, pod: Pod, goal: Goal) -> None:
        """As `state.resize`, for a pod at rest that goes to its goal in one step."""
        sizes, name, course = goal.direct.sizes, pod.spec.node_name, self._course(goal)
        if course is None or _has_facts_of_its_own(pod, course, state.cluster.files(name)):
            state.resizes.send(pod, sizes)
            return
        setup = state.node(name).setup
        for each in course.precedents:
            if each.setup.release is setup.release and each.setup.config == setup.config:
                is_valid = goal.is_judged_alone or isinstance(state.resizes.validate(pod, sizes), Pod)
                outcome = ResizeOutcome(Verdict.ACCEPTED, course.done, restarts=each.restarts)
                if not (is_valid and state.resizes.repeat(pod, outcome)):
                    state.resizes.send(pod, sizes)
                return
        state.resizes.send(pod, sizes)
        outcome = state.resizes.outcome(pod)
        if outcome.verdict is Verdict.ACCEPTED and len(course.precedents) < _MOST_SETUPS:
            course.precedents.append(_Precedent(setup, outcome.restarts))

    def _course(self, goal: Goal) -> _Course | None:
        """None where the API server refuses the goal."""
        if goal not in self._courses and (resized := goal.direct.resized):
            # A LimitRange's defaults can add to what was asked.
            changes = differing(values_of(resized), goal.in_spec)
            lowers = any(
                limit_falls(goal.in_spec.get(field, ZERO).value, amount.value)
                for field, amount in changes.items()
                if field.resource == MEMORY and field.requirement == LIMITS
            )
            precedents = self._precedents.setdefault(_pattern(goal, changes), [])
            self._courses[goal] = _Course(precedents, lowers, _in_force(resized))
        return self._courses.get(goal)


def _has_facts_of_its_own(pod: Pod, course: _Course, files: NodeFiles) -> bool:
    """Checkpoints, pins, and a measured usage that a falling limit may meet."""
    if files.states or files.devices:
        return True
    # Under other CFS settings, a status may show another CPU limit than the spec's.
    if (config := files.config) and not (
        config.cpu_cfs_quota and config.cpu_cfs_quota_period == _USUAL_PERIOD
    ):
        return True
    return course.lowers_memory_limit and pod.metadata.uid in files.memory_usage


def _pattern(goal: Goal, changes: Values) -> Hashable:
    """Equal for resizes that a kubelet carries out alike. One with an odd amount is like no other."""
    amounts = *goal.in_spec.items(), *changes.items()
    if not all(_is_ordinary(field.resource, amount) for field, amount in amounts):
        return goal
    spec = goal.pod.spec
    containers = [(each.name, each.is_sidecar, each.resize_policy) for each in spec.all_containers]
    return frozenset(changes), spec.restart_policy, len(spec.containers), *containers


def _is_ordinary(resource: str, amount: Quantity) -> bool:
    """To a runtime, zero is no value at all, and a fraction of a millicore or a byte cannot be set."""
    return amount.nano > 0 and amount.nano % (10**6 if resource == CPU else 10**9) == 0


def _in_force(pod: Pod) -> Pod:
    """With a status that shows the sizes of its spec. The pod's totals follow from those."""
    sizes = {each.name: each.resources for each in pod.spec.all_containers}

    def showing(statuses: tuple[ContainerStatus, ...]) -> tuple[ContainerStatus, ...]:
        return tuple(
            replace(each, resources=sizes[each.name], allocated_resources=sizes[each.name].requests)
            for each in statuses
            if each.name in sizes
        )

    status = replace(
        pod.status,
        observed_generation=0,
        init_container_statuses=showing(pod.status.init_container_statuses),
        container_statuses=showing(pod.status.container_statuses),
        resources=None,
        allocated_resources={},
    )
    return Pod(pod.metadata, pod.spec, status)
