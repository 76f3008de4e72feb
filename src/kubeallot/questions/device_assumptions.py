"""What an input fails to tell about devices, where that could change an answer."""

from collections.abc import Iterable, Iterator

from kubeallot.answers.words import listing
from kubeallot.api.pod import Pod
from kubeallot.dra.cluster_devices import ClusterDevices
from kubeallot.dra.device_fit import DeviceFit
from kubeallot.dra.failure import FailureCause

_DUMP = "kubectl get deviceclasses,resourceslices,resourceclaims,resourceclaimtemplates -A -o json"


def unknown_holdings(devices: ClusterDevices, running: Iterable[Pod]) -> Iterator[str]:
    if pods := [pod.full_name for pod in running if _lacks_claim(devices, pod)]:
        yield (
            f"The input has no allocation for a claim of {listing(pods, most=3)}, so the devices that it "
            f"holds are taken to be free. `{_DUMP}` lists all claims."
        )


def _lacks_claim(devices: ClusterDevices, pod: Pod) -> bool:
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    extended = pod.status.extended_resource_claim_status
    if extended and f"{pod.namespace}/{extended.resource_claim_name}" not in devices.claims:
        return True
    for entry in pod.spec.resource_claims:
        if name := entry.resource_claim_name or made.get(entry.name):
            claim = devices.claims.get(f"{pod.namespace}/{name}")
            if claim is None or claim.status.allocation is None:
                return True
        elif entry.name not in made and not _uses_any_claim(devices, pod):
            return True
    return False


def _uses_any_claim(devices: ClusterDevices, pod: Pod) -> bool:
    """For a pod whose status does not name the claim that was made from its template."""
    near = (claim for claim in devices.claims.values() if claim.metadata.namespace == pod.namespace)
    return any(user.name == pod.name for claim in near for user in claim.status.reserved_for)


def unknown_supply(devices: ClusterDevices, fit: DeviceFit) -> Iterator[str]:
    """A dump of nodes and pods alone looks like a cluster that has no devices."""
    if (
        fit.failure
        and fit.failure.cause in (FailureCause.NO_FIT, FailureCause.UNRESOLVED)
        and not devices.inventory.slices
    ):
        yield f"The input has no ResourceSlices, so no node is taken to have devices. `{_DUMP}` lists them."
