"""Divides the resizes into groups that cannot affect each other, and measures each against its pools."""

from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache

import msgspec
from msgspec.structs import replace

from kubeallot.api.pod import INFEASIBLE, RESIZABLE
from kubeallot.questions.plan.disruptions import Disruptions, RestartRules
from kubeallot.questions.plan.goal import StepSize
from kubeallot.questions.plan.matching import Wanted
from kubeallot.questions.plan.ordering import (
    SHRINK,
    Amounts,
    OrderedResize,
    ResizeStep,
    SharedCapacity,
    needs_of,
)
from kubeallot.questions.plan.policies import Policies
from kubeallot.simulation.node import SimulatedNode
from kubeallot.simulation.state import ClusterState


class ResizeGroup(msgspec.Struct):
    """The resizes of one node, or of several that a quota joins."""

    members: list[Wanted] = []
    # What is left in the quotas that could run out, and by UID those that cover each pod.
    quota_left: Amounts = {}
    quotas_of: dict[str, list[SharedCapacity]] = {}


def groups_of(wanted: Sequence[Wanted], policies: Policies) -> list[ResizeGroup]:
    """Members keep their order. Pods without a node form one group, which a quota can join to others."""
    left, quotas_of = _tight_quotas(wanted, policies)
    leaders: dict[str | SharedCapacity, str | SharedCapacity] = {}

    def leader(key: str | SharedCapacity) -> str | SharedCapacity:
        while (above := leaders.get(key, key)) != key:
            leaders[key] = leaders.get(above, above)
            key = above
        return key

    for each in wanted:
        for pool in quotas_of.get(each.pod.metadata.uid, ()):
            leaders[leader(each.pod.spec.node_name)] = leader(pool)
    groups: dict[str | SharedCapacity, ResizeGroup] = {}
    for each in wanted:
        key = leader(each.pod.spec.node_name)
        group = groups.get(key) or groups.setdefault(key, ResizeGroup())
        group.members.append(each)
        if pools := quotas_of.get(each.pod.metadata.uid):
            group.quotas_of[each.pod.uid] = pools
            group.quota_left |= {pool: left[pool] for pool in pools}
    return list(groups.values())


def _tight_quotas(
    wanted: Sequence[Wanted], policies: Policies
) -> tuple[Amounts, dict[str, list[SharedCapacity]]]:
    """Find the quotas that cannot take all growth at once. No other quota plays a part in the order."""
    left: Amounts = {}
    growth: Amounts = {}
    covered = [(each, pools) for each in wanted if (pools := policies.quota_left(each.pod))]
    for each, pools in covered:
        left |= pools
        most = each.goal.most_quota_growth()
        for pool in pools:
            growth[pool] = growth.get(pool, 0) + max(most.get(pool.resource, 0), 0)
    tight = {pool: amount for pool, amount in left.items() if growth[pool] > max(amount, 0)}
    return tight, {
        each.pod.uid: [pool for pool in pools if pool in tight]
        for each, pools in covered
        if not tight.keys().isdisjoint(pools)
    }


class PodMove(OrderedResize):
    def __init__(
        self,
        wanted: Wanted,
        node: SimulatedNode | None,
        quotas: Sequence[SharedCapacity],
        disruptions: Disruptions,
    ) -> None:
        pod = self.pod = wanted.pod
        self.wanted = wanted
        self.allocated = node.manager.as_allocated(pod) if node else pod
        self.route = wanted.goal.route(pod, self.allocated)
        is_pending = self.allocated is not pod
        # A resize under way counts too: there is nothing to change, but something to wait for.
        self.has_work = bool(self.route.whole.values) or (
            not wanted.goal.start.is_at_rest and pod.status.is_resizing
        )
        self._node = node
        self._held = node.manager.requested_by(pod.metadata.uid) if node else {}
        self.quotas = quotas
        self._disruptions = disruptions
        super().__init__(pod.spec.priority or 0, *self._measure(self.route.whole), is_pending=is_pending)

    @cached_property
    def restart_rules(self) -> RestartRules:
        return self._disruptions.rules_for(self.pod)

    @property
    def may_not_restart(self) -> bool:
        """Whether a budget forbids a restart. That comes too late if the spec has the new size."""
        return self.restart_rules.is_held_back and bool(self.wanted.goal.direct.values)

    def size_at(self, step: ResizeStep["PodMove"]) -> StepSize:
        if step.part != SHRINK:
            return self.route.whole
        is_withdrawal = self.is_pending and step is self.withdrawal
        return self.route.standstill if is_withdrawal else self.route.halfway or self.route.whole

    @cached_property
    def withdrawal(self) -> ResizeStep["PodMove"]:
        """The step that takes a pending resize out of the queue, so that an unwanted size takes nothing."""
        return ResizeStep(self, SHRINK, *self._measure(self.route.standstill))

    def may_free(self, pools: Collection[SharedCapacity]) -> bool:
        """With several containers, one may free what the pod as a whole takes more of."""
        frees = any(amount < 0 and pool in pools for pool, amount in self.whole.takes.items())
        return frees or len({field.container for field in self.route.changed}) > 1

    def first_half(self) -> tuple[Amounts, Amounts] | None:
        """A resize that can never be done is not begun."""
        halfway, resized = self.route.halfway, self.route.whole.resized
        if halfway is None or resized is None:
            return None
        if self._node:
            refusal = self._node.manager.preview(replace(self.pod, spec=resized.spec))
            if refusal and refusal.reason == INFEASIBLE:
                return None
        return self._measure(halfway)

    def _measure(self, size: StepSize) -> tuple[Amounts, Amounts]:
        node, held = self.pod.spec.node_name, self._held
        takes = {}
        for name, pool in _pools_of(node):
            takes[pool] = size.demand.get(name, 0) - held.get(name, 0)
        if not self.quotas:
            return takes, takes
        during, after = (
            {pool: each.get(pool.resource, 0) for pool in self.quotas} for each in size.quota_growth()
        )
        return takes | after, takes | needs_of(during)


@lru_cache(maxsize=8192)
def _pools_of(node: str) -> list[tuple[str, SharedCapacity]]:
    """Return each of the node's pools with its resource. The empty name, for no node, has none."""
    return [(resource, SharedCapacity(node, resource)) for resource in RESIZABLE if node]


def free_capacity(state: ClusterState, nodes: Sequence[str]) -> Amounts:
    free = {name: state.node(name).free() for name in nodes}
    return {pool: free[name][resource] for name in nodes for resource, pool in _pools_of(name)}
