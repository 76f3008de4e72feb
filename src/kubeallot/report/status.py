"""The nodes' free resources, open resizes, NUMA maps and device pools, as text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kubeallot.answers.words import counted, listing
from kubeallot.api.pod import CPU, MEMORY
from kubeallot.questions.devices import PoolStatus
from kubeallot.questions.status.answer import NodeState, Status
from kubeallot.questions.status.drift import TemplateDrift
from kubeallot.questions.status.resizes import OpenResize
from kubeallot.report.devices import FREE, device_state, pools_text
from kubeallot.report.numa_map import numa_map_text, readable
from kubeallot.report.results import changes_text, details
from kubeallot.report.text import paragraph, table

DRIFT_SUMMARY = (
    "These workloads have pods whose sizes differ from the template. A new pod gets the template's."
)
_MAIN = (CPU, MEMORY, "pods")
_MOST_DEVICES = 100
_MOST_WORKLOADS = 20


def status_text(status: Status, namespace: str | None = None, *, wide: bool = False) -> str:
    """`namespace` is the one that the pods were narrowed to."""
    header = ["NODE", "RELEASE", "CPU USED", "CPU FREE", "MEMORY USED", "MEMORY FREE", "PODS", "RESIZES"]
    rows = [_node_row(node, wide) for node in status.nodes]
    if not wide and any(extended := [_extended_cell(node) for node in status.nodes]):
        header.append("EXTENDED USED")
        rows = [[*row, cell or "-"] for row, cell in zip(rows, extended, strict=True)]
    parts = [table([*header, "OTHER"] if wide else header, rows)]
    if namespace:
        parts.append(paragraph(only_namespace(namespace)))
    if trouble := list(trouble_summary(status)):
        parts.append("\n".join(map(paragraph, trouble)))
    if resizes := [each for node in status.nodes for each in node.resizes]:
        header = ["NODE", "QUEUE", "NAMESPACE", "POD", "STATE", "SINCE", "CHANGE", "MISSING"]
        parts += [table(header, map(_resize_row, resizes)), *details(resizes)]
    if status.drift:
        parts.append(_drift(status.drift, wide))
    parts += (numa_map_text(node.name, node.numa_map) for node in status.nodes if node.numa_map)
    if status.pools:
        parts.append(_pools(status.pools, wide))
    if notes := list(_notes(status)):
        parts.append("\n".join(notes))
    return "\n\n".join(parts)


def only_namespace(namespace: str) -> str:
    return (
        f"The resizes and Pending pods of namespaces other than {namespace} are left out, and `-A` shows "
        "them. What a node has free counts the pods of every namespace."
    )


def trouble_summary(status: Status) -> Iterator[str]:
    """Yield a sentence for each kind of trouble that `why` explains."""
    lacking = [
        f"{count} {resource} on {node.name}"
        for node in status.nodes
        for resource, count in node.missing_devices.items()
    ]
    if lacking:
        yield f"Devices are missing, since they are unhealthy and not allocatable: {listing(lacking)}."
    if status.pending_pods:
        yield f"{counted(status.pending_pods, 'pod')} {'is' if status.pending_pods == 1 else 'are'} Pending."
    rejected = Counter(
        {(node.name, reason): count for node in status.nodes for reason, count in node.rejected_pods.items()}
    )
    if total := rejected.total():
        places = listing(
            f"{count} with {reason} on {node}" for (node, reason), count in rejected.most_common()
        )
        yield f"{counted(total, 'pod')} {'was' if total == 1 else 'were'} rejected by a kubelet: {places}."
    if lacking or status.pending_pods or total:
        yield "`kubeallot why -A` gives the causes."


def _drift(drift: Sequence[TemplateDrift], wide: bool) -> str:
    shown = drift if wide else drift[:_MOST_WORKLOADS]
    rows = (
        [
            *(each.namespace, each.workload, f"{len(each.pods)} of {each.total}", each.pods[0]),
            changes_text(each.changes, named=True),
        ]
        for each in shown
    )
    lines = [
        DRIFT_SUMMARY,
        table(["NAMESPACE", "WORKLOAD", "PODS", "FOR EXAMPLE", "TEMPLATE -> POD"], rows),
    ]
    if len(shown) < len(drift):
        lines.append(f"-o wide lists the other {len(drift) - len(shown)}.")
    return "\n".join(lines)


def _pools(pools: Sequence[PoolStatus], wide: bool) -> str:
    """Many devices are counted by pool, unless the table is wide."""
    if wide or sum(len(pool.devices) for pool in pools) <= _MOST_DEVICES:
        return pools_text(pools)
    rows = (
        [
            f"{pool.driver}/{pool.pool}",
            str(len(pool.devices)),
            str(sum(device_state(each) == FREE for each in pool.devices)),
            str(sum(each.conflict for each in pool.devices) or "-"),
            listing(dict.fromkeys(holder.claim for each in pool.devices for holder in each.holders), 3)
            or "-",
        ]
        for pool in pools
    )
    warnings = (paragraph(each, "Warning: ") for pool in pools for each in pool.warnings)
    return "\n".join([table(["POOL", "DEVICES", "FREE", "CONFLICTS", "HOLDERS"], rows), *warnings])


def _share(node: NodeState, resource: str) -> str:
    sizes = (node.used.get(resource, "0"), node.allocatable.get(resource, "0"))
    return "/".join(readable(resource, size) for size in sizes)


def _node_row(node: NodeState, wide: bool) -> list[str]:
    row = [node.name, node.release]
    for resource in (CPU, MEMORY):
        row += [_share(node, resource), readable(resource, node.free.get(resource, "0"))]
    row += [_share(node, "pods"), str(len(node.resizes) or "-")]
    other = [f"{resource} {_share(node, resource)}" for resource in node.allocatable if resource not in _MAIN]
    return [*row, ", ".join([*other, *node.pressures]) or "-"] if wide else row


def extended_resources(node: NodeState) -> list[str]:
    """List resources such as nvidia.com/gpu, whether a device plugin or a DeviceClass serves them."""
    return [name for name, amount in node.allocatable.items() if "/" in name and amount != "0"]


def _extended_cell(node: NodeState) -> str:
    return ", ".join(f"{name} {_share(node, name)}" for name in extended_resources(node))


def _resize_row(resize: OpenResize) -> list[str]:
    missing = ", ".join(f"{resource} {readable(resource, size)}" for resource, size in resize.missing.items())
    return [
        *(resize.node, str(resize.queue_position or "-"), resize.namespace, resize.pod, resize.state),
        resize.since or "-",
        changes_text(resize.changes, named=len(resize.containers) > 1),
        missing or "-",
    ]


def _notes(status: Status) -> Iterator[str]:
    pressed = [
        f"{node.name} is under {', '.join(node.pressures)}." for node in status.nodes if node.pressures
    ]
    warnings = [*pressed, *(each for node in status.nodes for each in node.warnings)]
    assumptions = [*(each for node in status.nodes for each in node.assumptions), *status.assumptions]
    yield from (paragraph(each, "Warning: ") for each in dict.fromkeys(warnings))
    yield from (paragraph(each, "Assumed: ") for each in dict.fromkeys(assumptions))
