"""The API server's validation of a workload, as far as the fields that are read allow."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubeallot.api.codec import to_plain
from kubeallot.api.errors import InputError, Refusal
from kubeallot.api.kinds import KINDS
from kubeallot.api.readiness import scaled
from kubeallot.api.release import Release
from kubeallot.api.workload import (
    CRON_JOB,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    STATEFUL_SET,
    RollingUpdate,
    Workload,
)
from kubeallot.apiserver import defaults
from kubeallot.apiserver.refusals import (
    Fault,
    forbidden_field,
    invalid_value,
    quoted,
    refusal,
    required,
    unsupported,
)
from kubeallot.apiserver.validation import spec_faults

_IMMUTABLE = "field is immutable"
_STATEFUL_SET_UPDATE = (
    "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', "
    "'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden"
)


def workload_refusal(
    new: Workload, old: Workload | None, release: Release, *, changes_template: bool
) -> Refusal | None:
    """`old` is the stored workload, if there is one."""
    faults = [*_selector_faults(new), *_template_faults(new, release), *_strategy_faults(new)]
    if new.desired < 0:
        field = "spec.parallelism" if new.kind == JOB else "spec.replicas"
        faults.insert(0, invalid_value(field, new.desired, "must be greater than or equal to 0"))
    if old:
        faults += _update_faults(new, old, changes_template)
    if not faults:
        return None
    kind = ".".join(filter(None, (new.kind, KINDS[new.kind].group)))
    return refusal("Invalid", faults, f"{kind} {quoted(new.name)} is invalid: ")


def _selector_faults(workload: Workload) -> Iterator[Fault]:
    selector, labels = workload.selector, workload.template.metadata.labels
    if KINDS[workload.kind].group != "apps":
        return
    if selector is None or selector.is_empty:
        yield required("spec.selector")
    elif not selector.matches(labels):
        yield invalid_value(
            "spec.template.metadata.labels", labels, "`selector` does not match template `labels`"
        )


def _template_faults(workload: Workload, release: Release) -> Iterator[Fault]:
    spec = workload.written_template.spec
    path = "spec.jobTemplate.spec.template." if workload.kind == CRON_JOB else "spec.template."
    # A template does not get the defaults of a pod, but the rules that are checked here hold for both.
    defaulted = defaults.before_validation(defaults.on_decoding(spec, release), release)
    yield from (Fault(path + each.text, each.figures) for each in spec_faults(defaulted, release))
    policies = ("OnFailure", "Never") if workload.kind in (JOB, CRON_JOB) else ("Always",)
    if (policy := spec.restart_policy or "Always") not in policies:
        yield unsupported(f"{path}spec.restartPolicy", policy, policies)


def _strategy_faults(workload: Workload) -> Iterator[Fault]:
    is_deployment = workload.kind == DEPLOYMENT
    strategy = workload.settings.strategy if is_deployment else workload.settings.update_strategy
    if strategy is None or workload.kind not in (DEPLOYMENT, STATEFUL_SET, DAEMON_SET):
        return
    path = "spec.strategy" if is_deployment else "spec.updateStrategy"
    types = ("Recreate" if is_deployment else "OnDelete", "RollingUpdate")
    if strategy.type not in ("", *types):
        yield unsupported(f"{path}.type", strategy.type, types)
    elif strategy.rolling_update is None:
        return
    elif strategy.type == "Recreate":
        yield forbidden_field(
            f"{path}.rollingUpdate", "may not be specified when strategy `type` is 'Recreate'"
        )
    elif strategy.type != "OnDelete":
        yield from _limit_faults(workload.kind, strategy.rolling_update, f"{path}.rollingUpdate")
    elif workload.kind == STATEFUL_SET:
        detail = "only allowed for updateStrategy 'RollingUpdate'"
        yield invalid_value(f"{path}.rollingUpdate", to_plain(strategy.rolling_update), detail)


def _limit_faults(kind: str, written: RollingUpdate, path: str) -> Iterator[Fault]:
    surge_default, unavailable_default = ("25%", "25%") if kind == DEPLOYMENT else (0, 1)
    limits = {
        "maxSurge": surge_default if written.max_surge is None else written.max_surge,
        "maxUnavailable": unavailable_default if written.max_unavailable is None else written.max_unavailable,
    }
    amounts = {}
    for name, limit in limits.items():
        try:
            amounts[name] = scaled(limit, 100, round_up=True)
        except InputError:
            detail = "a valid percent string must be a numeric string followed by an ending '%'"
            yield invalid_value(f"{path}.{name}", limit, detail)
            return
        if amounts[name] < 0:
            yield invalid_value(f"{path}.{name}", limit, "must be greater than or equal to 0")
    surge, unavailable = amounts.values()
    field, limit = f"{path}.maxUnavailable", limits["maxUnavailable"]
    if isinstance(limit, str) and unavailable > 100:
        yield invalid_value(field, limit, "must not be greater than 100%")
    if kind == DEPLOYMENT and not (surge or unavailable):
        yield invalid_value(field, limit, "may not be 0 when `maxSurge` is 0")
    elif kind == DAEMON_SET and not (surge or unavailable):
        yield required(field, "cannot be 0 when maxSurge is 0")
    elif kind == DAEMON_SET and surge and unavailable:
        yield invalid_value(
            f"{path}.maxSurge", limits["maxSurge"], "may not be set when maxUnavailable is non-zero"
        )
    if written.partition and written.partition < 0:
        yield invalid_value(f"{path}.partition", written.partition, "must be greater than or equal to 0")


def _update_faults(new: Workload, old: Workload, changes_template: bool) -> Iterator[Fault]:
    changes_selector = bool(old.selector and new.selector and old.selector != new.selector)
    if new.kind == STATEFUL_SET:
        # A snapshot that kubeallot 0.1 saved has none of these fields, and a real StatefulSet has a policy.
        is_known = bool(old.template_json or old.settings.pod_management_policy)
        if changes_selector or (is_known and _fixed_fields(new) != _fixed_fields(old)):
            yield forbidden_field("spec", _STATEFUL_SET_UPDATE)
    elif changes_selector and KINDS[new.kind].group == "apps":
        yield invalid_value("spec.selector", to_plain(new.selector), _IMMUTABLE)
    elif new.kind == JOB and changes_template and not old.settings.suspend:
        yield invalid_value("spec.template", "", _IMMUTABLE)


def _fixed_fields(stateful_set: Workload) -> object:
    settings = stateful_set.settings
    claims = [
        (
            each.metadata.name,
            each.metadata.labels,
            replace(each.spec, volume_mode=each.spec.volume_mode or "Filesystem"),
        )
        for each in settings.volume_claim_templates
    ]
    return settings.service_name, settings.pod_management_policy or "OrderedReady", claims
