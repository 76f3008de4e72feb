"""Any controller that has a pod template."""

from kubeallot.api.codec import Model
from kubeallot.api.meta import Metadata
from kubeallot.api.pod import Pod
from kubeallot.api.selectors import LabelSelector


class Workload(Model, frozen=True):
    """One shape for Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob and their like."""

    kind: str
    metadata: Metadata
    template: Pod
    selector: LabelSelector | None = None
    replicas: int | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        """Its kind, namespace and name."""
        return self.kind, self.metadata.namespace or "default", self.metadata.name
