"""What the page holds, read without a browser."""

import io
import re
import shutil
import subprocess
import sys
import zipfile
from datetime import UTC, datetime

import pytest
from hatchling.build import build_wheel

from kubeallot import plan as kubeallot_plan
from kubeallot.questions.plan.results import Applied, Emitted, EmittedPatch, Ending, HpaEffect, PendingPod
from kubeallot.report.html.resources import free_meter
from kubeallot.report.html.wording import percent, rounded
from kubeallot.report.plan import summary_text
from kubeallot.simulation.resizes import Verdict
from tests.builders import dumped, pod, simulated
from tests.command_line import kubeallot
from tests.plan.asking import to
from tests.report.pages import (
    GPU,
    INCIDENT,
    NUMA,
    QUESTIONS,
    ROOT,
    SHOP,
    Parsed,
    html_of,
    html_of_plan,
    made_up_plan,
    strings_in,
)

each_question = pytest.mark.parametrize("question", QUESTIONS.values(), ids=QUESTIONS)


@pytest.fixture(autouse=True)
def _fixed_time(monkeypatch):
    monkeypatch.setattr("kubeallot.cli.page._now", lambda: datetime(2030, 1, 2, 3, 4, tzinfo=UTC))


def page_of(*arguments):
    return Parsed(html_of(*arguments))


def squeezed(text):
    return " ".join(text.split())


def values_of(plain, field):
    if isinstance(plain, dict):
        yield from plain.get(field, ())
    for each in plain.values() if isinstance(plain, dict) else plain if isinstance(plain, list) else ():
        yield from values_of(each, field)


@each_question
def test_the_page_has_every_name_and_sentence_that_the_text_has(question):
    answer, text = kubeallot(*question, "-o", "json").json, squeezed(kubeallot(*question, "-o", "wide").out)
    # Quantities are spelled otherwise.
    told = {squeezed(each) for each in strings_in(answer) if each and not each[0].isdigit()}
    told = {each for each in told if each in text}
    shown = squeezed(page_of(*question).text())
    assert len(told) > 5
    assert {each for each in told if each not in shown} == set()


@each_question
def test_every_assumption_and_warning_is_listed_once(question):
    answer, page = kubeallot(*question, "-o", "json").json, page_of(*question)
    expected = {("Assumed", each) for each in values_of(answer, "assumptions")}
    expected |= {("Warning", each) for each in values_of(answer, "warnings")}
    listed = [
        (kind["text"], each["text"].partition(" (There are ")[0])
        for (kind, first, _), similar, _ in page.tables.get("notes", ())
        for each in (first, *similar)
    ]
    assert sorted(listed) == sorted(expected)


@each_question
def test_the_exit_status_is_that_of_the_other_forms(question):
    assert kubeallot(*question, "-o", "html").status == kubeallot(*question).status


def test_the_summary_is_in_the_markup():
    visible = page_of(*QUESTIONS["plan-vpa"]).visible
    assert "3 of 4 resizes go through in place 3 Accepted 1 Deferred" in visible
    assert "Requests freed 0.3 CPU 548Mi memory" in visible
    assert "VPA would evict 1 " in visible


def test_the_summary_counts_the_assumptions_beyond_the_first_three():
    plan = made_up_plan(1)
    for result, word in zip(plan.results, ("CPU", "memory", "swap", "storage"), strict=False):
        result.assumptions.append(f"The {word} usage is not known.")
    assert "The memory usage is not known. 1 pod and 2 more" in Parsed(html_of_plan(plan)).visible


def test_a_note_that_is_repeated_for_many_pods_is_said_once():
    plan = made_up_plan(50)
    for each in plan.results:
        each.warnings.append(f"The resize restarts app in {each.pod}.")
    plan.results[-1].assumptions.append("The memory usage of app is not known.")
    page = Parsed(html_of_plan(plan))
    assert len(page.cells("notes")) == 3
    assert page.visible.count("The resize restarts") == 1
    assert "With other names or figures, this holds for 500 pods" in page.visible
    assert "The memory usage of app is not known. 1 pod" in page.visible


def test_an_unchanged_pod_is_no_resize():
    plan = made_up_plan(1, 4)
    plan.results[0].verdict = Verdict.UNCHANGED
    visible = Parsed(html_of_plan(plan)).visible
    assert "2 of 3 resizes go through in place" in visible
    assert "1 pod already has the size that was asked for." in visible


def test_a_resize_that_a_budget_holds_back_does_not_go_through():
    plan = made_up_plan(1, 3)
    held = plan.results[1]
    held.held_back, held.same_cause_as, held.restarts = "The budget db allows none.", "shop/web-2", ["app"]
    plan.steps[1].send, plan.summary.held_back = False, 1
    page = Parsed(html_of_plan(plan))
    assert "1 of 3 resizes goes through in place 1 Accepted 1 Deferred 1 Held back" in page.visible
    _, details, tags = page.tables["pods"][0]
    assert tags == ["Held back"]
    assert [each["label"] for each in details[:2]] == ["Held back", "Remedy"]
    assert "The budget db allows none." in page.text("causes")


def test_causes_with_one_message_say_what_each_lacks():
    sizes = {"a": "3 1Gi", "b": "3 3Gi"}
    cluster = dumped(simulated(pod("a", "1 1Gi"), pod("b", "1 1Gi"), pod("other", "2 2Gi")))
    answer = kubeallot_plan(cluster, [to(name, size) for name, size in sizes.items()])
    assert [each.short_of for each in answer.results] == [("cpu",), ("cpu", "memory")]
    causes = [cells[0].partition(".")[0] for cells in Parsed(html_of_plan(answer)).cells("causes")]
    assert causes == ["Short of CPU", "Short of CPU and memory"]


def test_a_plan_leads_with_its_workloads():
    page = page_of(*QUESTIONS["plan-vpa"])
    assert list(page.tables)[:3] == ["workloads", "causes", "pods"]
    name, pods, verdicts, *_ = page.cells("workloads")[0]
    assert (name, pods["text"]) == ("shop/sts/web", "2 pods")
    assert [each["text"] for each in verdicts["parts"]] == ["1 Accepted", "1 Deferred"]


def test_a_plan_shows_its_autoscalers_its_pending_pods_and_its_patches():
    plan = made_up_plan(1)
    figures = {"target": 50, "equivalent_target": 100, "replicas": 4, "estimated_replicas": 8}
    plan.hpas = [
        HpaEffect(
            namespace="shop",
            name="web",
            workload="deploy/web",
            resource="cpu",
            explanation="It doubles.",
            **figures,
        )
    ]
    plan.pending_pods = [PendingPod(namespace="ml", pod="job", node="node-0", explanation="It fits now.")]
    patch = EmittedPatch(
        namespace="shop", workload="deploy/web", file="web.yaml", rollout="Stalls", explanation="No quota."
    )
    page = Parsed(html_of_plan(plan, emitted=Emitted(folder="resized", patches=[patch])))
    assert page.text("hpas").split("\n")[:5] == ["shop/web", "deploy/web", "CPU", "Amount", "4 → 8"]
    assert "Pending pods 1 of 1 would start" in page.visible
    assert "It fits now." in page.text("pending")
    assert "resized now has a component for 1 workload." in page.visible
    assert "No quota." in page.text("patches")


def test_a_tainted_device_is_not_free():
    page = page_of(*QUESTIONS["status-devices"])
    assert "Free devices 3 of 6" in page.visible
    assert page.cells("pools")[0][-1] == "1 Held, 2 Free, 1 Tainted"


def test_the_bar_of_removable_nodes_counts_nodes():
    answer = kubeallot(*QUESTIONS["drain-most"], "-o", "json").json
    kept = len(answer["nodes"]) - len(answer["removable"])
    assert kept
    assert f" {kept} Kept " in page_of(*QUESTIONS["drain-most"]).visible


def test_status_shows_extended_resources():
    cells = next(cells for cells in page_of("status", *INCIDENT).cells("nodes") if cells[0] == "gpu-a")
    name, meter = next(each["parts"] for each in cells[1:] if "nvidia.com/gpu" in strings_in(each))
    assert (name, meter["text"]) == ("nvidia.com/gpu", "0 free")


def test_fit_says_which_node_the_scheduler_picks():
    chosen = kubeallot(*QUESTIONS["fit-replicas"], "-o", "json").json["summaries"][0]["scheduling"]["node"]
    page = page_of(*QUESTIONS["fit-replicas"])
    assert f"Scheduler's choice {chosen}" in page.visible
    assert [cells[0] for cells, _, tags in page.tables["nodes"] if "Scheduler's choice" in tags] == [chosen]


def test_two_workloads_on_two_nodes_are_two_nodes(tmp_path):
    pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec: {containers: [{name: a, image: a, %s}]}\n"
    manifest = tmp_path / "pods.yaml"
    manifest.write_text(
        "---\n".join(pod % (name, "resources: {limits: {cpu: 1, memory: 1Gi}}") for name in "ab")
    )
    page = page_of("fit", manifest, *GPU)
    assert len(page.cells("nodes")) == 4
    assert "Nodes 2" in page.visible
    assert "2 nodes" in page.text("notes")
    assert "4 nodes" not in page.text()


@pytest.mark.parametrize("name", ["why", "drain", "drain-most", "rollout", "fit-replicas"])
def test_the_headline_is_the_first_sentence_of_the_text(name):
    first = squeezed(kubeallot(*QUESTIONS[name]).out).partition(". ")[0]
    assert f": {first} kubeallot" in page_of(*QUESTIONS[name]).visible


@each_question
def test_every_page_says_what_it_covers(question):
    visible = page_of(*question, "--kube-version", "1.36").visible
    assert f"Snapshot {question[-1]} Files last changed 20" in visible
    assert "As release 1.36 Page written 2030-01-02 03:04 UTC" in visible


@each_question
def test_a_page_keeps_to_kubernetes_words(question):
    page = page_of(*question)
    assert not re.findall(r"(?i)\b(?:room|pins)\b", page.text())
    assert "`" not in page.visible


def test_fit_names_a_node_whose_files_cannot_be_used(tmp_path):
    cluster = shutil.copytree(NUMA[1], tmp_path / "cluster")
    (cluster / "nodes/node-b/config.yaml").write_text("cpuManagerPolicy: static\nreservedSystemCPUs: '99'\n")
    page = page_of("fit", ROOT / "examples/numa/thumbnailer.yaml", "-f", cluster)
    assert "Unusable node files 1 node" in page.visible
    assert [cells[0] for cells, _, tags in page.tables["nodes"] if "Unusable node files" in tags] == [
        "node-b"
    ]


def test_a_node_shows_what_is_free_before_and_after():
    name, cpu, *_ = Parsed(html_of_plan(made_up_plan(1))).cells("nodes")[0]
    assert (name, cpu["text"], cpu["aside"]) == ("node-0", "6 → 0 free", "100% of 8 used")
    assert (cpu["before"], cpu["after"]) == (25, 100)


def test_fit_shows_what_is_free_after_only_where_the_pod_is_admitted():
    admitted = page_of("fit", ROOT / "examples/numa/thumbnailer.yaml", *NUMA).cells("nodes")[0]
    rejected = page_of(*QUESTIONS["fit-rejected"]).cells("nodes")[0]
    assert (admitted[2]["text"], admitted[2]["aside"]) == ("11.9 → 7.9 free", "requests 4")
    assert (rejected[2]["text"], rejected[2]["aside"]) == ("11.9 free", "requests 8")


def test_each_workload_of_a_manifest_has_its_own_summary(tmp_path):
    pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec: {containers: [{name: a, image: a, %s}]}\n"
    sizes = {"small": "requests: {cpu: 1m}", "odd": "requests: {cpu: 2}, limits: {cpu: 1}"}
    manifest = tmp_path / "pods.yaml"
    manifest.write_text("---\n".join(pod % (name, f"resources: {{{each}}}") for name, each in sizes.items()))
    page = page_of("fit", manifest, *NUMA)
    assert "Pod default/small: admitted by 2 of 2 nodes" in page.visible
    assert "Pod default/odd: Refused" in page.visible
    assert "must be less than or equal to cpu limit" in page.visible
    assert {cells[1] for cells in page.cells("nodes")} == {"Pod default/small", "Pod default/odd"}


def test_status_and_plan_draw_the_maps_of_nodes_that_were_not_named(tmp_path):
    (tmp_path / "sizes.csv").write_text("namespace,pod,cpu\ndata,postgres-0,4\n")
    assert [cells[0] for cells in page_of("status", *NUMA).cells("numa")] == ["node-a", "node-b"]
    page = page_of("plan", tmp_path / "sizes.csv", *NUMA)
    ((cells, (picture, *_), _),) = page.tables["numa"]
    signs = {
        mark["text"]: mark["sign"] for zone in picture["zones"] for core in zone["cores"] for mark in core
    }
    assert cells[0] == "node-a"
    assert [signs[cpu] for cpu in ("0", "1", "17", "5", "8", "12")] == ["#", "A", "A", "", "B", "C"]


def test_what_apply_saw_comes_first():
    applied = [
        Applied(step=1, namespace="shop", pod="web-1", ending=Ending.DONE),
        Applied(
            step=2, namespace="shop", pod="web-2", ending=Ending.DIFFERENT, verdict=Verdict.STUCK, detail="no"
        ),
    ]
    page = Parsed(html_of_plan(made_up_plan(1, 3), applied=applied))
    assert page.visible.index("1 of 2 steps ended as predicted") < page.visible.index("go through")
    assert [cells[-1] and cells[-1]["text"] for cells in page.cells("steps")] == ["Done", "Different", ""]
    assert "Stuck, not Accepted: no" in page.text("steps")


def test_apply_keeps_its_question_out_of_the_page(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("no\n"))
    run = kubeallot(*QUESTIONS["plan-vpa"], "--apply", "--context", "none", "-o", "html")
    assert run.out.startswith("<!DOCTYPE html>")
    assert "0 of 3 steps ended as predicted" in Parsed(run.out).visible
    assert "Send 3 steps" in run.err


def test_a_script_is_no_page():
    run = kubeallot(*QUESTIONS["plan-csv"], "--script", "-o", "html")
    assert (run.status, run.out) == (2, "")
    assert "--script and -o html exclude each other" in run.err


def test_an_answer_without_rows_is_a_summary():
    page = page_of("status", "-l", "pool=none", *SHOP)
    assert "0 nodes, no open resize" in page.visible
    assert page.tables == {}


def test_the_page_refers_to_nothing_outside_and_is_the_same_each_time():
    html = html_of(*QUESTIONS["plan-vpa"])
    attributes = [each for _, each in Parsed(html).elements]
    addresses = {each[name] for each in attributes for name in ("href", "src") if name in each}
    (policy,) = (each["content"] for each in attributes if "http-equiv" in each)
    assert {each for each in addresses if not each.startswith("#")} == {"data:,"}
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy
    assert html == html_of(*QUESTIONS["plan-vpa"])


@pytest.mark.parametrize(
    ("resource", "size", "shown"),
    [
        ("cpu", 0, "0"),
        ("cpu", 1, "0.001"),
        ("cpu", 10_000, "10"),
        ("cpu", -1500, "-1.5"),
        ("cpu", 12_000_000, "12,000"),
        ("cpu", 4_041_915, "4,041.9"),
        ("memory", 512 << 20, "512Mi"),
        ("memory", 10 << 30, "10Gi"),
        ("memory", 15_260 << 20, "14.9Gi"),
        ("memory", 3 << 39, "1.5Ti"),
        ("pods", 110, "110"),
    ],
)
def test_amounts(resource, size, shown):
    assert rounded(resource, size) == shown


def test_rounding_never_hides_a_change():
    assert free_meter("memory", "8Gi", "4096Mi", "4090Mi").text == "4Gi → 4090Mi free"


def test_bars_stay_within_their_track():
    assert [percent(*each) for each in ((5, 4), (-1, 4), (1, 0), (0, 0), (1, -2))] == [100, 0, 100, 0, 100]


def test_the_wheel_has_the_assets(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        shipped = set(wheel.namelist())
    assets = {each.relative_to(ROOT / "src").as_posix() for each in ROOT.glob("src/**/html/assets/*")}
    assert assets
    assert assets <= shipped


def test_other_forms_do_not_import_jinja():
    code = "import sys; from kubeallot.cli import drain, fit, plan, rollout, status, why; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "kubeallot.cli.fit" in modules
    assert "jinja2" not in modules


@pytest.mark.parametrize("target", ["node/gpu-a", "gpu-a"])
def test_the_page_about_a_node_covers_every_namespace(target):
    assert "Namespace all" in page_of("why", target, *INCIDENT).visible


def test_a_node_that_is_kept_has_no_place_in_the_order_of_a_drain():
    page = page_of(*QUESTIONS["drain-most"])
    assert [(node, verdict["text"]) for node, verdict, _ in page.cells("nodes")] == [
        (f"node-{each}", "Kept") for each in "abc"
    ]
    assert "Nodes to drain" not in page.visible


def test_the_buttons_for_verdicts_come_first():
    plan = made_up_plan(1, 2)
    plan.results[-1].warnings.append("It restarts.")
    buttons = [each["value"] for _, each in Parsed(html_of_plan(plan)).elements if each.get("class") == "tag"]
    assert buttons[buttons.index("With warnings") - 2 :][:2] == ["Deferred", "Accepted"]


def test_every_page_spells_a_workload_alike():
    assert page_of(*QUESTIONS["drain"]).cells("pods")[0][1] == "deploy/api"
    assert page_of(*QUESTIONS["rollout"]).cells("workloads")[0][0] == "shop/deploy/api"


def test_the_text_of_status_says_that_other_namespaces_are_left_out():
    assert "other than batch are left out" in squeezed(kubeallot("status", "-n", "batch", *SHOP).out)
    assert "left out" not in kubeallot("status", *SHOP).out


def test_text_and_page_both_count_a_pod_that_is_held_back_apart():
    plan = made_up_plan(1, 3)
    plan.results[0].held_back = "The budget allows no disruption."
    assert "3: 1 Accepted, 1 Deferred, 1 held back" in summary_text(plan)
    assert "1 Accepted 1 Deferred 1 Held back" in Parsed(html_of_plan(plan)).visible
