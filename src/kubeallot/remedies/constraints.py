"""The pod as it would be without one of the constraints that keep it off a node."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubeallot.answers.filters import taint_of
from kubeallot.api.affinity import Affinity
from kubeallot.api.errors import Refusal
from kubeallot.api.pod import Container, PodSpec
from kubeallot.api.selectors import Toleration
from kubeallot.apiserver.defaults import with_containers

# A phrase that follows "It is admitted", and the spec that it describes.
Relaxed = tuple[str, PodSpec]


def relaxed(spec: PodSpec, refusal: Refusal) -> Iterator[Relaxed]:
    """Yield each way to drop one constraint of the filter that refused. The caller tries them."""
    match refusal.figures["filter"]:
        case "TaintToleration":
            yield from _tolerating(spec, refusal)
        case "NodeAffinity":
            yield from _without_node_constraint(spec)
        case "InterPodAffinity":
            yield from _without_pod_affinity_term(spec)
        case "PodTopologySpread":
            yield from _with_soft_spread(spec)
        case "NodePorts" if "port" in refusal.figures:
            port = int(refusal.figures["port"])
            if not spec.host_network:
                yield (
                    f"without the hostPort {port}",
                    with_containers(spec, lambda each: _without_port(each, port)),
                )


def _tolerating(spec: PodSpec, refusal: Refusal) -> Iterator[Relaxed]:
    key, value, effect = (str(refusal.figures.get(name, "")) for name in ("taint", "value", "effect"))
    # Kubernetes puts these on a node that is in trouble, so tolerating one is no remedy.
    if not key.startswith(("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")):
        toleration = Toleration(key=key, operator="Equal", value=value, effect=effect)
        yield (
            f"with a toleration for {taint_of(refusal)}",
            replace(spec, tolerations=(*spec.tolerations, toleration)),
        )


def _without_node_constraint(spec: PodSpec) -> Iterator[Relaxed]:
    for key, value in spec.node_selector.items():
        others = {each: label for each, label in spec.node_selector.items() if each != key}
        yield f"without the nodeSelector {key}={value}", replace(spec, node_selector=others)
    if (
        spec.affinity
        and (own := spec.affinity.node_affinity)
        and own.required_during_scheduling_ignored_during_execution
    ):
        preferred_only = replace(own, required_during_scheduling_ignored_during_execution=None)
        yield (
            "without its required node affinity",
            replace(spec, affinity=replace(spec.affinity, node_affinity=preferred_only)),
        )


def _without_pod_affinity_term(spec: PodSpec) -> Iterator[Relaxed]:
    affinity = spec.affinity or Affinity()
    for field, words in (("pod_anti_affinity", "anti-affinity"), ("pod_affinity", "affinity")):
        block = getattr(affinity, field)
        terms = block.required_during_scheduling_ignored_during_execution if block else ()
        for index, term in enumerate(terms):
            fewer = replace(
                block, required_during_scheduling_ignored_during_execution=terms[:index] + terms[index + 1 :]
            )
            phrase = f"without its required pod {words} on {term.topology_key}"
            yield phrase, replace(spec, affinity=replace(affinity, **{field: fewer}))


def _with_soft_spread(spec: PodSpec) -> Iterator[Relaxed]:
    constraints = spec.topology_spread_constraints
    for index, each in enumerate(constraints):
        if each.when_unsatisfiable == "DoNotSchedule":
            soft = replace(each, when_unsatisfiable="ScheduleAnyway", min_domains=None)
            changed = (*constraints[:index], soft, *constraints[index + 1 :])
            phrase = f"if its topology spread constraint on {each.topology_key} is ScheduleAnyway"
            yield phrase, replace(spec, topology_spread_constraints=changed)


def _without_port(container: Container, port: int) -> Container:
    ports = tuple(replace(each, host_port=0) if each.host_port == port else each for each in container.ports)
    return replace(container, ports=ports)
