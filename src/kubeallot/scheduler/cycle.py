"""One scheduling cycle: the plugins' work for one pod, from the pre-filters to preemption."""

from msgspec.structs import replace

from kubeallot.api.errors import Refusal
from kubeallot.api.pod import UNSCHEDULABLE, Pod
from kubeallot.api.release import Gate
from kubeallot.scheduler.framework import SKIP, Code, Context, Plugin, PluginStatus, unresolvable
from kubeallot.scheduler.message import no_nodes_available
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import NodeSet, union
from kubeallot.scheduler.nominees import nominees_ahead_of
from kubeallot.scheduler.plugins import default_preemption
from kubeallot.scheduler.plugins.dynamic_resources import DynamicResources
from kubeallot.scheduler.profile import FILTER, POST_FILTER, PRE_ENQUEUE, SCORE
from kubeallot.scheduler.registry import PLUGINS
from kubeallot.scheduler.results import NO_DEVICES, Decision, NodeFit
from kubeallot.scheduler.scoring import best_nodes

# Up to this many nodes, judging each one is quicker than asking a plugin about the whole cluster.
_FEW_NODES = 2
# The real scheduler looks for at least this many feasible nodes before it stops filtering.
SMALLEST_SAMPLE = 100
_DEVICES_LAST = (
    "Devices were looked for on the nodes with the best scores, until one had them. "
    "The other nodes that tie with it may lack them."
)


def _with_opening(status: PluginStatus, opening: str) -> PluginStatus:
    """An error says where it arose."""
    return PluginStatus(Code.ERROR, (opening + status.message,)) if status.code is Code.ERROR else status


def _from_filter(plugin: Plugin, status: PluginStatus) -> PluginStatus:
    return _with_opening(status, f'running "{plugin.name}" filter plugin: ')


def _with_reasons(message: str, reasons: list[str]) -> str:
    return f"{message} {', '.join(filter(None, reasons))}".rstrip()


def _preempting(decision: Decision, outcome: default_preemption.Preemption) -> Decision:
    return replace(
        decision,
        nominated_node=outcome.node,
        victims=tuple(pod for pod in outcome.victims if not pod.metadata.deletion_timestamp),
        terminating_victims=tuple(pod for pod in outcome.victims if pod.metadata.deletion_timestamp),
        assumptions=decision.assumptions + outcome.assumptions,
    )


class Cycle:
    """Making one runs the pre-filters. It is out of date as soon as anything in its context changes."""

    def __init__(self, pod: Pod, context: Context) -> None:
        self.pod = pod
        self.context = context
        self._cache = context.cache
        self._nominees = nominees_ahead_of(pod, context)
        self._enabled = context.profile.plugins
        self.plugins: dict[str, Plugin] = {}
        statuses = {}
        for kind in PLUGINS:
            plugin = self.plugins[kind.name] = kind(pod, context)
            statuses[kind.name] = plugin.pre_filter()
        # The plugins that judge each node, and those that have refused all nodes, in the profile's order.
        self.filters: list[Plugin] = []
        self._refusing: list[tuple[Plugin, PluginStatus]] = []
        for name in (*self._enabled[PRE_ENQUEUE], *self._enabled[FILTER]):
            status = statuses.get(name, SKIP)
            if status is None:
                self.filters.append(self.plugins[name])
            elif status is not SKIP:
                opening = f'running PreFilter plugin "{name}": '
                self._refusing.append((self.plugins[name], _with_opening(status, opening)))
        devices = self.plugins[DynamicResources.name]
        assert isinstance(devices, DynamicResources)
        self.devices = devices

    def _versions(self, info: NodeInfo) -> tuple[NodeInfo, ...]:
        """A node must pass both with and without its nominated pods, since they may never arrive."""
        nominees = self._nominees.get(info.name)
        return (info.suppose(added=nominees), info) if nominees else (info,)

    def judge(self, info: NodeInfo) -> PluginStatus | None:
        """Return the first refusal of one node."""
        for version in self._versions(info):
            for plugin in self.filters:
                if status := plugin.filter(version):
                    return _from_filter(plugin, status)
        return None

    def explain(self, info: NodeInfo) -> NodeFit:
        """Return every plugin's refusal of one node. The costly search for devices comes last, if at all."""
        found = [(plugin, status, info) for plugin, status in self._refusing if plugin is not self.devices]
        others = [plugin for plugin in self.filters if plugin is not self.devices]
        for version in self._versions(info):
            for plugin in list(others):
                if status := plugin.filter(version):
                    found.append((plugin, _from_filter(plugin, status), version))
                    others.remove(plugin)
        devices = NO_DEVICES
        if not found and self.devices.name in self._enabled[FILTER]:
            devices = self.devices.fit(info)
            if status := self.devices.filter(info):
                found.append((self.devices, _from_filter(self.devices, status), info))
        refusals = (
            Refusal(UNSCHEDULABLE, status.message, {"filter": plugin.name, **plugin.figures(version)})
            for plugin, status, version in found
        )
        return NodeFit(tuple(refusals), devices)

    def _filter(self, nodes: NodeSet, leave_out: Plugin | None = None) -> dict[PluginStatus, NodeSet]:
        """Group the nodes that do not pass by their first refusal."""
        refusals: dict[PluginStatus, NodeSet] = {}
        is_few = nodes.bit_count() <= _FEW_NODES
        if is_few or self._nominees:
            singly = nodes if is_few else nodes & self._cache.named(self._nominees)
            refusals = {each: group for each, group in self._cache.group(singly, self.judge).items() if each}
            nodes ^= singly
        for plugin in self.filters:
            if not nodes or plugin is leave_out:
                continue
            for status, group in plugin.filter_all(nodes).items():
                if status and (refused := group & nodes):
                    status = _from_filter(plugin, status)
                    refusals[status] = refusals.get(status, 0) | refused
                    nodes ^= refused
        return refusals

    def _pre_filter_refusal(self) -> tuple[Plugin, PluginStatus] | None:
        """Upstream goes on after a refusal that preemption might resolve, and stops at any other."""
        final = (each for each in self._refusing if each[1].code is not Code.UNSCHEDULABLE)
        return next(final, self._refusing[-1] if self._refusing else None)

    def refusals(self, nodes: NodeSet, leave_out: Plugin | None = None) -> dict[PluginStatus, NodeSet]:
        if self._refusing and (refusal := self._pre_filter_refusal()):
            return {refusal[1]: nodes}
        narrowed, narrowing = nodes, []
        for plugin in self.filters:
            if (names := plugin.node_names()) is not None:
                narrowed &= self._cache.named(names)
                narrowing.append(plugin.name)
        if narrowed != nodes:
            # The nominated node is judged by the filters even if the pre-filters leave it out.
            narrowed |= nodes & self._nominated_node
        refusals = self._filter(narrowed, leave_out)
        if narrowed != nodes:
            left_out = unresolvable(f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(narrowing))}]")
            refusals[left_out] = nodes ^ narrowed
        return refusals

    @property
    def _nominated_node(self) -> NodeSet:
        name = self.pod.status.nominated_node_name
        return self._cache.named((name,)) if name else 0

    @property
    def scoring(self) -> list[tuple[Plugin, int]]:
        """The plugins that score, each with its weight."""
        return [(self.plugins[name], weight) for name, weight in self._enabled[SCORE].items()]

    def decide(self, nodes: NodeSet, *, preempt: bool) -> Decision:
        if self._refusing and self._refusing[0][0].name in self._enabled[PRE_ENQUEUE]:
            return Decision(message=self._refusing[0][1].message)
        if not nodes:
            return Decision(message="no nodes available to schedule pods")
        nominated = nodes & self._nominated_node
        if nominated and not self._refusing and not self._filter(nominated):
            return self._placed(nominated)
        if nodes.bit_count() > SMALLEST_SAMPLE and (decision := self._with_devices_last(nodes)):
            return decision
        refusals = self.refusals(nodes)
        errors = [
            (self._cache.first(group).name, each)
            for each, group in refusals.items()
            if each.code is Code.ERROR
        ]
        if errors:
            node, status = min(errors, key=lambda each: each[0])
            fit = self.devices.fits.get(node, NO_DEVICES)
            return Decision(message=status.message, devices=fit, is_error=True, warnings=fit.warnings)
        feasible = nodes ^ union(refusals.values())
        if not feasible:
            return self._post_filter(nodes, refusals, preempt)
        return self._placed(best_nodes(self.scoring, feasible) if feasible.bit_count() > 1 else feasible)

    def _with_devices_last(self, nodes: NodeSet) -> Decision | None:
        """Rank the nodes first, and look for devices only until one node has them.

        A search for devices on every node of a large cluster would take too long for each pod. The real
        scheduler does not search all of them either. None leaves the decision to the ordinary way.
        """
        if self.devices not in self.filters or not self.devices.can_wait_for_scores:
            return None
        refusals = self.refusals(nodes, leave_out=self.devices)
        rest = nodes ^ union(refusals.values())
        if rest.bit_count() <= SMALLEST_SAMPLE or any(each.code is Code.ERROR for each in refusals):
            return None
        while rest:
            best = best_nodes(self.scoring, rest)
            while best:
                info = self._cache.first(best)
                status = self.devices.filter(info)
                if status is None:
                    decision = self._placed(best)
                    return replace(decision, assumptions=(*decision.assumptions, _DEVICES_LAST))
                if status.code is Code.ERROR:
                    return None
                rest &= ~(1 << info.position | self.devices.nodes_without_devices)
                best &= rest
        return None

    def _placed(self, best: NodeSet) -> Decision:
        info = self._cache.first(best)
        fit = self.devices.fit(info) if self.devices in self.filters else NO_DEVICES
        tied = self._cache.names(best) if best.bit_count() > 1 else ()
        return Decision(info.name, tied=tied, devices=fit, warnings=fit.warnings, assumptions=fit.assumptions)

    def _post_filter(self, nodes: NodeSet, refusals: dict[PluginStatus, NodeSet], preempt: bool) -> Decision:
        """Let the post-filters try to help. If none can, the message ends with what each of them said."""
        early = self._pre_filter_refusal()
        message = no_nodes_available(nodes, early[1] if early else refusals)
        warnings, assumptions = self.devices.notes()
        reasons = []
        nominated = None
        for name in self._enabled[POST_FILTER]:
            if name == self.devices.name and self.context.release.enabled(Gate.DRA):
                if early and self._stopped_before(self.devices, *early):
                    # The plugin finds no state of its own. That error ends the post-filters.
                    reasons = ["not found"]
                    nominated = self.pod.status.nominated_node_name or None
                    break
                reasons.append(self.devices.post_filter())
            elif name == default_preemption.NAME and preempt:
                resolvable = union(
                    group for each, group in refusals.items() if each.code is Code.UNSCHEDULABLE
                )
                plugin = default_preemption.DefaultPreemption(self.pod, self.context, self.judge)
                outcome = plugin.post_filter(nodes, resolvable)
                nominated = outcome.node
                if outcome.victims:
                    # A post-filter that succeeds drops what the ones before it said.
                    message = _with_reasons(message, [outcome.reason])
                    return _preempting(
                        Decision(None, message, warnings=warnings, assumptions=assumptions), outcome
                    )
                reasons.append(outcome.reason)
        message = _with_reasons(message, reasons)
        return Decision(None, message, nominated_node=nominated, warnings=warnings, assumptions=assumptions)

    def _stopped_before(self, later: Plugin, plugin: Plugin, status: PluginStatus) -> bool:
        """Say whether this pre-filter's refusal kept the later plugin's pre-filter from running."""
        order = list(self._enabled[FILTER])
        if later.name not in order:
            return True
        return status.code is Code.UNRESOLVABLE and order.index(plugin.name) < order.index(later.name)
