"""Small machines and pods for the resource managers' tests."""

from kubeallot.api.codec import from_plain
from kubeallot.api.cpuset import format_cpus
from kubeallot.api.pod import Pod
from kubeallot.api.release import Release
from kubeallot.topology.managers import ResourceManagers
from kubeallot.topology.node_block import parse_node_block

GI = 1 << 30
GPU = "example.com/gpu"
HEADER = "# CPU,Core,Socket,Node,,L1d,L1i,L2,L3\n"

# Node 0 has CPUs 0-3,8-11 and node 1 has 4-7,12-15; n and n + 8 are siblings.
TWO_NODES = {"sockets": 2, "coresPerSocket": 4, "threadsPerCore": 2, "memory": "32Gi"}
# Two cores of two threads, then two of one.
HYBRID = {
    "lscpu": HEADER + "".join(f"{cpu},{core},0,0,,0,0,0,0\n" for cpu, core in enumerate([0, 0, 1, 1, 2, 3])),
    "memory": "16Gi",
}

STATIC_CPU = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
STATIC_MEMORY = {
    "memoryManagerPolicy": "Static",
    "evictionHard": {"memory.available": "1Gi"},
    "reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}],
}


def policy(name, scope="container"):
    return {"topologyManagerPolicy": name, "topologyManagerScope": scope}


def options(*names):
    return {
        "cpuManagerPolicyOptions": dict.fromkeys(names, "true"),
        "featureGates": {"CPUManagerPolicyAlphaOptions": True},
    }


def block(kubelet, machine=TWO_NODES, gpus=None):
    """`gpus` lists the NUMA node of each."""
    listed = [{"id": f"gpu{index}", "numa": node} for index, node in enumerate(gpus or ())]
    return parse_node_block(
        {"machine": machine, "kubelet": kubelet, "devices": {} if gpus is None else {GPU: listed}}
    )


def managers(kubelet, machine=TWO_NODES, gpus=None, version="1.34", **keywords):
    node = block(kubelet, machine, gpus)
    release = Release.of(version, node.config.feature_gates)
    return ResourceManagers(node.machine, node.config, release, node.devices, **keywords)


def container(cpu, memory="1Gi", *, gpus=None, pages=None, sidecar=False, burstable=False):
    amounts = {"cpu": cpu, "memory": memory, GPU: gpus, "hugepages-1Gi": pages}
    amounts = {resource: amount for resource, amount in amounts.items() if amount is not None}
    limits = amounts | ({"cpu": 99} if burstable else {})
    return {
        "resources": {"requests": amounts, "limits": limits},
        "restartPolicy": "Always" if sidecar else "",
    }


def pod(uid, *containers, init=(), **spec):
    """The containers are named c0, c1 ... and the init containers and sidecars i0, i1 ..."""
    spec["containers"] = [{"name": f"c{index}", **each} for index, each in enumerate(containers)]
    spec["initContainers"] = [{"name": f"i{index}", **each} for index, each in enumerate(init)]
    return from_plain({"metadata": {"name": uid, "uid": uid}, "spec": spec}, Pod)


def run(node, candidate, active=()):
    """Admits the pod and, if it gets in, starts its containers."""
    admission = node.admit(candidate, active)
    for each in () if admission.refusal else candidate.spec.all_containers:
        node.container_started(candidate.uid, each.name)
    return admission


def cpus(node, uid, name="c0"):
    return format_cpus(node.assignments(uid)[name].cpus)


def format_lscpu(machine):
    """As `lscpu -p` prints it, with each core given first- and second-level caches of its own."""
    core_numbers = {}
    lines = ["# CPU,Core,Socket,Node,,L1d,L1i,L2,L3"]
    for cpu in machine.cpus:
        core = core_numbers.setdefault(cpu.core, len(core_numbers))
        lines.append(f"{cpu.id},{core},{cpu.socket},{cpu.numa_node},,{core},{core},{core},{cpu.cache}")
    return "\n".join(lines) + "\n"
