"""The node and pods of the repair experiments, and the ways in which each one breaks them."""

import json

CPU, MEMORY = "cpu_manager_state", "memory_manager_state"
ALLOCATED, ACTUATED = "allocated_pods_state", "actuated_pods_state"
DEVICES = "device-plugins/kubelet_internal_checkpoint"
ALL_FILES = (ALLOCATED, ACTUATED, CPU, MEMORY, DEVICES)
GPU = "example.com/gpu"


def lscpu(cpus):
    """CPUs n and n + 8 share a core, and each NUMA node has four cores. Any further CPUs are on node 1."""
    places = {cpu: (cpu % 8, cpu % 8 // 4) if cpu < 16 else (cpu // 2, 1) for cpu in cpus}
    rows = (
        f"{cpu},{core},{node},{node},,{core},{core},{core},{node}\n" for cpu, (core, node) in places.items()
    )
    return "# CPU,Core,Socket,Node,,L1d,L1i,L2,L3\n" + "".join(rows)


NODE = {
    "machine": {"lscpu": lscpu(range(16)), "numa": [{"memory": "16Gi"}, {"memory": "16Gi"}]},
    "kubelet": {
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0,8",
        "memoryManagerPolicy": "Static",
        "systemReserved": {"memory": "924Mi"},
        "reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}],
        "topologyManagerPolicy": "best-effort",
    },
    "devices": {GPU: [{"id": "gpu0", "numa": 0}, {"id": "gpu1", "numa": 1}]},
}


def pod(name, requests, limits=None):
    resources = {"requests": requests, "limits": limits or requests}
    spec = {"containers": [{"name": "app", "image": "app:1", "resources": resources}]}
    return {"create": {"metadata": {"name": name}, "spec": spec}}


def resize(name, cpu):
    container = {"name": "app", "resources": {"requests": {"cpu": cpu}}}
    return {"resize": {"pod": name, "patch": {"spec": {"containers": [container]}}}}


# The deleted pod leaves a gap, so a kubelet that lost its state would pin the others elsewhere. The
# resize is Deferred, so one that lost its records would refuse `web` at its desired size.
STEPS = [
    pod("gone", {"cpu": "2", "memory": "1Gi"}),
    pod("db", {"cpu": "4", "memory": "4Gi", GPU: "1"}),
    pod("cache", {"cpu": "2", "memory": "2Gi"}),
    {"delete": "gone"},
    pod("web", {"cpu": "500m", "memory": "1Gi"}, {"memory": "2Gi"}),
    resize("web", "12"),
]
# kubernetes/kubernetes#113130, scaled down: pods come and go in a group of two NUMA nodes.
CHURN = [
    pod("wide", {"cpu": "500m", "memory": "18Gi"}),
    pod("gone", {"cpu": "500m", "memory": "2Gi"}),
    {"delete": "gone"},
    pod("late", {"cpu": "500m", "memory": "1Gi"}),
]


def rewritten(name, change):
    def damage(bench):
        path = bench.kubelet.state / name
        path.write_text(change(path.read_text()))

    return damage


def deleted(*names):
    """What the kubelet advises."""

    def damage(bench):
        for name in names:
            (bench.kubelet.state / name).unlink()

    return damage


def with_stale_tail(text):
    """As when a shorter file is written over a longer one."""
    return text + text[text.rindex('"checksum"') :]


def with_edited_checksum(text):
    plain = json.loads(text)
    return json.dumps(plain | {"checksum": plain["checksum"] ^ 1}, indent=2)


def with_pins_shared(text):
    return json.dumps(json.loads(text) | {"defaultCpuSet": "0-15"})


def cut_after_entries(text):
    return text[: text.lower().rindex('"checksum"')]


def cut_in_last_entry(text):
    return text[: text.rindex("app") + 5]


def configured(**fields):
    return lambda bench: bench.kubelet.configure(NODE | {"kubelet": NODE["kubelet"] | fields})


def rebuilt(**fields):
    return lambda bench: bench.kubelet.configure(NODE | {"machine": NODE["machine"] | fields})


def shown(bench, name):
    (file,) = bench.kubeallot("checkpoint", "show", bench.kubelet.state / name)[1]["files"]
    return file


def forge(bench, name, change):
    """Changes a file's text, and gives it the right checksum again."""
    rewritten(name, change)(bench)
    sums = shown(bench, name)["checksum"]
    rewritten(name, lambda text: text.replace(f"{sums['stored']}}}", f"{sums['right']}}}"))(bench)


def with_figures_astray(text):
    """A gibibyte is charged to NUMA node 1 that no block accounts for."""
    plain = json.loads(text)
    table = plain["machineState"]["1"]["memoryMap"]["memory"]
    table.update(reserved=table["reserved"] + (1 << 30), free=table["free"] - (1 << 30))
    return json.dumps(plain)


def written_by_the_engine(bench):
    scenario = bench.folder / "scenario.json"
    scenario.write_text(json.dumps({"version": "1.34", "node": NODE, "steps": STEPS}))
    for name in ALL_FILES:
        (bench.kubelet.state / name).unlink(missing_ok=True)
    bench.kubeallot("replay", scenario, "--state-dir", bench.kubelet.state)
    if missing := [name for name in ALL_FILES if bench.kubelet.checkpoint(name) is None]:
        raise RuntimeError(f"the engine did not write {missing}")


def written_by_the_engine_for_the_real_pods(bench):
    """The engine makes up UIDs, so the real ones are put in. Each pod is known by its requests."""

    def uids():
        return {str(entry["requests"]): entry["uid"] for entry in shown(bench, ALLOCATED)["entries"]}

    def with_real_uids(text):
        for requests, uid in real.items():
            text = text.replace(made_up.get(requests, uid), uid)
        return text

    real = uids()
    written_by_the_engine(bench)
    made_up = uids()
    for name in ALL_FILES:
        forge(bench, name, with_real_uids)


# Name: (the steps before the kubelet stops, what happens while it is down).
CASES = {
    "allocated-trailing-bytes": (STEPS, rewritten(ALLOCATED, with_stale_tail)),
    "allocated-empty": (STEPS, rewritten(ALLOCATED, lambda _: "")),
    "allocated-cut-off": (STEPS, rewritten(ALLOCATED, cut_in_last_entry)),
    "actuated-empty": (STEPS, rewritten(ACTUATED, lambda _: "")),
    "cpu-trailing-bytes": (STEPS, rewritten(CPU, with_stale_tail)),
    "cpu-wrong-checksum": (STEPS, rewritten(CPU, with_edited_checksum)),
    "cpu-inconsistent-edit": (STEPS, rewritten(CPU, with_pins_shared)),
    "cpu-cut-off": (STEPS, rewritten(CPU, cut_after_entries)),
    "cpu-empty": (STEPS, rewritten(CPU, lambda _: "")),
    "cpu-policy-changed": (STEPS, configured(cpuManagerPolicy="none")),
    "strict-reservation-on": (STEPS, configured(cpuManagerPolicyOptions={"strict-cpu-reservation": "true"})),
    "pinned-cpu-reserved": (STEPS, configured(reservedSystemCPUs="0,8,4")),
    "cpus-added": (STEPS, rebuilt(lscpu=lscpu(range(18)))),
    "shared-cpus-offline": (STEPS, rebuilt(lscpu=lscpu(set(range(16)) - {7, 15}))),
    "pinned-cpus-offline": (STEPS, rebuilt(lscpu=lscpu(set(range(16)) - {4, 12}))),
    "memory-wrong-checksum": (STEPS, rewritten(MEMORY, with_edited_checksum)),
    "memory-cut-off": (STEPS, rewritten(MEMORY, cut_after_entries)),
    "memory-total-moved": (STEPS, rebuilt(numa=[{"memory": "16344Mi"}, {"memory": "16424Mi"}])),
    "memory-policy-changed": (STEPS, configured(memoryManagerPolicy="None")),
    "memory-churn": (CHURN, lambda _: None),
    "memory-figures-astray": (CHURN, lambda bench: forge(bench, MEMORY, with_figures_astray)),
    "devices-cut-off": (STEPS, rewritten(DEVICES, cut_after_entries)),
    "pins-deleted": (STEPS, deleted(CPU, MEMORY)),
    "allocated-deleted": (STEPS, deleted(ALLOCATED)),
    "engine-files": ([], written_by_the_engine),
    "engine-files-with-pods": (STEPS, written_by_the_engine_for_the_real_pods),
}
