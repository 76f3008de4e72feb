"""A resize that did not go through, and the means to try something else in its place."""

from collections.abc import Iterable

from msgspec.structs import replace

from kubeallot.answers.actions import resize_action
from kubeallot.answers.results import Action
from kubeallot.answers.sizes import Values, differing, sizes_of, values_of
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Container, Pod
from kubeallot.simulation.resizes import ResizeOutcome
from kubeallot.simulation.restored_node import RestoredNode
from kubeallot.simulation.state import ClusterState


class ResizeDryRun:
    def __init__(self, state: ClusterState, pod: Pod, asked: Values) -> None:
        """`pod` is as the snapshot has it, and `asked` holds the values that the resize sets."""
        self.pod = pod
        # With every resize of the answer sent, this one too.
        self.whole = state
        # As things stand before the resize is sent. It answers quick questions, and is never changed.
        self.before = state.without_resize_of(pod)
        # Whole sentences on what would have helped, and cannot be offered.
        self.notes: list[str] = []
        self.in_spec = values_of(pod)
        self.wanted = self.in_spec | asked
        self.held = values_of(self.node.manager.as_allocated(pod)) if pod.spec.node_name else self.in_spec

    @property
    def node(self) -> RestoredNode:
        return self.before.node(self.pod.spec.node_name)

    @property
    def has_ready_rival(self) -> bool:
        """Whether the kubelet's next retry would accept the waiting resize of another pod."""
        if not self.pod.spec.node_name:
            return False
        node = self.node
        rivals = (node.pods.get(uid) for uid in node.manager.pending if uid != self.pod.uid)
        return any(rival and not node.manager.preview(rival) for rival in rivals)

    def start(self) -> ClusterState:
        return self.before.fork()

    def send(self, state: ClusterState, values: Values) -> ResizeOutcome:
        state.resizes.send(self.pod, sizes_of(differing(values, values_of(state.resizes.current(self.pod)))))
        return state.resizes.outcome(self.pod)

    def goes_through(self, values: Values) -> bool:
        outcome = self.send(self.start(), values)
        return outcome.verdict.is_yes and not outcome.victims

    def is_allowed(self, values: Values) -> bool:
        """Ask only the API server and the allocation manager. That is quick, but it skips actuation."""
        resized = self.before.resizes.validate(self.pod, sizes_of(values))
        if isinstance(resized, Refusal):
            return False
        if not resized.spec.node_name:
            return True
        return self.node.manager.preview(resized) is None and not self.node.manager.shortages(resized)

    def action(self, values: Values) -> Action:
        """The patch also sets what was asked for, so that it does the same before and after that is sent."""
        stated = {field: values[field] for field in differing(self.wanted, self.in_spec) if field in values}
        return resize_action(self.pod, sizes_of(stated | differing(values, self.in_spec)))

    def request(self) -> list[Action]:
        """Return the resize itself as an action, unless the cluster has it already."""
        return [self.action(self.wanted)] if differing(self.wanted, self.in_spec) else []

    def as_new_pod(self, values: Values) -> Pod:
        sizes, spec = sizes_of(values), self.pod.spec

        def resized(containers: Iterable[Container]) -> tuple[Container, ...]:
            return tuple(
                replace(each, resources=sizes.containers.get(each.name, each.resources))
                for each in containers
            )

        spec = replace(
            spec,
            containers=resized(spec.containers),
            init_containers=resized(spec.init_containers),
            resources=sizes.pod_level,
            node_name="",
        )
        return Pod(self.pod.metadata, spec)
