"""Inputs that once got a wrong plan."""

import re
from pathlib import Path

from tests.builders import container, node, pod, simulated, write_dump
from tests.command_line import kubeallot
from tests.plan.asking import owned_by

FAULTS = Path(__file__).parents[1] / "faults"


def planned(folder, changes, dump, *flags):
    return kubeallot("plan", FAULTS / folder / changes, "-f", FAULTS / folder / dump, *flags)


def test_growth_is_sent_before_a_pending_pod_can_take_its_cpu():
    arguments = "plan-ignores-pending-pods", "sizes.csv", "dump.json"
    run = planned(*arguments, "-o", "json")
    assert run.status == 0 and [(step["pod"], step["after"]) for step in run.json["steps"]] == [
        ("b", []),
        ("a", []),
    ]
    assert re.search(r"default/waiting +<none> +It could take the capacity", planned(*arguments).out)


def test_a_vpa_that_may_only_grow_pods_evicts_none_to_shrink_it():
    run = planned("vpa-eviction-requirements", "vpa.yaml", "cluster.yaml", "-o", "json")
    assert run.json["summary"]["vpaEvictions"] == 0


def test_a_full_node_is_told_briefly_and_no_unsent_resize_is_said_to_wait():
    arguments = "dense-node-slow", "sizes.csv", "dump.json"
    text = planned(*arguments).out
    assert len(text.splitlines()) < 150 and text.count("Message:") == 1
    assert re.search(r"This holds\s+once\s+steps", text)
    answer = planned(*arguments, "-o", "json")
    assert answer.json["summary"]["verdicts"] == {"Accepted": 88, "Deferred": 22}
    assert "waits for" not in answer.out and "goes first to" not in answer.out


def test_a_script_has_no_raw_control_characters():
    script = planned("script-raw-escapes", "krr.json", "dump.json", "--script").out
    assert "kubectl patch" in script and all(line.isprintable() for line in script.split("\n"))


def test_long_names_and_many_changes_stay_within_160_columns(tmp_path):
    name = "w" * 60
    containers = [container("100m 1Gi", "1 2Gi", name=f"{letter * 30}") for letter in "abc"]
    pods = (
        pod(f"{name}-{i}", containers=containers, nodeName="n" * 60, metadata=owned_by(name))
        for i in range(2)
    )
    dump = write_dump(tmp_path / "dump.json", simulated(*pods, on=node("4 8Gi", name="n" * 60)))
    rows = (f"sts/{name},{letter * 30},900m,1500Mi,3,3Gi" for letter in "abc")
    (tmp_path / "sizes.csv").write_text(
        "name,container,cpu,memory,cpu limit,memory limit\n" + "\n".join(rows)
    )
    for form in ("table", "wide"):
        run = kubeallot("plan", tmp_path / "sizes.csv", "-f", dump, "-o", form)
        assert "Deferred" in run.out
        assert max(len(line) for line in run.out.splitlines() if "kubectl " not in line) <= 160
