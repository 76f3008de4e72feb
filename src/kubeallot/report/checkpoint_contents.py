"""What `checkpoint show` prints: each state file as plain values, and tables made of those."""

from collections.abc import Iterator, Sequence
from typing import Any

from kubeallot.api.codec import to_plain
from kubeallot.api.cpuset import format_cpus
from kubeallot.api.pod import RESIZABLE
from kubeallot.api.quantity import Quantity
from kubeallot.checkpoint.inspection import Inspection
from kubeallot.checkpoint.recognition import base_name
from kubeallot.checkpoint.states import ActuatedState, AllocatedState, CpuState, DeviceState, MemoryState
from kubeallot.questions.checkpoint.node_context import WHOLE_POD, NodeContext, StateFile
from kubeallot.report.text import paragraph, printable, table

Plain = dict[str, Any]

_NOTHING = "-"
_FIGURES = ("total", "systemReserved", "allocatable", "reserved", "free")


def file_heading(file: StateFile, inspection: Inspection) -> Plain:
    reading = inspection.reading
    return {
        "path": file.path,
        "kind": base_name(type(inspection.state)),
        "format": reading and reading.format.value,
        "checksum": reading and {"stored": reading.stored_checksum, "right": reading.right_checksum},
    }


def holder_fields(known: NodeContext, uid: str, container: str) -> Plain:
    """The pod's name is null where it is unknown, and the container's for the pod as a whole."""
    pod = (known.pods or {}).get(uid)
    return {
        "uid": uid,
        "namespace": pod and pod.namespace,
        "pod": pod and pod.name,
        "container": container or None,
    }


def contents_plain(file: StateFile, inspection: Inspection, known: NodeContext) -> Plain:
    match state := inspection.state:
        case CpuState():
            content = _cpus(state, known)
        case MemoryState():
            content = _memory(state, known)
        case DeviceState():
            content = _devices(state, known)
        case _:
            content = {"entries": list(_records(state, known))}
    content["entries"].sort(key=lambda each: (not each["pod"], each["namespace"], each["pod"], each["uid"]))
    return file_heading(file, inspection) | {"damage": list(inspection.flaws.values())} | content


def contents_text(files: Sequence[Plain], *, wide: bool) -> str:
    return "\n\n".join("\n".join(_file_lines(file, wide)) for file in files)


def _records(state: AllocatedState | ActuatedState, known: NodeContext) -> Iterator[Plain]:
    for uid, record in state.pods.items():
        if record.pod_level or record.volume_limits or not record.containers:
            volumes = {"volumeLimits": to_plain(record.volume_limits)} if record.volume_limits else {}
            yield holder_fields(known, uid, WHOLE_POD) | (to_plain(record.pod_level) or {}) | volumes
        for name, resources in record.containers.items():
            yield holder_fields(known, uid, name) | to_plain(resources)


def _cpus(state: CpuState, known: NodeContext) -> Plain:
    entries = [
        holder_fields(known, uid, WHOLE_POD) | {"cpus": format_cpus(cpus)}
        for uid, cpus in state.pod_assignments.items()
    ]
    for uid, containers in state.assignments.items():
        for name, cpus in containers.items():
            entries.append(holder_fields(known, uid, name) | {"cpus": format_cpus(cpus)})
            if baseline := state.baselines.get(uid, {}).get(name):
                entries[-1]["baseline"] = format_cpus(baseline)
    return {"policy": state.policy, "sharedCpus": format_cpus(state.shared_cpus), "entries": entries}


def _memory(state: MemoryState, known: NodeContext) -> Plain:
    held = [(uid, WHOLE_POD, blocks) for uid, blocks in state.pod_assignments.items()]
    held += [(uid, name, blocks) for uid, pod in state.assignments.items() for name, blocks in pod.items()]
    return {
        "policy": state.policy,
        "numaNodes": [
            {
                "id": number,
                "group": node.group,
                "blocks": node.block_count,
                "memory": {
                    kind: dict(zip(_FIGURES, to_plain(each).values(), strict=True))
                    for kind, each in node.tables.items()
                },
            }
            for number, node in state.numa_nodes.items()
        ],
        "entries": [
            holder_fields(known, uid, name)
            | {"type": each.resource, "size": each.size, "numaNodes": each.numa_nodes}
            for uid, name, blocks in held
            for each in blocks
        ],
    }


def _devices(state: DeviceState, known: NodeContext) -> Plain:
    """What the plugins answered is left out, since it holds the containers' environment variables."""
    return {
        "registered": state.registered,
        "entries": [
            holder_fields(known, each.pod_uid, each.container)
            | {"resource": each.resource, "numaNode": node if node >= 0 else None, "devices": ids}
            for each in state.assignments
            for node, ids in each.devices.items()
        ],
    }


def _file_lines(file: Plain, wide: bool) -> Iterator[str]:
    facts = [
        file["kind"] * (not file["path"].endswith(file["kind"])),
        file["format"] and f"format of {file['format']}",
        file.get("policy") and f"policy {file['policy']}",
        file.get("sharedCpus") and f"shared CPUs {file['sharedCpus']}",
    ]
    yield printable(f"{file['path']}: {', '.join(filter(None, facts)) or 'damaged'}")
    for damage in file["damage"]:
        yield paragraph(damage, "damage: ")
    if file.get("numaNodes"):
        yield _numa_table(file["numaNodes"], wide)
    if file.get("registered"):
        yield table(
            ("RESOURCE", "DEVICES"), ((name, ",".join(ids)) for name, ids in file["registered"].items())
        )
    if file["entries"]:
        yield "\n" * bool(file.get("numaNodes") or file.get("registered")) + _entry_table(
            file["entries"], wide
        )
    else:
        yield "No entries can be read." if file["format"] is None else "No entries."


def _numa_table(nodes: list[Plain], wide: bool) -> str:
    header = "NUMA NODE", "GROUP", "TYPE", "TOTAL", "SYSTEM", "ALLOCATABLE", "HELD", "FREE"
    return table(
        header,
        (
            (str(node["id"]), format_cpus(node["group"]), kind, *map(_bytes, figures.values()))
            for node in nodes
            for kind, figures in node["memory"].items()
            if wide or any(figures.values())
        ),
    )


def _entry_table(entries: list[Plain], wide: bool) -> str:
    rows = [
        {"POD": f"{each['namespace']}/{each['pod']}" if each["pod"] else each["uid"]}
        | ({"UID": each["uid"]} if wide else {})
        | {"CONTAINER": each["container"] or "(pod)"}
        | _cells(each)
        for each in entries
    ]
    header = list({column: None for row in rows for column in row})
    return table(header, ([row.get(column) or _NOTHING for column in header] for row in rows))


def _cells(entry: Plain) -> dict[str, str]:
    if "cpus" in entry:
        return {"CPUS": entry["cpus"]} | ({"BASELINE": entry["baseline"]} if "baseline" in entry else {})
    if "size" in entry:
        return {
            "TYPE": entry["type"],
            "SIZE": _bytes(entry["size"]),
            "NUMA NODES": format_cpus(entry["numaNodes"]),
        }
    if "devices" in entry:
        node = "" if entry["numaNode"] is None else str(entry["numaNode"])
        return {"RESOURCE": entry["resource"], "NUMA NODE": node, "DEVICES": ",".join(entry["devices"])}
    requests, limits = entry.get("requests", {}), entry.get("limits", {})
    cells = {}
    for resource in RESIZABLE:
        cells[f"{resource.upper()} REQUEST"] = requests.get(resource, "")
        cells[f"{resource.upper()} LIMIT"] = limits.get(resource, "")
    others = [f"{name}={amount}" for name, amount in (limits | requests).items() if name not in RESIZABLE]
    others += [f"volume/{name}={amount}" for name, amount in entry.get("volumeLimits", {}).items()]
    return cells | ({"OTHER": ",".join(others)} if others else {})


def _bytes(count: int) -> str:
    return str(Quantity.of_bytes(count))
