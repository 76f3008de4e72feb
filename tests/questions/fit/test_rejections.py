"""Each cause of a rejection is explained with its figures, and each remedy holds when it is followed."""

from tests.questions.fit.snapshots import (
    FULL_CORES,
    SINGLE,
    STATIC,
    STATIC_MEMORY,
    burstable,
    container,
    evicted,
    owned,
    pod,
    remedy,
    said,
)

# They leave 2 CPUs on NUMA node 0 and 4 on node 1.
SPLIT = [pod("first", 4), pod("second", 4)]
GPUS = {"example.com/gpu": [{"id": "gpu0", "numa": 0}, {"id": "gpu1", "numa": 1}]}


def with_gpu(name, cpu):
    return pod(name, containers=[container(cpu, **{"example.com/gpu": "1"})])


def test_it_says_what_each_numa_node_lacks(folder):
    run = folder.node(pods=SPLIT).fit(pod("new", 6))
    result = run.result
    assert (run.status, result["verdict"], result["reason"]) == (1, "Rejected", "TopologyAffinityError")
    assert result["message"] == "Pod was rejected: Resources cannot be allocated with Topology locality"
    assert (result["stoppedBy"], result["flagged"], result["free"]["cpu"]) == ("kubelet", True, "6")
    assert "NUMA node 0 lacks 4 CPUs (2 free). NUMA node 1 lacks 2 CPUs (4 free)." in result["explanation"]


def test_the_remedies_are_a_size_a_pod_to_move_and_a_policy(folder):
    result = folder.node(pods=SPLIT).fit(pod("new", 6)).result
    assert remedy(result, "size") == "It is admitted with 4 CPU instead of 6 for app."
    assert "topologyManagerPolicy best-effort, on NUMA nodes 0 and 1" in remedy(result, "policy")
    assert folder.fit(pod("new", 4)).status == 0
    assert folder.fit(pod("new", 5)).status == 1
    (moved,) = evicted(folder.spare().fit(pod("new", 6), "--node", "n1").result)
    folder.objects = [each for each in folder.objects if each["metadata"]["name"] != moved]
    assert folder.fit(pod("new", 6), "--node", "n1").status == 0


def test_only_pods_that_help_and_can_leave_are_moved(folder):
    pods = [owned(pod("agent", 4), "DaemonSet", "agent"), pod("big", 6), burstable("bystander", "100m")]
    result = folder.node(pods=pods).spare().fit(pod("new", 3), "--node", "n1").result
    assert remedy(result, "move").startswith("It is admitted after moving default/big to spare.")


def test_several_pods_are_moved_where_one_is_not_enough(folder):
    result = (
        folder.node(pods=[pod("a", 6), pod("b", 2), pod("c", 2)])
        .spare()
        .fit(pod("new", 8), "--node", "n1")
        .result
    )
    assert evicted(result) == ["b", "c"]


def test_several_resources_are_lowered_where_one_is_not_enough(folder):
    result = folder.node(kubelet=SINGLE | STATIC_MEMORY).fit(pod("new", 10, "20Gi")).result
    assert (
        remedy(result, "size")
        == "It is admitted with 8 CPU instead of 10 and 16Gi memory instead of 20Gi for app."
    )


def test_an_init_container_ties_the_pod_to_a_numa_node(folder):
    tied = pod("new", 8, initContainers=[container(1, name="setup")])
    result = folder.node().fit(tied).result
    assert "init container setup got its CPUs on NUMA node 0" in result["explanation"]
    assert "NUMA node 1 has enough free" in result["explanation"]
    assert "900m CPU instead of 1 for setup" in remedy(result, "size")
    assert "topologyManagerScope pod, on NUMA node 1" in remedy(result, "policy")


def test_cpus_leaked_by_init_containers_are_named(folder):
    leaky = pod("leaky", 2, initContainers=[container(8, name="setup")])
    result = (
        folder.node(kubelet=STATIC, pods=[leaky, pod("other", 4)]).fit(pod("new", 4), "--node", "n1").result
    )
    assert result["reason"] == "UnexpectedAdmissionError"
    assert "init containers of default/leaky have leaked 8 CPUs (4-7,12-15)" in result["explanation"]
    assert [len(each["cpus"]) for each in result["numaMap"]["holders"] if each["isLeak"]] == [8]


def test_a_memory_group_in_the_way_is_named(folder):
    kubelet = {**STATIC, **STATIC_MEMORY, "topologyManagerPolicy": "restricted"}
    result = folder.node(kubelet=kubelet, pods=[pod("wide", "500m", "20Gi")]).fit(pod("new")).result
    assert "memory of default/wide spans NUMA nodes 0 and 1" in result["explanation"]
    assert "Moving default/wide off n1 would have helped" in said(result, "warnings")


def test_memory_on_one_numa_node_keeps_it_out_of_a_group(folder):
    result = folder.node(kubelet=STATIC_MEMORY, pods=[pod("small")]).fit(pod("new", 2, "20Gi")).result
    assert "Free memory: 14Gi on node 0 and 16Gi on node 1." in result["explanation"]
    assert "NUMA node 0, used by default/small" in result["explanation"]
    assert "memoryManagerPolicy None" in remedy(result, "policy")


def test_resources_that_span_different_numbers_of_numa_nodes_never_agree(folder):
    kubelet = {**STATIC, **STATIC_MEMORY, "topologyManagerPolicy": "restricted"}
    result = folder.node(kubelet=kubelet).fit(pod("new", 10)).result
    assert "2 for 10 CPUs and 1 for 1Gi memory, so they never agree" in result["explanation"]


def test_an_odd_count_under_full_pcpus_only(folder):
    result = folder.node(kubelet=STATIC | FULL_CORES).fit(pod("new", 3)).result
    assert "asks for 3, which is not a multiple of 2" in result["explanation"]
    assert "4 CPU instead of 3" in remedy(result, "size")
    assert "2 CPU instead of 3" in remedy(result, "size")
    assert "without full-pcpus-only" in remedy(result, "policy")


def test_a_device_on_one_numa_node_and_the_cpus_on_the_other(folder):
    folder.node(devices=GPUS, pods=[with_gpu("holder", 2), pod("filler", 6)])
    explanation = folder.fit(with_gpu("new", 4)).result["explanation"]
    assert "node 0 lacks 1 example.com/gpu (0 free). NUMA node 1 lacks 2 CPUs (2 free)." in explanation
    assert folder.fit(with_gpu("new", 2)).result["containers"]["app"] == {
        "cpus": "7,15",
        "numaNodes": [1],
        "deviceNodes": {"example.com/gpu": [1]},
        "devices": {"example.com/gpu": ["gpu1"]},
    }


def test_what_a_deleted_pod_holds_in_the_checkpoint_is_free(folder):
    result = folder.node(pods=SPLIT, gone=["second"]).fit(pod("new", 8)).result
    assert result["containers"]["app"]["cpus"] == "4-7,12-15"


def test_a_size_below_a_limit_range_is_no_remedy(folder):
    bounds = {"limits": [{"type": "Container", "min": {"cpu": "5"}}]}
    folder.node(pods=SPLIT).add({"kind": "LimitRange", "metadata": {"name": "floor"}, "spec": bounds})
    assert [each["kind"] for each in folder.fit(pod("new", 6)).result["remedies"]] == ["policy"]


def test_only_the_first_few_nodes_get_remedies_and_rows(folder):
    for number in range(13):
        folder.node(f"n{number:02}")
    results = folder.fit(pod("new", 10)).json["results"]
    assert [bool(each["remedies"]) for each in results] == [True] * 3 + [False] * 10
    assert all(each["explanation"] for each in results)
    assert "(3 more)" in folder.text(pod("new", 10)).out
    assert "n12 " in folder.text(pod("new", 10), "-o", "wide").out


def test_a_smaller_request_leaves_a_higher_limit_alone(folder):
    loose = burstable("new", 20)
    loose["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "30"}
    result = folder.node().fit(loose).result
    assert remedy(result, "size") == "It is admitted with 14 CPU request instead of 20 for app."
