"""One node's kubelet, restored from a snapshot, to which new pods are bound."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from kubeallot.api.documents import Document
from kubeallot.api.errors import Refusal
from kubeallot.api.kubelet_config import KubeletConfig
from kubeallot.api.pod import Pod, PodStatus
from kubeallot.checkpoint.states import AllocatedState
from kubeallot.checkpoint.store import MemoryStore
from kubeallot.kubelet.events import Event
from kubeallot.kubelet.hooks import Hooks
from kubeallot.kubelet.kubelet import Kubelet
from kubeallot.kubelet.preemption import victims_in
from kubeallot.kubelet.simulated_runtime import SimulatedRuntime
from kubeallot.simulation.node import NodeSetup
from kubeallot.simulation.restore import under_api_uids
from kubeallot.simulation.snapshot import NodeFiles
from kubeallot.simulation.snapshot_managers import SnapshotManagers
from kubeallot.simulation.unknowns import Gap, Gaps
from kubeallot.simulation.zones import Zones
from kubeallot.topology.outcome import Admission


class Arrival(msgspec.Struct, frozen=True):
    """What a kubelet made of a new pod."""

    # With the reason and message of the pod's status.
    refusal: Refusal | None
    # The resource managers' own answer, which comes before that on room.
    admission: Admission
    # Their refusal under guessed pins, which was set aside.
    doubt: Admission | None = None
    was_judged_alone: bool = False
    victims: tuple[Pod, ...] = ()


class NodeTrial:
    """`running` are the pods that stay on the node. The pins of all others are dropped."""

    def __init__(
        self, setup: NodeSetup, files: NodeFiles, running: Sequence[Pod], report: Document | None = None
    ) -> None:
        self.setup = setup
        self.files = replace(files, states=tuple(under_api_uids(files.states, running)))
        self.managers = SnapshotManagers(setup, self.files, running)
        # Those that bear on the pods that were bound here.
        self.gaps: list[Gap] = []
        self._report = report
        self._events: list[Event] = []
        self._statuses: dict[str, PodStatus] = {}
        hooks = Hooks(now=float, record_event=self._events.append, publish_status=self._statuses.__setitem__)
        self._kubelet = Kubelet(
            setup.node,
            setup.config,
            setup.release,
            SimulatedRuntime(float),
            store=MemoryStore(each for each in self.files.states if isinstance(each, AllocatedState)),
            hooks=hooks,
            managers=self.managers,
        )
        self.manager = self._kubelet.manager
        self._kubelet.resume_pods(running)
        # By UID, the active pods at their allocated sizes.
        self.pods = {pod.uid: self.manager.as_allocated(pod) for pod in running}
        self.known = Gaps(setup, self.files, list(self.pods.values()))
        # The room taken before any pod is bound.
        self.used = self.manager.used()

    @property
    def config(self) -> KubeletConfig:
        """The kubelet's; if that is unknown, as much of it as a NodeResourceTopology in use tells."""
        zones = self.managers.zones
        return self.files.config or (zones.config if zones else self.setup.config)

    def zones(self) -> Zones | None:
        """From the node's NodeResourceTopology, as the snapshot has it."""
        return Zones(self._report, self.files.config, self.setup.release) if self._report else None

    def delete(self, pods: Sequence[Pod]) -> None:
        """Resizes that wait get the first pick of the room."""
        for pod in pods:
            del self.pods[pod.uid]
        self._kubelet.remove_pods(pod.uid for pod in pods)

    def bind(self, pod: Pod) -> Arrival:
        managers = self.managers
        if not self.gaps and (gaps := self.known.for_pod(pod)):
            self.gaps = gaps
            managers.bridge(gaps, self.zones())
        managers.admission, managers.doubt = Admission(), None
        self._events.clear()
        self._kubelet.add_pods([replace(pod, spec=replace(pod.spec, node_name=self.setup.node.name))])
        self._kubelet.work()
        victims = tuple(victims_in(self._events))
        for victim in victims:
            del self.pods[victim.uid]
            managers.release_pod(victim.uid)
        if refusal := self.manager.dismissal(pod.uid):
            status = self._statuses[pod.uid]
            refusal = Refusal(status.reason, status.message, refusal.figures)
            managers.release_pod(pod.uid)
        else:
            self.pods[pod.uid] = pod
        return Arrival(refusal, managers.admission, managers.doubt, managers.was_judged_alone, victims)
