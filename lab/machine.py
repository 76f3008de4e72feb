"""Writes the /sys and /proc files from which a kubelet learns its hardware."""

UNITS = {"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40}
PAGE_SIZES = ("2Mi", "1Gi")
# A kubelet writes these at start; it gets private copies, so the host's stay as they are.
TUNABLES = (
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
)


def to_bytes(quantity):
    return int(quantity[:-2]) * UNITS[quantity[-2:]]


def write_machine(root, machine):
    """Describe `machine` under `root`; returns {real path: file or folder to mount over it}."""

    def put(path, text):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")

    rows = [line.split(",") for line in machine["lscpu"].splitlines() if not line.startswith("#")]
    cpus = [(int(r[0]), int(r[1]), int(r[2]), int(r[3]), int(r[8])) for r in rows]
    ids = [cpu[0] for cpu in cpus]
    for cpu, core, socket, node, l3 in cpus:
        for folder in (f"cpu/cpu{cpu}", f"node/node{node}/cpu{cpu}", f"bus/cpu{cpu}"):
            put(f"{folder}/topology/core_id", core)
            put(f"{folder}/topology/physical_package_id", socket)
        sharing = f"{sum(1 << c[0] for c in cpus if c[4] == l3):0{(max(ids) // 32 + 1) * 8}x}"
        cpu_map = ",".join(sharing[i : i + 8] for i in range(0, len(sharing), 8))
        cache = {"id": l3, "level": 3, "size": "32768K", "type": "Unified", "shared_cpu_map": cpu_map}
        cache["shared_cpu_list"] = ",".join(str(c[0]) for c in cpus if c[4] == l3)
        for name, value in cache.items():
            put(f"cpu/cpu{cpu}/cache/index3/{name}", value)
    put("cpu/online", ",".join(map(str, ids)))
    for name in ("possible", "present"):
        put(f"cpu/{name}", f"0-{max(ids)}")
    put(
        "cpuinfo",
        "\n".join(
            f"processor\t: {c[0]}\ncpu MHz\t\t: 2000.000\nphysical id\t: {c[2]}\ncore id\t\t: {c[1]}\n"
            for c in cpus
        ),
    )

    nodes = machine["numa"]
    for index, node in enumerate(nodes):
        put(f"node/node{index}/meminfo", f"Node {index} MemTotal: {to_bytes(node['memory']) >> 10} kB")
        put(f"node/node{index}/cpulist", ",".join(str(c[0]) for c in cpus if c[3] == index))
        distances = node.get("distances") or [10 if i == index else 20 for i in range(len(nodes))]
        put(f"node/node{index}/distance", " ".join(map(str, distances)))
    for size in PAGE_SIZES:
        counts = [node.get("hugepages", {}).get(size, 0) for node in nodes]
        leaf = f"hugepages/hugepages-{to_bytes(size) >> 10}kB/nr_hugepages"
        put(leaf, sum(counts))
        for index, count in enumerate(counts):
            put(f"node/node{index}/{leaf}", count)
    total = sum(to_bytes(node["memory"]) for node in nodes) >> 10
    put("meminfo", f"MemTotal: {total} kB\nMemFree: {total} kB\nMemAvailable: {total} kB\nSwapTotal: 0 kB")

    for name in TUNABLES:
        put(f"sys/{name}", -1)
    return {
        "/sys/devices/system/cpu": root / "cpu",
        "/sys/devices/system/node": root / "node",
        "/sys/bus/cpu/devices": root / "bus",
        "/sys/kernel/mm/hugepages": root / "hugepages",
        "/proc/cpuinfo": root / "cpuinfo",
        "/proc/meminfo": root / "meminfo",
        **{f"/proc/sys/{name}": root / "sys" / name for name in TUNABLES},
    }
