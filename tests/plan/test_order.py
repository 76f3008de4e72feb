"""The order of steps, case by case. Nodes have 4 CPUs and 4Gi."""

from kubeallot import plan, to_plain
from tests.builders import container, dumped, node, pod, resized, simulated
from tests.plan.asking import owned_by, sent, to, verdicts, with_object, with_quota

SWAP = to("a", "1 3Gi"), to("b", "3 1Gi")
BOTH = ("cpu", "memory")


def on_one_node(*pods):
    return dumped(simulated(*pods))


def swapping(restarts_for=()):
    return simulated(
        pod("a", containers=[container("3 1Gi", restarts_for=restarts_for)]),
        pod("b", containers=[container("1 3Gi", restarts_for=restarts_for)]),
    )


def test_growth_waits_only_for_the_shrink_whose_capacity_it_takes():
    cluster = on_one_node(pod("a", "1 1Gi"), pod("b", "2 1Gi"), pod("c", "1 1Gi"))
    answer = plan(cluster, [to("a", "2"), to("c", "- 512Mi"), to("b", "1")])
    assert [(step.pod, step.after) for step in answer.steps] == [("b", []), ("c", []), ("a", [1])]
    assert answer.goes_through


def test_a_swap_of_capacity_is_split():
    answer = plan(dumped(swapping()), SWAP)
    assert sent(answer) == ["b shrink", "a", "b rest"]
    assert answer.steps[0].patch == {
        "spec": {"containers": [{"name": "app", "resources": {"requests": {"memory": "1Gi"}}}]}
    }
    assert [step.after for step in answer.steps] == [[], [1], [1, 2]]
    assert [(each.verdict, each.steps) for each in answer.results] == [
        ("Accepted", [2]),
        ("Accepted", [1, 3]),
    ]


def test_a_deadlock_that_was_already_sent_is_undone():
    simulation = swapping()
    simulation.update(resized(simulation.pods["a"], "1 3Gi"))
    simulation.update(resized(simulation.pods["b"], "3 1Gi"))
    assert len(simulation.manager.pending) == 2
    answer = plan(dumped(simulation), SWAP)
    assert verdicts(answer) == {"a": "Accepted", "b": "Accepted"}
    assert sent(answer) == ["b shrink", "a", "b rest"]


def test_a_split_may_restart_once_but_not_twice():
    once = plan(dumped(swapping(["memory"])), SWAP)
    assert [(each.verdict, each.restarts) for each in once.results] == [("Accepted", ["app"])] * 2
    twice = plan(dumped(swapping(BOTH)), SWAP)
    assert (verdicts(twice), sent(twice)) == ({"a": "Deferred", "b": "Deferred"}, [])
    assert twice.summary.waiting == {"cpu": "2", "memory": "2Gi"}


def test_a_split_may_fall_between_containers_that_restart():
    def pair(name, first, second):
        sizes = {"app": first, "other": second}
        return pod(
            name, containers=[container(text, name=key, restarts_for=BOTH) for key, text in sizes.items()]
        )

    changes = [
        *(to("a", "500m"), to("a", "- 2560Mi", container="other")),
        *(to("b", "2500m"), to("b", "- 512Mi", container="other")),
    ]
    answer = plan(
        on_one_node(pair("a", "2500m 512Mi", "500m 512Mi"), pair("b", "500m 512Mi", "500m 2560Mi")), changes
    )
    assert [sorted(each.restarts) for each in answer.results] == [["app", "other"]] * 2
    assert answer.goes_through


def test_a_half_that_would_change_the_class_leaves_the_limits_for_later():
    cluster = on_one_node(
        pod("a", containers=[container("3 1Gi", restarts_for=BOTH)]), pod("b", "1 3Gi", "1 4Gi")
    )
    answer = plan(cluster, [to("a", "1 3Gi"), to("b", "2 1Gi", "3 1Gi")])
    assert answer.steps[0].patch["spec"]["containers"][0]["resources"] == {"requests": {"memory": "1Gi"}}
    assert answer.goes_through


def test_nothing_is_split_where_an_order_is_enough():
    answer = plan(on_one_node(pod("a", "3 1Gi"), pod("b", "1 1Gi")), [to("b", "3 512Mi"), to("a", "1 3Gi")])
    assert sent(answer) == ["a", "b"]


def test_a_half_is_sent_alone_only_where_it_helps_another():
    cluster = on_one_node(pod("a", "3 1Gi"), pod("b", "1 2Gi"))
    assert sent(plan(cluster, [to("a", "1 3Gi")])) == []
    answer = plan(cluster, [to("a", "1 3Gi"), to("b", "2")])
    assert (sent(answer), verdicts(answer)) == (["a shrink", "b"], {"a": "Deferred", "b": "Accepted"})
    assert (
        "Only its shrinking part is sent, to free capacity: CPU request 1 for app."
        in answer.results[0].warnings
    )
    assert sent(plan(cluster, [to("a", "1 30Gi"), to("b", "2")])) == []


def test_priority_outweighs_numbers_and_otherwise_the_small_go_first():
    changes = [to("a", "2"), to("b", "1500m"), to("c", "1500m")]

    def order(priority):
        return sent(
            plan(on_one_node(pod("a", "1", priority=priority), pod("b", "1"), pod("c", "1")), changes)
        )

    assert (order(0), order(10)) == (["b", "c"], ["a"])


def test_a_mixed_resize_that_never_waits_frees_its_cpu_for_the_highest_priority():
    pods = pod("high", "1 1Gi", priority=10), pod("rival", "1 1Gi", priority=5), pod("giver", "1500m 512Mi")
    changes = [to("high", "2"), to("rival", "1500m 512Mi"), to("giver", "1 1Gi")]
    answer = plan(on_one_node(*pods), changes)
    assert verdicts(answer) == {"high": "Accepted", "giver": "Accepted", "rival": "Deferred"}


def test_freeing_what_is_plentiful_takes_no_resize_past_a_higher_priority():
    pods = pod("top", "1 1Gi", priority=20), pod("high", "1 1Gi", priority=10), pod("low", "1 1Gi")
    changes = [to("top", "2500m"), to("high", "1500m"), to("low", "2 512Mi")]
    answer = plan(on_one_node(*pods), changes)
    assert verdicts(answer) == {"top": "Deferred", "high": "Accepted", "low": "Deferred"}


def test_low_priority_growth_does_not_take_capacity_that_a_mixed_resize_completes_for_a_higher_one():
    mixed = pod("mixed", containers=[container("1500m 1Gi", restarts_for=BOTH)])
    cluster = on_one_node(pod("high", "1", priority=10), pod("low", "1"), mixed)
    answer = plan(cluster, [to("low", "1500m"), to("high", "2"), to("mixed", "1 2Gi")])
    assert sent(answer) == ["mixed", "high"]


def waiting_node(priority):
    simulation = simulated(pod("waiter", "1"), pod("a", "1", priority=priority), pod("b", "2"))
    simulation.update(resized(simulation.pods["waiter"], "2"))
    return dumped(simulation)


def test_freed_capacity_goes_to_a_resize_that_already_waits():
    answer = plan(waiting_node(0), [to("b", "1"), to("a", "2")])
    assert verdicts(answer) == {"a": "Deferred", "b": "Accepted"}


def test_a_pending_size_that_the_plan_overrules_is_withdrawn_where_it_would_take_capacity():
    answer = plan(waiting_node(0), [to("waiter", "3500m"), to("b", "1"), to("a", "2")])
    assert sent(answer) == ["waiter shrink", "b", "a"]
    assert answer.steps[0].patch["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "1"}}


def test_a_higher_priority_is_queued_before_capacity_is_freed():
    answer = plan(waiting_node(10), [to("b", "1"), to("a", "2")])
    assert [(step.pod, step.verdict, step.after, step.deferred_until) for step in answer.steps] == [
        ("a", "Accepted", [], 2),
        ("b", "Accepted", [], None),
    ]


def test_nothing_counts_on_a_shrink_that_is_refused_or_stuck():
    cluster = on_one_node(pod("fixed", "1 1Gi", "1 1Gi"), pod("busy", "2 2Gi", "- 2Gi"), pod("c", "1"))
    cluster.snapshot.node_files["n1"].memory_usage["busy"] = {"app": 1500 << 20}
    answer = plan(cluster, [to("fixed", "500m"), to("busy", "1 1Gi", "- 1Gi"), to("c", "1500m")])
    assert (verdicts(answer), sent(answer)) == ({"busy": "Stuck", "c": "Deferred", "fixed": "Refused"}, [])
    assert all(each.remedies for each in answer.results)


def test_a_resize_that_kills_other_pods_is_not_sent():
    answer = plan(on_one_node(pod("a", "1", priority=2_000_000_000), pod("b", "3")), [to("a", "2")])
    (result,) = answer.results
    assert (result.verdict, result.preempts, sent(answer)) == ("Accepted", ["default/b"], [])
    assert "only by killing other pods" in result.warnings[0]


def on_two_nodes(**more):
    return dumped(
        simulated(pod("a", "3 1Gi", **more)), simulated(pod("b", "1 3Gi", nodeName="n2"), on=node(name="n2"))
    )


def test_a_quota_orders_steps_across_nodes():
    cluster = with_quota(on_two_nodes(), {"requests.cpu": "4"}, {"requests.cpu": "4"})
    answer = plan(cluster, [to("b", "2"), to("a", "2")])
    steps = [(step.pod, step.after, step.needs_freed_quota) for step in answer.steps]
    assert steps == [("a", [], False), ("b", [1], True)] and answer.goes_through
    refused = plan(cluster, [to("b", "3"), to("a", "2")]).results[1]
    assert refused.message == (
        'pods "b" is forbidden: exceeded quota: policy, '
        "requested: requests.cpu=2, used: requests.cpu=3, limited: requests.cpu=4"
    )


def test_a_swap_of_quota_is_split():
    full = {"cpu": "4", "memory": "4Gi"}
    assert sent(plan(with_quota(on_two_nodes(), full, full), SWAP)) == ["b shrink", "a", "b rest"]


def test_a_shrink_outside_a_quotas_scope_frees_none_of_it():
    cluster = with_quota(
        on_two_nodes(activeDeadlineSeconds=9), {"cpu": "1"}, {"cpu": "1"}, scopes=["NotTerminating"]
    )
    assert verdicts(plan(cluster, [to("b", "2"), to("a", "2")])) == {"a": "Accepted", "b": "Refused"}


def test_a_limit_range_refuses():
    cluster = with_object(
        on_two_nodes(), "LimitRange", spec={"limits": [{"type": "Container", "min": {"cpu": 1}}]}
    )
    (result,) = plan(cluster, [to("a", "500m")]).results
    assert result.message.endswith("minimum cpu usage per Container is 1, but request is 500m")


def test_the_summary_and_the_capacity_add_up():
    cluster = on_one_node(
        pod("a", containers=[container("2 1Gi", restarts_for=["memory"])]),
        *(pod(name, "500m 512Mi") for name in "bcd"),
    )
    cluster.snapshot.pods["default/unplaced"] = pod("unplaced", "1", nodeName="")
    answer = plan(
        cluster, [to("a", "1 2Gi"), to("b", "3"), to("c", "500m"), to("d", "9"), to("unplaced", "2")]
    )
    assert to_plain(answer.summary) == {
        "pods": 5,
        "verdicts": {"Accepted": 2, "Unchanged": 1, "Deferred": 1, "Infeasible": 1},
        "splitPods": 0,
        "restartedPods": 1,
        "restartedContainers": 1,
        "vpaEvictions": 0,
        "evictionsIfInPlaceOrRecreate": 2,
        "freed": {"cpu": "1", "memory": "0"},
        "added": {"cpu": "0", "memory": "1Gi"},
        "waiting": {"cpu": "2500m", "memory": "0"},
        "heldBack": 0,
        "nodesFreed": None,
    }
    (first,) = answer.nodes
    assert (first.before.free["cpu"], first.after.free["cpu"], first.after.used["memory"]) == (
        "500m",
        "1500m",
        "3584Mi",
    )


def test_a_remedy_on_another_node_says_if_the_plan_changes_other_nodes_too():
    full = simulated(*(pod(name, "2 1Gi", metadata=owned_by(name)) for name in "ab"))
    cluster = dumped(full, simulated(pod("c", "1 1Gi", nodeName="n2"), on=node(name="n2")))
    for others, is_said in (([], False), ([to("c", "4")], True)):
        result = plan(cluster, [to("a", "3"), *others]).results[0]
        assert "recreate" in [each.kind for each in result.remedies]
        assert any("other nodes as they are now" in each for each in result.assumptions) == is_said
