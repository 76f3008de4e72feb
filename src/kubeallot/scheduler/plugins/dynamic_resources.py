"""Finds devices for a pod's ResourceClaims. The allocator itself is in the `dra` package."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

from kubeallot.api.release import Behaviour, Gate
from kubeallot.dra.device_fit import DeviceFit
from kubeallot.dra.failure import Failure, FailureCause
from kubeallot.scheduler.extended_resources import served_by_dra
from kubeallot.scheduler.framework import SKIP, Figures, Plugin, PluginStatus, error, normalised, unresolvable
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet
from kubeallot.scheduler.results import NO_DEVICES

if TYPE_CHECKING:
    from kubeallot.dra.objects import ResourceClaim

# A request has at most this many `firstAvailable` entries. The first scores this, and each later one less.
_MOST_SUBREQUESTS = 8


class DynamicResources(Plugin):
    name = "DynamicResources"

    def pre_filter(self) -> PluginStatus | None:
        # What each node that was asked about would give, by its name.
        self.fits: dict[str, DeviceFit] = {}
        self._claims: tuple[ResourceClaim, ...] = ()
        self._extended = served_by_dra(self.pod, self.context)
        if not (self.pod.spec.resource_claims or self._extended):
            return SKIP
        if not self.context.release.enabled(Gate.DRA):
            # Every node passes, and `fit` warns that the pod runs without its claims.
            return None
        claims = self.context.devices().claims_of(self.pod)
        if isinstance(claims, Failure):
            return unresolvable(claims.message)
        self._claims = claims
        return None

    def fit(self, info: NodeInfo) -> DeviceFit:
        if not (self.pod.spec.resource_claims or self._extended):
            return NO_DEVICES
        if info.name not in self.fits:
            self.fits[info.name] = self.context.devices().fit(self.pod, info.node)
        return self.fits[info.name]

    @property
    def can_wait_for_scores(self) -> bool:
        """Whether the nodes can be ranked before the devices on them are known."""
        return bool(self._claims or self._extended) and not self._scores_subrequests

    @property
    def _scores_subrequests(self) -> bool:
        release = self.context.release
        if all(request.exactly for claim in self._claims for request in claim.spec.devices.requests):
            return False
        return release.has(Behaviour.DRA_SCORES_SUBREQUESTS) and release.enabled(Gate.DRA_PRIORITIZED_LIST)

    @cached_property
    def nodes_without_devices(self) -> NodeSet:
        """The nodes that no pool serves, if the pod still needs a device. They are sure to be refused."""
        if not any(claim.spec.devices.requests and not claim.status.allocation for claim in self._claims):
            return 0
        cache, inventory = self.context.cache, self.context.devices().inventory
        return cache.group(cache.nodes, lambda info: bool(inventory.pools_on(info.node))).get(False, 0)

    def filter(self, info: NodeInfo) -> PluginStatus | None:
        fit = self.fit(info)
        if fit.failure is None:
            return None
        return error(fit.failure.message) if fit.is_error else unresolvable(fit.failure.message)

    def figures(self, info: NodeInfo) -> Figures:
        failure = self.fit(info).failure
        return {"cause": failure.cause.value} if failure else {}

    def _claim_to_deallocate(self) -> ResourceClaim | None:
        """Return an allocated claim that kept the pod off a node, and that no other pod uses."""
        for name, fit in self.fits.items():
            info = self.context.cache.info(name)
            if info and fit.failure and fit.failure.cause is FailureCause.ALLOCATED_ELSEWHERE:
                for claim in self._claims:
                    allocation = claim.status.allocation
                    is_unused = all(user.uid == self.pod.uid for user in claim.status.reserved_for)
                    if allocation and is_unused and not allocation.reaches(info.node):
                        return claim
        return None

    def post_filter(self) -> str:
        """Return this plugin's part of the message of a pod that fits on no node. It may be empty."""
        if self._claim_to_deallocate():
            return "deallocation of ResourceClaim completed"
        if not self.context.release.has(Behaviour.SCHEDULER_MESSAGE_HAS_IDLE_DRA_REASONS):
            return ""
        return "still not schedulable" if self._claims or self._extended else "no new claims to deallocate"

    def notes(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the warnings and the assumptions for a pod that fits on no node."""
        warnings = [line for fit in self.fits.values() for line in fit.warnings]
        assumptions = [line for fit in self.fits.values() for line in fit.assumptions]
        if claim := self._claim_to_deallocate():
            warnings.append(
                f"The scheduler releases the devices of the claim {claim.full_name} and tries again, "
                "so the pod may get a node after all."
            )
        return tuple(dict.fromkeys(warnings)), tuple(dict.fromkeys(assumptions))

    def score(self, feasible: NodeSet) -> Groups[int]:
        """Prefer the nodes where the earliest `firstAvailable` entries can be had."""
        if not self._scores_subrequests:
            return {}
        return normalised(self.context.cache.group(feasible, lambda info: _preference(self.fit(info))))

    def reserve(self, info: NodeInfo) -> None:
        self.context.devices().hold(self.pod, self.fit(info))

    def assumptions(self) -> Iterator[str]:
        context = self.context
        if not context.release.enabled(Gate.DRA_EXTENDED_RESOURCE) or context.objects.is_listed(
            "DeviceClass"
        ):
            return
        for resource in dict.fromkeys(self.pod.spec.extended_resources):
            lacks = partial(_lacks, resource)
            if resource not in self._extended and True in context.cache.remember_of_nodes(
                (_lacks, resource), lacks
            ):
                yield (
                    f"The input has no DeviceClasses, so {resource} is taken to come only from device "
                    "plugins. Add deviceclasses, resourceslices and resourceclaims to see what DRA serves."
                )


def _lacks(resource: str, info: NodeInfo) -> bool:
    return not info.allocatable.get(resource)


def _preference(fit: DeviceFit) -> int:
    # Upstream scores a node only if it had to allocate something there.
    if not fit.decided:
        return 0
    return sum(
        _MOST_SUBREQUESTS - rank
        for claim in fit.claims
        if (allocation := fit.decided.get(claim.full_name, claim.status.allocation))
        for request in claim.spec.devices.requests
        if request.exactly is None
        for rank, (name, _) in enumerate(request.alternatives)
        if any(result.request == name for result in allocation.devices.results)
    )
