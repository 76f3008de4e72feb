"""The page in real browsers. What a reader does most is tried in Chromium and in Firefox."""

import shlex
from collections import namedtuple
from unittest import mock

import pytest

from benchmarks.mixed_cluster import MixedCluster
from benchmarks.plan import sizes_for_workloads
from kubeallot.answers.results import Action, Remedy
from kubeallot.api.codec import to_plain
from kubeallot.questions.node_resources import Room
from kubeallot.questions.plan.results import Skipped
from kubeallot.report.html.plan import plan_page
from tests.browser import PHONE
from tests.command_line import kubeallot
from tests.fleet.running import FleetProcess, Pods, container
from tests.report.pages import NUMA, QUESTIONS, ROOT, SHOP, Parsed, html_of, html_of_plan, made_up_plan

in_both_browsers = pytest.mark.parametrize("show", ["chromium", "firefox"], indirect=True)

# Each name, and how it is shown.
ODD_NAMES = {
    "</script><script>alert(1)</script>": None,
    "\"'><img src=x onerror=alert(1)>": None,
    "<!--<script> {{ 7 * 7 }} &amp; ${x}": None,
    "a&pods.tag=b#c%20+d": None,
    "ünï-名前-😀": None,
    "x" * 400: None,
    "a\x00b\x1b[31m\nc\u2028": r"a\x00b\x1b[31m\nc\u2028",
    "web\u202egnp.exe\u2066\u200b": r"web\u202egnp.exe\u2066\u200b",
    "half\udc80": r"half\udc80",
}
LargePlan = namedtuple("LargePlan", "html results")


@pytest.fixture(scope="module")
def large_plan(tmp_path_factory):
    """A plan for 200 nodes."""
    folder = tmp_path_factory.mktemp("large plan")
    cluster = MixedCluster(200)
    cluster.write(folder / "cluster")
    (folder / "sizes.csv").write_text(sizes_for_workloads(cluster))
    with mock.patch("kubeallot.report.html.plan.plan_page", wraps=plan_page) as written:
        html = html_of("plan", folder / "sizes.csv", "-f", folder / "cluster")
    return LargePlan(html, to_plain(written.call_args.args[0].results))


def column(reader, table, number=1):
    return reader.texts(f"#{table} .row > td:nth-child({number})")


def position(reader, table):
    return reader.text(f"#{table} [role=status]")


def sort_by(reader, table, title):
    number = reader.texts(f"#{table} .rows > table > thead th").index(title) + 1
    reader.click(f"#{table} th:nth-child({number}) button")


def details(reader, table):
    """The open rows' notes, each as its label and its text."""
    return list(zip(reader.texts(f"#{table} .inside dt"), reader.texts(f"#{table} .inside dd"), strict=True))


def open_all(reader):
    reader.run("document.querySelectorAll('.opener[aria-expanded=false]').forEach((each) => each.click())")


def out_of_sight(reader):
    """What sticks out of the window or of its table's frame."""
    return reader.run(
        "[document.documentElement, ...document.querySelectorAll('.rows, .inside dd')]"
        ".filter((each) => each.scrollWidth > each.clientWidth + 1)"
        ".map((each) => each.innerText.slice(0, 80))"
    )


def is_in_sight(reader, selector):
    top = reader.property(selector, "getBoundingClientRect().top")
    return reader.property("header", "getBoundingClientRect().bottom") <= top < reader.run("innerHeight")


def full_name(result):
    return f"{result['namespace']}/{result['pod']}"


@in_both_browsers
def test_a_deferred_pod_of_a_large_plan_has_a_remedy(show, large_plan):
    by_name = {full_name(each): each for each in large_plan.results}
    pod = next(
        each
        for each in reversed(large_plan.results)
        if each["verdict"] == "Deferred" and not each["remedies"]
    )
    first = by_name[pod["sameCauseAs"]]
    reader = show(large_plan.html)
    reader.type("#pods .filter", f'"{pod["pod"]}"')
    reader.click("#pods .opener")
    own, *others, failing = reader.texts("#pods .inside .command pre")
    assert others == [action["command"] for remedy in first["remedies"] for action in remedy["actions"]] != []
    notes = details(reader, "pods")
    assert any(
        text.startswith(f"For {full_name(first)}: {first['remedies'][0]['text']}") for _, text in notes
    )
    assert notes[-1][1].startswith("This is no remedy: it would end Deferred") and pod["pod"] in failing
    answer = kubeallot(*shlex.split(own)[1:], "-o", "json").result
    assert answer["pod"] == pod["pod"] and (answer["remedies"] or answer["verdict"] == "Accepted")
    reader.click("#pods .inside a")
    assert column(reader, "pods") == [full_name(first)]
    assert first["remedies"][0]["text"] in reader.text("#pods .inside")


def test_every_deferred_pod_is_offered_a_remedy_or_told_that_there_is_none(large_plan):
    deferred = [details for _, details, tags in Parsed(large_plan.html).tables["pods"] if "Deferred" in tags]
    assert len(deferred) == sum(each["verdict"] == "Deferred" for each in large_plan.results) > 25
    for notes in deferred:
        has_remedy = any("remedy" in each["label"].lower() for each in notes)
        assert has_remedy or any("needs a node with more free" in each.get("text", "") for each in notes)


@in_both_browsers
def test_a_filter_matches_what_is_visible(show, large_plan):
    restarting = [each for each in large_plan.results if each["restarts"] and not each["heldBack"]]
    namespace = restarting[-1]["namespace"]
    count = sum(each["namespace"] == namespace for each in restarting)
    assert count < len(restarting)
    reader = show(large_plan.html)
    reader.click("#pods .tag[value=Restarts]")
    for words in namespace, f'"{namespace}"':
        reader.type("#pods .filter", words)
        assert f" of {count:,}, filtered" in position(reader, "pods")
        assert {each.partition("/")[0] for each in column(reader, "pods")} == {namespace}
    reader.type("#pods .filter", "")
    reader.pick("#pods .namespace", namespace)
    assert f" of {count:,}, filtered" in position(reader, "pods")
    assert reader.text("#pods .tag[value=Restarts] small") == f"{count:,}"
    reader.click("#pods .tag[value=Restarts]")
    reader.pick("#pods .namespace", "")
    reader.type("#pods .filter", "Stuck")
    hidden = sum("Stuck" in "".join(each["assumptions"]) for each in large_plan.results)
    assert position(reader, "pods").endswith(f"matches. Searching inside rows too would find {hidden:,}.")
    reader.click("#pods .search-inside")
    assert f" of {hidden:,}, filtered" in position(reader, "pods")


def test_the_words_of_a_filter(show):
    reader = show(html_of_plan(made_up_plan(12, 2)))
    expected = {
        "NODE-11 deferred": ["shop/web-24"],
        '"node-1" accepted': ["shop/web-3"],
        '"web-2" "shop"': ["shop/web-2"],
        "(.*": [],
    }
    for words, pods in expected.items():
        reader.type("#pods .filter", words)
        assert column(reader, "pods") == pods
    assert position(reader, "pods") == "No row of 24 matches."


@in_both_browsers
def test_a_row_is_opened_and_its_command_copied_with_the_keyboard(show):
    reader = show(html_of(*QUESTIONS["plan-vpa"]))
    reader.property("#pods th:last-child button", "focus()")
    reader.press("Tab")
    reader.press("Enter")
    assert reader.property(":focus", "ariaExpanded") == "true"
    assert "Node didn't have enough resource" in reader.text("#pods .inside")
    # The first stop is the link to the pod's node.
    reader.press("Tab")
    reader.press("Tab")
    assert reader.text(":focus") == "Copy"
    reader.press("Enter")
    reader.wait_until("document.activeElement.textContent === 'Copied'")
    command = reader.text("#pods .inside .command pre")
    reader.property("#nodes .filter", "focus()")
    reader.press("Control+v")
    assert reader.property("#nodes .filter", "value") == command
    assert command.startswith("kubectl patch pod/web-1")
    reader.property("#pods .opener", "focus()")
    reader.press("Space")
    assert reader.texts("#pods .inside") == []


def test_a_command_is_selected_where_there_is_no_clipboard(show):
    reader = show(html_of(*QUESTIONS["why"]))
    reader.run("delete Navigator.prototype.clipboard")
    reader.click(".copy")
    assert reader.text(".copy") == "Selected"
    assert reader.run("String(getSelection())").strip() == reader.text(".command pre")


def test_a_page_says_what_it_covers(show):
    reader = show(html_of("status", "-n", "batch", "-l", "!none", *SHOP))
    facts = dict(zip(reader.texts(".coverage dt"), reader.texts(".coverage dd"), strict=True))
    assert facts.items() > {"Snapshot": str(SHOP[1]), "Namespace": "batch", "Selector": "!none"}.items()
    assert facts["Page written"].endswith(" UTC")
    assert reader.text("#summary h2").endswith("no open resize in namespace batch")
    assert "other than batch are left out" in reader.text("#summary")


@in_both_browsers
def test_nodes_of_different_sizes_sort_with_the_fullest_first(show):
    plan = made_up_plan(3, 1)
    for node, (whole, used) in zip(plan.nodes, [(1000, 100), (128_000, 125_440), (8000, 4000)], strict=True):
        sizes = ({"cpu": f"{each}m"} for each in (whole, used, whole - used))
        node.before = node.after = Room(**dict(zip(("allocatable", "used", "free"), sizes, strict=True)))
    reader = show(html_of_plan(plan))
    assert "Only the nodes that run a pod of this plan are listed" in reader.text("#nodes .lead")
    for expected in ([98, 50, 10], [10, 50, 98], [10, 98, 50]):
        sort_by(reader, "nodes", "CPU")
        assert [int(each.partition("%")[0]) for each in reader.texts("#nodes .meter small")] == expected


def test_names_sort_up_then_down_then_back(show):
    reader = show(html_of_plan(made_up_plan(1, 10)))
    rising = [f"shop/web-{number}" for number in range(1, 11)]
    for expected in (rising, rising[::-1], [rising[-1], *rising[:-1]]):
        sort_by(reader, "pods", "Pod")
        assert column(reader, "pods") == expected


def test_replicas_that_do_not_get_in_show_as_a_failure(show):
    reader = show(html_of("fit", ROOT / "examples/numa/thumbnailer.yaml", "--replicas", 8, *NUMA))
    assert reader.text("#summary h2").endswith("3 of 8 replicas get in")
    assert reader.texts("#summary .verdicts .badge") == ["3 admitted", "5 left out"]
    good, bad = (
        reader.property(f".shares .{each}", "getBoundingClientRect().width") for each in ("good", "bad")
    )
    assert bad / good == pytest.approx(5 / 3, rel=0.01)


@in_both_browsers
def test_back_and_reload_show_the_same_view(show):
    def view():
        return (
            reader.property("#pods .filter", "value"),
            position(reader, "pods"),
            reader.texts("#pods :is(.row, .inside)"),
        )

    reader = show(html_of_plan(made_up_plan(30)))
    untouched = view()
    reader.type("#pods .filter", "accepted")
    filtered = view()
    sort_by(reader, "pods", "Node")
    sort_by(reader, "pods", "Node")
    reader.click("#pods .next")
    reader.click("#pods .row:nth-child(2) .opener")
    chosen = view()
    assert chosen[1] == "Rows 11 to 20 of 270, filtered from 300" and len(chosen[2]) == 11
    reader.click("#pods .row a")
    assert column(reader, "nodes") == ["node-28"] and is_in_sight(reader, "#nodes .row")
    reader.reload()
    assert column(reader, "nodes") == ["node-28"] and is_in_sight(reader, "#nodes .row")
    reader.travel(-1)
    assert view() == chosen and len(column(reader, "nodes")) == 10 and is_in_sight(reader, "#pods .row")
    reader.reload()
    assert view() == chosen and is_in_sight(reader, "#pods .row")
    reader.travel(-3)
    assert view() == filtered
    reader.travel(-1)
    assert view() == untouched
    reader.travel(4)
    assert view() == chosen


@in_both_browsers
def test_next_leads_to_the_top_of_the_new_page(show):
    reader = show(html_of_plan(made_up_plan(30)), "#pods&pods.rows=100")
    reader.click("#pods .rows + .pager .next")
    assert position(reader, "pods") == "Rows 101 to 200 of 300"
    assert is_in_sight(reader, "#pods .row") and is_in_sight(reader, ":focus")
    reader.press("Enter")
    assert position(reader, "pods") == "Rows 201 to 300 of 300"


def test_an_address_that_does_not_fit_the_page_is_mended(show):
    choices = "page=999", "rows=-1", "sort=Pod", "order=constructor", "tag=x", "namespace=%", "toggled=x-9999"
    reader = show(html_of_plan(made_up_plan(3)), "#nowhere" + "".join(f"&pods.{each}" for each in choices))
    assert position(reader, "pods") == "Rows 21 to 30 of 30"


def test_links_narrow_a_table_to_exactly_their_rows(show):
    plan = made_up_plan(12, 2)
    plan.results[4].workload = "deploy/api"
    for each in plan.results[:3]:
        each.warnings.append(f"It restarts {each.pod}.")
    reader = show(html_of_plan(plan))
    reader.click("#nodes .row:nth-child(2) a")
    assert column(reader, "pods", 2) == ["node-1", "node-1"]
    assert reader.texts("#nodes .inside") == []
    reader.click("#summary .verdicts li:last-child a")
    assert set(column(reader, "pods", 3)) == {"Deferred"}
    reader.click("#workloads .row:last-child a")
    assert column(reader, "pods") == ["shop/web-5"]
    for link in "#notes .row:first-child a", "#summary .details a":
        reader.click(link)
        assert column(reader, "pods") == ["shop/web-2", "shop/web-1", "shop/web-3"]
        reader.click("#pods .only")
        assert position(reader, "pods") == "Rows 1 to 10 of 24"


@in_both_browsers
@pytest.mark.parametrize(
    ("question", "table", "headings"),
    [
        ("status-devices", "pools", {"Device", "State", "Holders", "Taints"}),
        ("status-numa", "numa", {"Sign", "Pod", "Container", "CPUs", "Memory on"}),
    ],
)
def test_every_column_is_in_sight_on_a_phone(show, question, table, headings):
    reader = show(html_of(*QUESTIONS[question]))
    reader.resize(PHONE)
    cells = reader.run(
        f"[...document.querySelectorAll('#{table} .grid td:not(:empty)')]"
        ".map((each) => [each.dataset.label, each.getBoundingClientRect().right])"
    )
    assert {label for label, _ in cells} >= headings
    assert all(0 < right <= PHONE for _, right in cells)
    assert out_of_sight(reader) == []


@pytest.mark.parametrize("question", QUESTIONS.values(), ids=QUESTIONS)
def test_every_row_can_be_drawn_and_fits_any_window(show, question):
    reader = show(html_of(*question))
    open_all(reader)
    assert len(reader.texts(".inside")) == len(reader.texts(".opener"))
    assert reader.texts(".row")
    assert not [word for word in ("undefined", "[object", "NaN", "`") if word in reader.text("main")]
    for width in (1000, 660, PHONE):
        reader.resize(width)
        assert out_of_sight(reader) == [], width


def test_backticks_become_code(show):
    reader = show(html_of(*QUESTIONS["status-devices"]))
    command = "kubectl get nodes,pods -A -o json"
    assert command in reader.texts("#summary code") and command in reader.texts("#notes code")


def test_a_cpu_names_its_holder(show):
    reader = show(html_of(*QUESTIONS["status-numa"]))
    held = reader.texts("#numa .inside:nth-child(2) .core [title='data/postgres-0, postgres'] small")
    assert sorted(map(int, held)) == [1, 2, 3, 4, 17, 18, 19, 20]


def test_a_drain_shows_which_pod_moves_where(show):
    results = kubeallot(*QUESTIONS["drain"], "-o", "json").json["results"]
    moves = {full_name(each): each["replacementNode"] for each in results if each["replacementNode"]}
    reader = show(html_of(*QUESTIONS["drain"]))
    shown = dict(zip(column(reader, "pods"), reader.texts("#pods [data-label=To]"), strict=True))
    assert {pod: to.split()[1] for pod, to in shown.items() if to.startswith("→")} == moves != {}
    busiest = column(reader, "destinations")[0]
    reader.click("#destinations .row a")
    assert sorted(column(reader, "pods")) == sorted(pod for pod in moves if moves[pod] == busiest)


def test_the_page_after_apply(show, start_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plane = start_cluster()
    group = {"name": "node", "count": 1, "version": "1.34", "machine": {"cpus": 4, "memory": "8Gi"}}
    with FleetProcess(tmp_path, [group], "--kubeconfig", plane.kubeconfig()) as fleet:
        fleet.start()
        pods = Pods(plane)
        for name in "abc":
            pods.run(name, "node-0", container("1", "1Gi"))
        (tmp_path / "sizes.csv").write_text("pod,cpu\na,500m\nb,2\nc,3\n")
        live = "--kubeconfig", plane.kubeconfig(), "-n", pods.namespace
        reader = show(html_of("plan", "sizes.csv", "--apply", "--yes", *live))
        assert reader.texts("#summary h2") == [
            "2 of 2 steps ended as predicted",
            "2 of 3 resizes go through in place",
        ]
        assert reader.text(".coverage div").startswith("Cluster context ") and "127.0.0.1" in reader.text(
            ".coverage"
        )
        assert reader.texts("#steps [data-label=Ending]") == ["Done", "Done", ""]
        reader.click("#summary .verdicts a")
        assert column(reader, "steps", 2) == [f"{pods.namespace}/{name}" for name in "ab"]
        assert reader.text("#summary .copy") == "Copy"
        undone = kubeallot(*shlex.split(reader.text("#summary .command pre"))[1:], "--yes")
        assert undone.status == 0, undone.err
        assert {each["spec"]["containers"][0]["resources"]["requests"]["cpu"] for each in pods.all()} == {"1"}


@in_both_browsers
def test_odd_names_stay_text(show):
    plan = made_up_plan(len(ODD_NAMES), 1)
    for name, node, result, step in zip(ODD_NAMES, plan.nodes, plan.results, plan.steps, strict=True):
        node.name = result.node = result.pod = step.node = step.pod = step.command = name
        result.namespace = result.explanation = name
        result.warnings, result.assumptions = [f"`{name}`"], [name]
        action = Action(verb="delete", namespace=name, pod=name, command=name)
        result.remedies = [Remedy(kind="move", text=name, actions=[action])]
        plan.skipped.append(Skipped(origin=name, target=name, reason=name))
    shown = [text or name for name, text in ODD_NAMES.items()]
    html = html_of_plan(plan)
    reader = show(html)
    reader.resize(PHONE)
    open_all(reader)
    assert html.isascii()
    assert column(reader, "nodes") == column(reader, "pods", 2) == column(reader, "skipped", 3) == shown
    assert (
        reader.texts("#pods .inside dt.good + dd pre") == reader.texts("#pods dt.warning + dd code") == shown
    )
    assert shown[0] in reader.texts("#summary code")
    assert (len(reader.texts("script")), reader.texts("img")) == (2, [])
    assert out_of_sight(reader) == []
    for number, name in enumerate(shown):
        reader.run(f"document.querySelectorAll('#nodes .row a')[{number}].click()")
        assert column(reader, "pods") == [f"{name}/{name}"]
    reader.reload()
    assert column(reader, "pods", 2) == shown[-1:]


def test_the_summary_needs_no_script(chromium, tmp_path):
    (tmp_path / "page.html").write_text(html_of(*QUESTIONS["plan-krr"]))
    tab = chromium.new_page(java_script_enabled=False)
    tab.goto((tmp_path / "page.html").as_uri())
    text = tab.inner_text("body")
    for expected in ("4 of 5 resizes go through", "1 Refused", "is not known", "The tables need JavaScript"):
        assert expected in text
    assert not tab.is_visible("#pods")


def test_five_thousand_nodes(show):
    html = html_of_plan(made_up_plan(5000, 2))
    reader = show(html)
    assert len(html) < 1_000_000
    assert reader.run("document.querySelectorAll('*').length") < 2000
    assert position(reader, "pods") == "Rows 1 to 10 of 10,000"
    sort_by(reader, "nodes", "CPU")
    sort_by(reader, "nodes", "CPU")
    reader.click("#nodes .next")
    assert (column(reader, "nodes")[0], position(reader, "nodes")) == ("node-4989", "Rows 11 to 20 of 5,000")
    reader.pick("#nodes .size", "100")
    assert position(reader, "nodes") == "Rows 1 to 100 of 5,000"
    reader.type("#pods .filter", "web-10000")
    reader.click("#pods .opener")
    assert "The kubelet configuration of node-4999 is not known." in reader.text("#pods .inside")
