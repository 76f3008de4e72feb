"""Each kind of fault: `verify` names it, and `repair` keeps all that can be kept."""

import json

import pytest
from msgspec.structs import replace

from kubeallot.api.cpuset import parse_cpus
from kubeallot.checkpoint.formats import decode_state, encode_as
from kubeallot.checkpoint.states import (
    ActuatedState,
    AllocatedState,
    CpuState,
    DeviceState,
    MemoryBlock,
    MemoryState,
)
from kubeallot.checkpoint.wire import Format
from kubeallot.topology.memory_accounts import charged
from tests.checkpoint.node import CACHE, DB, WEB, lscpu, sound
from tests.checkpoint.real_files import each_kind
from tests.command_line import kubeallot
from tests.recorded import load, write_files

GI = 1 << 30
# In the place of a UID, for entries that a damaged file may have lost without a trace.
UNTOLD = ""
ALONE = {"pods": False, "facts": False}
each_records = pytest.mark.parametrize("kind", [AllocatedState, ActuatedState])


def pins(cpus):
    return {"app": parse_cpus(cpus)}


def test_every_recorded_node_verifies(tmp_path):
    for number, case in enumerate(load("snapshots")):
        write_files(case["files"], tmp_path / str(number))
        snapshot = tmp_path / str(number) / "snapshot"
        for file in snapshot.glob("nodes/*/cpu_manager_state"):
            for inputs in (["-f", snapshot], []):
                run = kubeallot("checkpoint", "verify", file.parent, *inputs)
                assert run.status == 0, (case["name"], run)


def test_a_sound_folder_is_left_alone(node):
    before = node.contents()
    assert (node.faults(), node.faults(**ALONE), node.repair()) == ([], [], [])
    assert node.contents() == before


def test_entries_of_pods_that_are_gone_are_normal_and_stay(node):
    del node.objects["db"]
    node.objects["cache"]["status"]["phase"] = "Succeeded"
    assert node.faults() == []
    node.edit(CpuState, '"checksum":', '"checksum":1')
    assert (node.repair(), node.is_as_it_was()) == ([], True)


@each_kind
@pytest.mark.parametrize("inputs", [{}, ALONE], ids=["informed", "alone"])
@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (lambda data: data + data[-20:], "TrailingBytes"),
        (lambda data: data.replace(b'hecksum":', b'hecksum":1'), "WrongChecksum"),
        (lambda data: data[:-4], "CutOff"),
        (lambda data: data.decode().encode("utf-16"), "ByteOrderMark"),
    ],
)
def test_whole_content_is_restored_byte_for_byte(node, kind, damage, code, inputs):
    node.path(kind).write_bytes(damage(node.path(kind).read_bytes()))
    assert node.faults(**inputs) == [code]
    assert (node.repair(**inputs), node.is_as_it_was()) == ([], True)


@each_records
@pytest.mark.parametrize("before", ["app", '{"data"'])
def test_records_are_rebuilt_from_status_at_their_allocated_size(node, kind, before):
    node.cut(kind, before)
    assert "-f" in node.obstacle(pods=False)
    assert (node.repair(), node.is_as_it_was()) == ([], True)


def test_a_resize_made_while_the_kubelet_was_down_is_not_taken_as_allocated(node):
    web = node.objects["web"]
    web["metadata"]["generation"] += 1
    web["status"]["conditions"] = []
    web["spec"]["containers"][0]["resources"] = {
        "requests": {"cpu": "500m", "memory": "1Gi"},
        "limits": {"memory": "3Gi"},
    }
    node.path(AllocatedState).write_text("")
    node.path(ActuatedState).write_text("")
    assert (node.repair(), node.is_as_it_was()) == ([], True)


def test_a_static_pod_is_rebuilt_under_the_uid_that_the_kubelet_knows(node):
    node.objects["web"]["metadata"] |= {"uid": "mirror", "annotations": {"kubernetes.io/config.mirror": WEB}}
    node.path(AllocatedState).write_text("")
    assert (node.repair(), node.is_as_it_was()) == ([], True)


def test_without_pods_what_is_left_of_records_is_written_on_request(node):
    node.cut(AllocatedState, "app")
    assert node.repair("--partial", pods=False) == [UNTOLD, max(DB, CACHE, WEB)]
    assert list(node.state(AllocatedState).pods) == sorted([DB, CACHE, WEB])[:2]


@each_records
@pytest.mark.parametrize(("size", "code"), [("1536Mi", "RecordDiffers"), ("3Gi", "ImpossibleRecord")])
def test_an_edited_record_is_not_blessed(node, kind, size, code):
    node.edit(kind, "1Gi", size)
    assert node.faults()[:2] == ["WrongChecksum", code]
    assert (node.repair(), node.is_as_it_was()) == ([], True)


@pytest.mark.parametrize(
    ("kind", "old", "new", "code"),
    [
        (CpuState, "0-1,5-9,13-15", "0-15", "PinnedCpusShared"),
        (CpuState, "0-1,5-9,13-15", "0-1,8-9,13-15", "CpusChanged"),
        (MemoryState, f'"free":{11 * GI}', f'"free":{12 * GI}', "MemoryUnbalanced"),
        (MemoryState, f'"total":{16 * GI}', f'"total":{17 * GI}', "MemoryChanged"),
        (MemoryState, "hugepages-1Gi", "hugepages-4Gi", "MemoryChanged"),
        (MemoryState, '"numberOfAssignments":1', '"numberOfAssignments":0', "MemoryUnbalanced"),
    ],
)
def test_an_edit_of_what_follows_from_the_assignments_is_undone(node, kind, old, new, code):
    node.edit(kind, old, new)
    assert node.faults()[:2] == ["WrongChecksum", code]
    assert (node.repair(), node.is_as_it_was()) == ([], True)


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        (CpuState, "4,12", "2-3"),
        (MemoryState, "hugepages-1Gi", "hugepages-4Gi"),
        (CpuState, "0-1,5-9,13-15", "0-15"),
        (CpuState, "0-1,5-9,13-15", "0-1,8-9,13-15"),
        (MemoryState, f'"total":{16 * GI}', f'"total":{17 * GI}'),
    ],
)
def test_an_inconsistent_edit_is_not_repaired_without_the_hardware(node, kind, old, new):
    node.edit(kind, old, new)
    assert "--this-node" in node.obstacle(**ALONE)


@pytest.mark.parametrize(
    ("cpus", "code"), [("2-3", "CpusHeldTwice"), ("4,12,5", "WrongSize"), ("4,99", "CpusChanged")]
)
def test_an_impossible_pin_is_dropped_and_listed(node, cpus, code):
    node.edit(CpuState, "4,12", cpus)
    assert code in node.faults()
    assert node.repair() == ["cache"]
    assert node.state(CpuState) == CpuState("static", parse_cpus("0-1,4-9,12-15"), {DB: pins("2-3,10-11")})


def test_a_leftover_yields_to_a_running_pod(node):
    node.forge(CpuState, assignments={"0-gone": pins("4,12")} | sound(CpuState).assignments)
    assert node.run("verify").json["verdict"] == "StartsWithWrongState"
    assert (node.repair(), node.is_as_it_was()) == (["0-gone"], True)


def test_only_an_init_container_shares_cpus_within_a_pod(node):
    node.forge(CpuState, assignments=sound(CpuState).assignments | {CACHE: pins("4,12") | {"b": {4, 12}}})
    spec = node.objects["cache"]["spec"]
    second = spec["containers"][0] | {"name": "b"}
    spec["initContainers"] = [second]
    assert node.faults() == []
    second["restartPolicy"] = "Always"
    assert node.faults() == ["CpusHeldTwice"]


@pytest.mark.parametrize(
    ("online", "lost", "shared"),
    [
        (set(range(18)), [], "0-1,5-9,13-17"),
        (set(range(16)) - {7, 15}, [], "0-1,5-6,8-9,13-14"),
        (set(range(16)) - {12}, ["cache"], "0-1,4-9,13-15"),
    ],
)
def test_cpus_added_or_taken_offline(node, online, lost, shared):
    node.machine["lscpu"] = lscpu(sorted(online))
    assert (node.faults(), node.repair()) == (["CpusChanged"], lost)
    assert node.state(CpuState).shared_cpus == parse_cpus(shared)
    assert node.state(CpuState).assignments[DB] == pins("2-3,10-11")


@pytest.mark.parametrize(
    ("change", "lost", "shared"),
    [
        ({"reservedSystemCPUs": "0,4"}, ["cache"], "0-1,4-9,12-15"),
        ({"cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}}, [], "1,5-7,9,13-15"),
        ({"reservedSystemCPUs": "", "kubeReserved": {"cpu": "5"}}, ["db"], "0-3,5-11,13-15"),
    ],
)
def test_reserved_cpus_changed(node, change, lost, shared):
    node.config |= change
    assert (node.faults()[0], node.repair()) == ("ReservedCpusChanged", lost)
    assert node.state(CpuState).shared_cpus == parse_cpus(shared)


def test_reserving_a_shared_cpu_is_no_fault(node):
    node.config["reservedSystemCPUs"] = "0-1"
    assert node.faults() == []


@pytest.mark.parametrize(
    ("kind", "field", "off"),
    [(CpuState, "cpuManagerPolicy", "none"), (MemoryState, "memoryManagerPolicy", "None")],
)
def test_policy_changed_and_back(node, kind, field, off):
    on, node.config[field] = node.config[field], off
    assert (node.faults(), node.repair(), node.state(kind)) == (["PolicyChanged"], ["cache", "db"], kind(off))
    node.config[field] = on
    assert (node.faults(), node.repair(), node.state(kind)) == (["PolicyChanged"], [], kind(on))


def test_a_configuration_that_the_kubelet_refuses_changes_no_file(node):
    node.config["cpuManagerPolicy"] = "Static"
    assert node.faults() == ["ConfigurationRefused"]
    assert (node.run("repair", "--write").status, node.is_as_it_was()) == (1, True)


@pytest.mark.parametrize("kind", [CpuState, MemoryState])
def test_a_cut_off_file_keeps_its_whole_entries_and_lists_the_rest(node, kind):
    node.cut(kind, "app")
    assert node.repair(pods=False) == [UNTOLD, max(DB, CACHE)]
    assert node.state(kind).assignments == {min(DB, CACHE): sound(kind).assignments[min(DB, CACHE)]}


@pytest.mark.parametrize("kind", [CpuState, MemoryState, DeviceState])
def test_status_does_not_tell_pins(node, kind):
    node.path(kind).write_text("")
    assert node.repair() == (["db"] if kind is DeviceState else ["cache", "db"])


@pytest.mark.parametrize("kind", [CpuState, MemoryState, DeviceState])
def test_without_pods_an_empty_file_is_not_said_to_have_lost_nothing(node, kind):
    node.path(kind).write_text("")
    out = kubeallot("checkpoint", "repair", node.folder, *node.inputs(pods=False)).out
    assert "lost:    whatever else was in the damaged part" in out


@pytest.mark.parametrize("kind", [CpuState, MemoryState])
def test_a_lost_entry_follows_from_the_rest_of_the_file(node, kind):
    node.cut(kind, "app")
    assert (node.repair(), node.is_as_it_was()) == ([], True)


@pytest.mark.parametrize("kind", [CpuState, MemoryState])
def test_entries_that_could_be_placed_in_two_ways_are_not_guessed(node, kind):
    node.cut(kind, min(DB, CACHE))
    assert node.repair() == ["cache", "db"]


@pytest.mark.parametrize(
    ("kind", "on", "off"), [(CpuState, "static", "none"), (MemoryState, "Static", "None")]
)
def test_an_edited_policy_name_costs_no_pins(node, kind, on, off):
    node.edit(kind, f'"{on}"', f'"{off}"')
    assert "configuration" in node.obstacle(**ALONE)
    assert (node.repair(), node.is_as_it_was()) == ([], True)


def test_a_cut_off_cpu_file_does_not_tell_which_cpus_there_are(node):
    node.cut(CpuState, "app")
    assert "the hardware" in node.obstacle(facts=False)


def test_podresources_tells_pins(node):
    def listed(name, cpus, size, numa):
        memory = {"memory_type": "memory", "size": size, "topology": {"nodes": [{"ID": numa}]}}
        container = {"name": "app", "cpu_ids": cpus, "memory": [memory]}
        return {"name": name, "namespace": "shop", "containers": [container]}

    reply = {"pod_resources": [listed("db", [2, 3, 10, 11], 4 * GI, 0), listed("cache", [4, 12], 2 * GI, 1)]}
    (node.root / "facts/podresources.json").write_text(json.dumps(reply))
    node.path(CpuState).write_text("")
    node.path(MemoryState).write_text("")
    assert (node.repair(), node.is_as_it_was()) == ([], True)


@pytest.mark.parametrize("inputs", [{}, {"pods": False}])
def test_a_numa_nodes_total_moved(node, inputs):
    node.machine["numa"] = [{"memory": "16344Mi"}, {"memory": "16424Mi"}]
    assert (node.faults(**inputs), node.repair(**inputs)) == (["MemoryChanged"], [])
    state = node.state(MemoryState)
    assert state.assignments == sound(MemoryState).assignments
    assert [each.tables["memory"].free >> 20 for each in state.numa_nodes.values()] == [11224, 14376]


@pytest.mark.parametrize("numa", [[{"memory": "16Gi"}, {"memory": "2008Mi"}], [{"memory": "32Gi"}]])
def test_memory_that_is_no_longer_there(node, numa):
    node.machine = {"cpus": 16, "numaNodes": len(numa), "numa": numa}
    assert node.repair() == ["cache"]
    assert list(node.state(MemoryState).assignments) == [DB]


def test_figures_astray_under_a_right_checksum_need_no_other_input(node):
    block = MemoryBlock((1,), "memory", GI)
    node.forge(MemoryState, numa_nodes=charged(sound(MemoryState).numa_nodes, block, GI))
    assert node.faults(**ALONE) == ["MemoryUnbalanced"]
    assert (node.repair(**ALONE), node.is_as_it_was()) == ([], True)


def test_a_described_machine_has_the_page_sizes_of_a_sound_file(node):
    numa_nodes = {
        number: replace(each, tables=each.tables | {"hugepages-64Ki": each.tables["hugepages-2Mi"]})
        for number, each in sound(MemoryState).numa_nodes.items()
    }
    node.forge(MemoryState, numa_nodes=numa_nodes)
    assert node.faults() == []


def test_numa_groups_that_overlap(node):
    wide = {"left-over": {"app": (MemoryBlock((0, 1), "memory", GI),)}}
    node.forge(MemoryState, assignments=sound(MemoryState).assignments | wide)
    assert "GroupsOverlap" in node.faults()
    assert (node.repair(), node.is_as_it_was()) == (["left-over"], True)


def test_a_device_with_two_owners(node):
    (held,) = sound(DeviceState).assignments
    node.forge(DeviceState, assignments=(replace(held, pod_uid="left-over"), held))
    assert node.faults() == ["DevicesHeldTwice"]
    assert (node.repair(), node.is_as_it_was()) == (["left-over"], True)


def test_a_damaged_device_checkpoint_does_not_stop_the_kubelet(node):
    node.cut(DeviceState, "gpu1")
    assert node.run("verify").json["verdict"] == "StartsWithWrongState"
    assert node.repair() == []
    assert node.state(DeviceState) == replace(sound(DeviceState), registered={"example.com/gpu": ("gpu0",)})


@each_kind
@pytest.mark.parametrize("damage", [lambda data: data + b"}", lambda data: data[:-30]])
def test_a_repair_keeps_the_format_of_the_release(node, kind, damage):
    data = encode_as(sound(kind), Format.EXTENDED)
    node.path(kind).write_bytes(damage(data))
    node.objects["node-1"]["status"]["nodeInfo"]["kubeletVersion"] = "v1.37.0"
    node.repair()
    assert kind is DeviceState or node.path(kind).read_bytes() == data


def test_pod_level_pins_are_sound_with_their_gate_and_lost_on_a_downgrade(node):
    node.objects["node-1"]["status"]["nodeInfo"]["kubeletVersion"] = "v1.36.0"
    node.config["featureGates"] = {"PodLevelResourceManagers": True}
    node.forge(
        CpuState,
        Format.POD_LEVEL_ASSIGNMENTS,
        shared_cpus=parse_cpus("0-1,8-9,13-15"),
        assignments=sound(CpuState).assignments | {"whole": pins("5")},
        pod_assignments={"whole": parse_cpus("5-7")},
    )
    assert node.faults() == []
    del node.config["featureGates"]
    assert (node.faults(), node.repair(), node.is_as_it_was()) == (["NewerFormat"], ["whole"], True)


def test_an_older_format_is_not_called_corrupt_and_loses_only_trailing_bytes(tmp_path):
    file = tmp_path / "pod_status_manager_state"
    text = '{"allocationEntries":{"pod":{"app":{"cpu":"1"}}},"checksum":12}'
    file.write_text(text + '"12}')
    kubeallot("checkpoint", "repair", tmp_path, "--write")
    assert file.read_text() == text
    run = kubeallot("checkpoint", "verify", file, "-o", "json")
    assert [each["code"] for each in run.json["files"][0]["findings"]] == ["OlderFormat"]
    assert (run.status, run.json["verdict"]) == (1, "Unknown")


def test_a_pod_that_will_not_survive_the_restart_is_noted(node):
    node.config |= {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}, "reservedSystemCPUs": "0-1,5-6"}
    run = node.run("verify")
    (finding,) = run.json["findings"]
    assert (run.status, finding["code"]) == (0, "PodRefused")
    assert "shop/db" in finding["message"] and finding["kubeletMessage"].startswith("SMT Alignment Error")


def test_the_old_file_is_kept_and_no_later_run_overwrites_it(node):
    damaged = []
    for tail in (b"a", b"b"):
        damaged.append(node.path(CpuState).read_bytes() + tail)
        node.path(CpuState).write_bytes(damaged[-1])
        node.repair()
    assert [path.read_bytes() for path in sorted(node.folder.glob("*.backup-*"))] == damaged
    assert decode_state(damaged[0][:-1], CpuState) == node.state(CpuState)


def test_without_write_nothing_changes(node):
    node.cut(CpuState, "app")
    before = node.contents()
    run = node.run("repair")
    assert (run.status, node.contents()) == (1, before)
    assert (run.json["verdictBefore"], run.json["verdict"]) == ("WontStart", "Starts")
