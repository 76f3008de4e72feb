"""Finds devices for a pod's ResourceClaims. The allocator itself is in the `dra` package."""

from kubeallot.dra.cluster_devices import DeviceFit
from kubeallot.dra.problem import Failure
from kubeallot.scheduler.framework import SKIP, Figures, Plugin, Status, error, unresolvable
from kubeallot.scheduler.node_info import NodeInfo


class DynamicResources(Plugin):
    name = "DynamicResources"

    def pre_filter(self) -> Status | None:
        # What each node that was asked about would give, by its name.
        self.fits: dict[str, DeviceFit] = {}
        if not self.pod.spec.resource_claims:
            return SKIP
        claims = self.context.devices().claims_of(self.pod)
        return unresolvable(claims.message) if isinstance(claims, Failure) else None

    def fit(self, info: NodeInfo) -> DeviceFit:
        if not self.pod.spec.resource_claims:
            return DeviceFit()
        if info.name not in self.fits:
            self.fits[info.name] = self.context.devices().fit(self.pod, info.node)
        return self.fits[info.name]

    def filter(self, info: NodeInfo) -> Status | None:
        fit = self.fit(info)
        if fit.failure is None:
            return None
        return error(fit.failure.message) if fit.is_error else unresolvable(fit.failure.message)

    def figures(self, info: NodeInfo) -> Figures:
        failure = self.fit(info).failure
        return {"cause": failure.cause.value} if failure else {}

    def reserve(self, info: NodeInfo) -> None:
        self.context.devices().hold(self.pod, self.fit(info))
