"""Reads the parts of a KubeSchedulerConfiguration that change where a pod lands."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from kubeallot.api.codec import Model, from_plain
from kubeallot.api.errors import InputError
from kubeallot.api.pod import DEFAULT_SCHEDULER
from kubeallot.api.spelling import check_spelling, nearest
from kubeallot.scheduler import profile as profiles
from kubeallot.scheduler.profile import DEFAULT_PLUGINS, Percentage, Profile

_KIND = "KubeSchedulerConfiguration"
_MULTI_POINT = "multiPoint"
_POINTS = {
    *(_MULTI_POINT, "preEnqueue", "queueSort", "preFilter", "filter", "postFilter", "preScore", "score"),
    *("reserve", "permit", "preBind", "bind", "postBind", "placementGenerate", "placementScore"),
}
# For each plugin whose arguments bear on an answer: the field of a Profile that holds them, and their type.
_ARGUMENTS: dict[str, tuple[str, type[Model]]] = {
    "NodeResourcesFit": ("node_resources_fit", profiles.NodeResourcesFitArgs),
    "NodeResourcesBalancedAllocation": ("balanced_allocation", profiles.BalancedAllocationArgs),
    "PodTopologySpread": ("pod_topology_spread", profiles.PodTopologySpreadArgs),
    "InterPodAffinity": ("inter_pod_affinity", profiles.InterPodAffinityArgs),
    "NodeAffinity": ("node_affinity", profiles.NodeAffinityArgs),
    "VolumeBinding": ("volume_binding", profiles.VolumeBindingArgs),
    "DefaultPreemption": ("default_preemption", profiles.DefaultPreemptionArgs),
}


class SchedulerConfig(msgspec.Struct, frozen=True):
    """The profiles, by scheduler name. With no arguments, it is the configuration of a stock cluster."""

    profiles: dict[str, Profile] = msgspec.field(default_factory=lambda: {DEFAULT_SCHEDULER: Profile()})


class _Plugin(Model, frozen=True, forbid_unknown_fields=True):
    name: str
    weight: Annotated[int, msgspec.Meta(ge=0)] = 0


class _PluginSet(Model, frozen=True, forbid_unknown_fields=True):
    enabled: tuple[_Plugin, ...] = ()
    disabled: tuple[_Plugin, ...] = ()


class _PluginConfig(Model, frozen=True, forbid_unknown_fields=True):
    name: str
    args: dict[str, Any] = {}


class _Profile(Model, frozen=True, forbid_unknown_fields=True):
    scheduler_name: str = ""
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: dict[str, _PluginSet] = {}
    plugin_config: tuple[_PluginConfig, ...] = ()


class _Configuration(Model, frozen=True):
    kind: str = ""
    percentage_of_nodes_to_score: Percentage = 0
    profiles: tuple[_Profile, ...] = ()
    extenders: tuple[dict[str, Any], ...] = ()


def scheduler_config(plain: dict[str, Any], file: str = "") -> SchedulerConfig:
    """Read a KubeSchedulerConfiguration, or raise an InputError that names the faulty field."""
    try:
        written = from_plain(plain, _Configuration)
        check_spelling(plain, _Configuration)
        return _read(written)
    except InputError as error:
        raise error.within(file=file) from None


def _read(written: _Configuration) -> SchedulerConfig:
    if written.kind != _KIND:
        raise InputError(f'expected {_KIND}, got "{written.kind}"', field="kind")
    found: dict[str, Profile] = {}
    for index, each in enumerate(written.profiles or (_Profile(),)):
        place = f"profiles[{index}]"
        if not each.scheduler_name and len(written.profiles) > 1:
            raise InputError("each of several profiles needs a name", field=f"{place}.schedulerName")
        name = each.scheduler_name or DEFAULT_SCHEDULER
        if name in found:
            raise InputError(f'two profiles are named "{name}"', field=f"{place}.schedulerName")
        if unknown := sorted(each.plugins.keys() - _POINTS):
            raise InputError("there is no such extension point", field=f"{place}.plugins.{unknown[0]}")
        percentage = each.percentage_of_nodes_to_score
        found[name] = replace(
            _with_arguments(each, place),
            plugins={point: _plugins_at(point, each.plugins) for point in Profile().plugins},
            percentage_of_nodes_to_score=written.percentage_of_nodes_to_score
            if percentage is None
            else percentage,
            assumptions=tuple(_assumptions(each, written)),
        )
    return SchedulerConfig(found)


def _plugins_at(point: str, sets: dict[str, _PluginSet]) -> dict[str, int]:
    """Work out the plugins of one extension point, in the order that upstream gives them."""
    everywhere, here = sets.get(_MULTI_POINT, _PluginSet()), sets.get(point, _PluginSet())
    defaults = {name: weight for name, (_, weight) in DEFAULT_PLUGINS.items()}
    inherited = _without_disabled(_without_disabled(defaults, everywhere) | _enabled(everywhere), here)
    own = _enabled(here)
    # A plugin that is enabled again at this point moves to the front, and takes the weight given here.
    ordered = {name: weight for name, weight in own.items() if name in inherited} | inherited | own
    return {name: weight for name, weight in ordered.items() if point in DEFAULT_PLUGINS.get(name, [()])[0]}


def _enabled(plugins: _PluginSet) -> dict[str, int]:
    return {each.name: each.weight or 1 for each in plugins.enabled}


def _without_disabled(weights: dict[str, int], plugins: _PluginSet) -> dict[str, int]:
    disabled = {each.name for each in plugins.disabled}
    return {} if "*" in disabled else {name: each for name, each in weights.items() if name not in disabled}


def _with_arguments(written: _Profile, place: str) -> Profile:
    profile = Profile()
    for index, each in enumerate(written.plugin_config):
        if each.name not in _ARGUMENTS:
            if meant := nearest(each.name, tuple(_ARGUMENTS)):
                where = f"{place}.pluginConfig[{index}].name"
                raise InputError("there is no such plugin", field=where, hint=f"did you mean {meant}?")
            continue
        field, kind = _ARGUMENTS[each.name]
        try:
            known = {listed.encode_name for listed in msgspec.structs.fields(kind)} | {"apiVersion", "kind"}
            if unknown := sorted(map(str, each.args.keys() - known)):
                raise InputError(f"{each.name} has no such argument", field=unknown[0])
            check_spelling(each.args, kind)
            profile = replace(profile, **{field: from_plain(_without_empty_lists(each.args), kind)})
            _check_arguments(profile)
        except InputError as error:
            error.field = f"{place}.pluginConfig[{index}].args.{error.field}".rstrip(".")
            raise
    return profile


def _without_empty_lists(plain: Any) -> Any:
    """An empty list of resources stands for the default one."""
    if not isinstance(plain, dict):
        return plain
    return {key: _without_empty_lists(value) for key, value in plain.items() if value != []}


def _check_arguments(profile: Profile) -> None:
    strategy = profile.node_resources_fit.scoring_strategy
    shape = strategy.requested_to_capacity_ratio.shape
    is_rising = all(left.utilization < right.utilization for left, right in pairwise(shape))
    if strategy.type == "RequestedToCapacityRatio" and not (shape and is_rising):
        raise InputError(
            "expected at least one point, in rising order of utilization",
            field="scoringStrategy.requestedToCapacityRatio.shape",
        )
    if any(left.utilization >= right.utilization for left, right in pairwise(profile.volume_binding.shape)):
        raise InputError("expected points in rising order of utilization", field="shape")
    spread = profile.pod_topology_spread
    if spread.default_constraints and spread.defaulting_type != "List":
        raise InputError("default constraints need the type List", field="defaultingType")
    for index, each in enumerate(spread.default_constraints):
        place = f"defaultConstraints[{index}]"
        if each.max_skew < 1:
            raise InputError("expected a number of at least 1", field=f"{place}.maxSkew")
        if not each.topology_key:
            raise InputError("expected the key of a node label", field=f"{place}.topologyKey")
        if each.when_unsatisfiable not in ("DoNotSchedule", "ScheduleAnyway"):
            raise InputError("expected DoNotSchedule or ScheduleAnyway", field=f"{place}.whenUnsatisfiable")
        if each.label_selector is not None:
            raise InputError("a default constraint takes no selector", field=f"{place}.labelSelector")


def _assumptions(profile: _Profile, configuration: _Configuration) -> Iterator[str]:
    enabled = {each.name for plugins in profile.plugins.values() for each in plugins.enabled}
    for name in sorted(enabled - DEFAULT_PLUGINS.keys()):
        yield f"The scheduler plugin {name} is not modelled; it is taken to treat all nodes alike."
    if configuration.extenders:
        yield "The scheduler's extenders are not called; they are taken to treat all nodes alike."
