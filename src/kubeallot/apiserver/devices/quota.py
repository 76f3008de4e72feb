"""What a ResourceClaim counts for in a ResourceQuota, and the API server's refusal to create one."""

from collections import Counter
from collections.abc import Iterable, Mapping

from kubeallot.api.pod import DEVICE_CLASS_PREFIX, Pod, ResourceList
from kubeallot.api.quantity import ZERO, Quantity
from kubeallot.api.release import Behaviour, Gate, Release
from kubeallot.apiserver.quota_usage import pod_usage
from kubeallot.apiserver.refusals import quoted
from kubeallot.apiserver.rules import PodRules
from kubeallot.dra.extended_resources import CLAIM_ANNOTATION
from kubeallot.dra.objects import ALL, MOST_DEVICES_PER_CLAIM, DeviceClass, ResourceClaim


def claim_usage(
    claim: ResourceClaim, pod: Pod | None, classes: Mapping[str, DeviceClass], release: Release
) -> ResourceList:
    """Return what the claim uses, by the keys of a quota's `hard`. `pod` is the one that it was made for."""
    devices: Counter[str] = Counter()
    for request in claim.spec.devices.requests:
        # Quota is charged before allocation, so a request counts for the most that it may get of a class.
        most: Counter[str] = Counter()
        for _, each in request.alternatives:
            count = MOST_DEVICES_PER_CLAIM if each.allocation_mode == ALL else each.count
            most |= {each.device_class_name: count}
        devices += most
    usage = {f"{name}.deviceclass.resource.k8s.io/devices": count for name, count in devices.items()}
    usage["count/resourceclaims.resource.k8s.io"] = 1
    if release.enabled(Gate.DRA_EXTENDED_RESOURCE) and release.has(
        Behaviour.QUOTA_COUNTS_DEVICES_AS_EXTENDED_RESOURCES
    ):
        # A pod has already been charged for the extended resources that it requests by name.
        charged = pod_usage(pod, release) if pod and CLAIM_ANNOTATION in claim.metadata.annotations else {}
        for name, count in devices.items():
            explicit = classes[name].spec.extended_resource_name if name in classes else ""
            for key in (f"requests.{each}" for each in (DEVICE_CLASS_PREFIX + name, explicit) if each):
                usage[key] = count - charged.get(key, ZERO).value
    return {key: Quantity.parse(count) for key, count in usage.items() if count > 0}


class ClaimQuotas:
    """The quotas as they apply to the claims that are made for pods. This is dra's `ClaimAdmission`."""

    def __init__(self, rules: PodRules) -> None:
        self._quotas = rules.quotas
        self._release = rules.release

    def refusal(
        self, claims: Iterable[ResourceClaim], pod: Pod | None, classes: Mapping[str, DeviceClass]
    ) -> str:
        earlier: list[ResourceList] = []
        for claim in claims:
            if self._quotas.applies_in(_namespace(claim)):
                usage = claim_usage(claim, pod, classes, self._release)
                if fault := self._quotas.object_fault(_namespace(claim), usage, earlier):
                    return f"resourceclaims.resource.k8s.io {quoted(claim.name)} is forbidden: {fault.text}"
                earlier.append(usage)
        return ""

    def charge(
        self, claim: ResourceClaim, pod: Pod | None, classes: Mapping[str, DeviceClass], *, adds: bool
    ) -> None:
        if self._quotas.applies_in(_namespace(claim)):
            usage = claim_usage(claim, pod, classes, self._release)
            self._quotas.charge_object(_namespace(claim), usage, adds=adds)


def _namespace(claim: ResourceClaim) -> str:
    return claim.metadata.namespace or "default"
