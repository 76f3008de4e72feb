"""The patches that give workloads' templates the planned sizes, so that a rollout keeps them."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from kubeallot.answers.actions import patch_of
from kubeallot.answers.sizes import LIMITS, POD_LEVEL, Field, Values, differing, sizes_of, values_of
from kubeallot.answers.words import counted, listing
from kubeallot.api.kinds import KINDS
from kubeallot.api.pod import Pod
from kubeallot.api.workload import CRON_JOB, JOB, Workload, WorkloadKey
from kubeallot.apiserver.subresource import with_pod_size, with_sizes
from kubeallot.controllers.ownership import is_active, owners_of
from kubeallot.questions.plan.changes import Change
from kubeallot.questions.plan.matching import Wanted
from kubeallot.questions.plan.planner import Planner
from kubeallot.questions.targets import Target


class TemplateChange(msgspec.Struct):
    key: WorkloadKey
    # None if the input has only its pods.
    workload: Workload | None
    # Its template, or else one of its pods.
    template: Pod
    values: Values
    warnings: list[str]
    # Whether its patch may apply only to a manifest that states the namespace.
    needs_namespace: bool = False

    @property
    def name(self) -> str:
        return str(Target(self.key[0], self.key[2]))

    @property
    def patch(self) -> dict[str, Any]:
        """A strategic merge patch, with the fields that name its object."""
        kind, namespace, name = self.key
        spec: dict[str, Any] = {"template": patch_of(self.template, sizes_of(self.values))}
        return {
            "apiVersion": KINDS[kind].api_version,
            "kind": kind,
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"jobTemplate": {"spec": spec}} if kind == CRON_JOB else spec,
        }

    def applied_to(self, workload: Workload) -> Workload:
        """Return the workload, or one of its ReplicaSets, with these sizes in its template."""
        # The JSON that the template was read from no longer describes it.
        return replace(workload, template=self.sized(workload.template), template_json=b"")

    def sized(self, pod: Pod) -> Pod:
        sizes, spec = sizes_of(self.values), pod.spec
        own = {
            each.name: sizes.containers[each.name]
            for each in spec.all_containers
            if each.name in sizes.containers
        }
        spec = with_sizes(with_pod_size(spec, sizes.pod_level) if sizes.pod_level else spec, own)
        return replace(pod, spec=spec)


class Templates:
    """Make this before the planner's `plan` is called, which drops the goals."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._workloads = planner.cluster.objects.store.workloads.flattened()
        # What could not be put into a patch.
        self.warnings: list[str] = []
        found = [*self._from_pods(planner.wanted), *self._without_pods(planner.matcher.without_pods)]
        self.changes = sorted(
            (each for each in found if each.values), key=lambda each: (each.key[1], each.name)
        )
        self._mark_namesakes()

    def _mark_namesakes(self) -> None:
        """Manifests often get their namespace only after a kustomization's components have run.

        A patch therefore also applies to a manifest without one, unless that could be another workload's.
        """
        namespaces: dict[tuple[str, str], set[str]] = {}
        for kind, namespace, name in (*self._workloads, *(each.key for each in self.changes)):
            namespaces.setdefault((kind, name), set()).add(namespace)
        is_for_one_namespace = len({each.key[1] for each in self.changes}) == 1
        for each in self.changes:
            kind, namespace, name = each.key
            others = namespaces[kind, name] - {namespace}
            if others and namespace != "default" and ("default" in others or not is_for_one_namespace):
                each.needs_namespace = True
                each.warnings.append(
                    "Another namespace has a workload of this name, so the patch applies only to a manifest "
                    "that states its namespace before the component runs."
                )

    def _from_pods(self, wanted: Sequence[Wanted]) -> Iterator[TemplateChange]:
        by_workload: dict[WorkloadKey, list[Wanted]] = {}
        bare = []
        for each in wanted:
            owners = owners_of(each.pod, self._workloads)
            if owners and not each.pod.is_mirror:
                by_workload.setdefault(owners[-1], []).append(each)
            else:
                bare.append(each.pod.full_name)
        if bare:
            self.warnings.append(f"There is no template for {counted(len(bare), 'pod')}: {listing(bare, 3)}.")
        for key, members in by_workload.items():
            if self._can_be_patched(key):
                yield self._for_members(key, members)

    def _can_be_patched(self, key: WorkloadKey) -> bool:
        kind, namespace, name = key
        if kind == JOB:
            self.warnings.append(
                f"The Job {namespace}/{name} gets no patch, since a Job's template is immutable."
            )
        elif kind not in KINDS:
            self.warnings.append(f"The {kind} {namespace}/{name} is a custom resource, and gets no patch.")
        return kind in KINDS and kind != JOB

    def _for_members(self, key: WorkloadKey, members: Sequence[Wanted]) -> TemplateChange:
        """Where its pods are to differ, the template gets the largest value, which starves none of them."""
        kind, namespace, name = key
        planned = {each.pod.uid: each.goal.wanted for each in members}
        pods = filter(is_active, self._planner.matcher.index.named(namespace, name).get(kind, ()))
        sizes = [*planned.values(), *(values_of(pod) for pod in pods if pod.uid not in planned)]
        values: Values = {}
        differs = False
        for field in _with_counterparts(field for each in members for field in each.goal.asked):
            if amounts := [each[field] for each in sizes if field in each]:
                values[field] = max(amounts)
                differs |= min(amounts) != values[field]
        warnings = ["Its pods are to have different sizes, and the template gets the largest."] * differs
        return self._change(key, members[0].pod, values, warnings)

    def _without_pods(self, changes: Sequence[tuple[Change, str | None]]) -> Iterator[TemplateChange]:
        """A CronJob between its runs, or a workload that is scaled to zero, has only its template."""
        asked: dict[WorkloadKey, Values] = {}
        by_name: dict[str, list[Workload]] = {}
        for workload in self._workloads.values() if changes else ():
            if workload.metadata.controller is None:
                by_name.setdefault(workload.name, []).append(workload)
        policies, selector = self._planner.policies, self._planner.matcher.scope.selector
        for change, namespace in changes:
            for workload in by_name.get(change.target.name, ()):
                is_meant = change.target.kind.lower() in ("", workload.kind.lower())
                is_selected = selector is None or selector.matches(workload.template.metadata.labels)
                if is_meant and is_selected and namespace in (None, workload.namespace):
                    ask = change.recommendation.ask(self._as_pod(workload), policies)
                    asked.setdefault(workload.key, {}).update(ask.values)
                    self.warnings += (f"{change.origin}: {miss}." for miss in ask.misses)
        for key, values in asked.items():
            if self._can_be_patched(key):
                yield self._change(key, self._workloads[key].template, values, [])

    def _as_pod(self, workload: Workload) -> Pod:
        metadata = replace(workload.template.metadata, name=workload.name, namespace=workload.namespace)
        pod = Pod(metadata, replace(workload.template.spec, node_name=""))
        return self._planner.policies.rules(pod).defaulted(pod)

    def _change(self, key: WorkloadKey, pod: Pod, values: Values, warnings: list[str]) -> TemplateChange:
        workload = self._workloads.get(key)
        if workload is None:
            warnings.append(
                "The input lacks the workload, so its template is taken to have its pods' containers."
            )
            return TemplateChange(key, None, pod, values, warnings)
        template = workload.template
        known = {POD_LEVEL, *(each.name for each in template.spec.all_containers)}
        if injected := sorted({field.container for field in values} - known):
            warnings.append(
                f"Its template lacks {listing(injected)}, which a webhook may add. Set that size there."
            )
        own = {field: amount for field, amount in values.items() if field.container in known}
        return TemplateChange(key, workload, template, differing(own, values_of(template)), warnings)


def _with_counterparts(fields: Iterator[Field]) -> list[Field]:
    """A request goes with its limit, since an earlier resize may have moved the pod's limit too."""
    both = (each for field in fields for each in (field.request, field.limit))
    return sorted(set(both), key=lambda field: (field.container, field.requirement == LIMITS, field.resource))
