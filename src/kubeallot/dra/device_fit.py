"""What a pod's claims would get on one node.

Every scheduling decision holds one of these, so this module does not load the allocator.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import UNSCHEDULABLE, ExtendedResourceClaimStatus, Pod
from kubeallot.dra.failure import Failure, FailureCause

if TYPE_CHECKING:
    from kubeallot.dra.objects import Allocation, ResourceClaim
    from kubeallot.dra.problem import Problem

_ERRORS = (FailureCause.ERROR, FailureCause.SELECTOR_ERROR)


class DeviceFit(msgspec.Struct, frozen=True):
    """The result of allocating a pod's claims on one node. `ClusterDevices.hold` makes it take effect."""

    # The pod's claims before this allocation. Those from a template may not exist yet.
    claims: tuple[ResourceClaim, ...] = ()
    # What each claim that had no allocation would get, by `namespace/name`.
    decided: dict[str, Allocation] = {}
    failure: Failure | None = None
    # The allocator's input, or None if the allocator did not run.
    problem: Problem | None = None
    warnings: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    # Set if one of the claims is made for the pod's extended resources.
    extended: ExtendedResourceClaimStatus | None = None

    def as_bound(self, pod: Pod) -> Pod:
        """Return the pod with the status that tells its kubelet which extended resources DRA serves."""
        if self.extended == pod.status.extended_resource_claim_status:
            return pod
        return replace(pod, status=replace(pod.status, extended_resource_claim_status=self.extended))

    @property
    def is_error(self) -> bool:
        """Whether the scheduler gives up on the pod, and not just on the node."""
        return self.failure is not None and self.failure.cause in _ERRORS

    @property
    def refusal(self) -> Refusal | None:
        if self.failure is None:
            return None
        opening = 'running "DynamicResources" filter plugin: ' if self.is_error else ""
        figures: dict[str, int | str] = {"filter": "DynamicResources", "cause": self.failure.cause.value}
        return Refusal(UNSCHEDULABLE, opening + self.failure.message, figures)
