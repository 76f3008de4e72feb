"""The page in a real Chromium. Every test also fails on a console error, a dialog or a request."""

import os

import pytest

from kubeallot.answers.results import Action, Remedy
from kubeallot.questions.plan.results import Skipped
from kubeallot.report.html.plan import plan_page
from kubeallot.report.html.render import render
from tests.browser import HOW_TO_INSTALL, chromium, find_chromium, load
from tests.report.pages import QUESTIONS, html_of, made_up_plan

# Each name, and how it is shown.
ODD_NAMES = {
    "</script><script>alert(1)</script>": None,
    "\"'><img src=x onerror=alert(1)>": None,
    "<!--<script> {{ 7 * 7 }} &amp; ${x}": None,
    "ünï-名前-😀": None,
    "x" * 400: None,
    "a\x00b\x1b[31m\nc\u2028": r"a\x00b\x1b[31m\nc\u2028",
    "web\u202egnp.exe\u2066\u200b": r"web\u202egnp.exe\u2066\u200b",
    "half\udc80": r"half\udc80",
}
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(HOW_TO_INSTALL)
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser, tmp_path):
    path, faults, tabs = tmp_path / "report.html", [], []

    def shown(html, **options):
        path.write_bytes(html.encode())
        tabs.append(tab := browser.new_page(**options))
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("pageerror", lambda error: faults.append(error.message))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        if options.get("java_script_enabled", True):
            load(tab, path)
        else:
            tab.goto(path.as_uri())
        return tab

    yield shown
    for tab in tabs:
        tab.close()
    assert faults == []


def html_of_plan(plan):
    return render(plan_page(plan)).decode()


def column(tab, table, number=1):
    return tab.locator(f"#{table} .row > td:nth-child({number})").all_inner_texts()


def position(tab, table):
    return tab.inner_text(f"#{table} [role=status]")


def sort_by(tab, table, title):
    tab.locator(f"#{table} th").get_by_role("button", name=title, exact=True).click()


def open_all(tab):
    tab.evaluate("document.querySelectorAll('.opener[aria-expanded=false]').forEach((each) => each.click())")


def overflows(tab):
    return tab.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_filtering(show):
    tab = show(html_of(*QUESTIONS["plan-vpa"]))
    tab.fill("#pods input", "NODE-B web")
    assert column(tab, "pods") == ["shop/web-1"]
    assert position(tab, "pods") == "1 to 1 of 1, filtered from 4"
    tab.fill("#pods input", "InPlaceOrRecreate evicts")
    assert column(tab, "pods") == ["shop/web-1"]
    tab.fill("#pods input", "web")
    tab.click("#pods .tag[value=Accepted]")
    assert column(tab, "pods") == ["shop/web-0"]
    tab.click("#pods .tag[value=Accepted]")
    assert column(tab, "pods") == ["shop/web-1", "shop/web-0"]
    tab.fill("#pods input", "(.*")
    assert position(tab, "pods") == "No row of 4 matches."


def test_sorting_goes_up_then_down_then_back(show):
    tab = show(html_of_plan(made_up_plan(1, 10)))
    rising = [f"shop/web-{number}" for number in range(1, 11)]
    for expected in (rising, rising[::-1], [rising[-1], *rising[:-1]]):
        sort_by(tab, "pods", "Pod")
        assert column(tab, "pods") == expected


def test_a_row_opens_and_closes_from_the_keyboard(show):
    tab = show(html_of(*QUESTIONS["plan-vpa"]))
    tab.focus("#pods th:last-child button")
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    inside = tab.inner_text("#pods .inside")
    for expected in ("Node didn't have enough resource", "is missing", "kubectl patch pod/web-1", "evicts"):
        assert expected in inside
    assert tab.get_attribute(":focus", "aria-expanded") == "true"
    tab.keyboard.press("Space")
    assert tab.locator("#pods .inside").count() == 0


def test_links_narrow_a_table_to_exactly_their_rows(show):
    tab = show(html_of_plan(made_up_plan(12, 2)))
    tab.click("#nodes .row:nth-child(2) a")
    assert column(tab, "pods", 2) == ["node-1", "node-1"]
    assert tab.locator("#nodes .inside").count() == 0
    tab.click("#summary .verdicts a:has-text('Deferred')")
    assert set(column(tab, "pods", 3)) == {"Deferred"}
    tab.click("#notes .row:first-child a")
    assert column(tab, "pods") == ["shop/web-2", "shop/web-1"]


@pytest.mark.parametrize("question", QUESTIONS.values(), ids=QUESTIONS)
def test_every_row_can_be_drawn_and_fits_any_window(show, question):
    tab = show(html_of(*question), color_scheme="dark")
    open_all(tab)
    assert tab.locator(".inside").count() == tab.locator(".opener").count() > 0
    assert not any(word in tab.inner_text("main") for word in ("undefined", "[object", "NaN"))
    for width in (1280, 900, PHONE["width"]):
        tab.set_viewport_size(PHONE | {"width": width})
        assert not overflows(tab), width


def test_a_cpu_names_its_holder(show):
    tab = show(html_of(*QUESTIONS["status-numa"]))
    held = tab.locator("#numa .inside").first.locator(".core [title='data/postgres-0, postgres'] small")
    assert sorted(map(int, held.all_inner_texts())) == [1, 2, 3, 4, 17, 18, 19, 20]


def test_odd_names_stay_text(show):
    plan = made_up_plan(len(ODD_NAMES), 1)
    for name, node, result, step in zip(ODD_NAMES, plan.nodes, plan.results, plan.steps, strict=True):
        node.name = result.node = result.pod = step.node = step.pod = step.command = name
        result.explanation, result.warnings, result.assumptions = name, [name], [name]
        action = Action(verb="delete", namespace=name, pod=name, command=name)
        result.remedies = [Remedy(kind="move", text=name, actions=[action])]
        plan.skipped.append(Skipped(origin=name, target=name, reason=name))
    shown = [text or name for name, text in ODD_NAMES.items()]
    html = html_of_plan(plan)
    tab = show(html, viewport=PHONE)
    open_all(tab)
    assert html.isascii()
    assert column(tab, "nodes") == column(tab, "pods", 2) == column(tab, "skipped", 3) == shown
    assert tab.locator("#pods .inside dt.good + dd pre").all_inner_texts() == shown
    assert all(each in tab.inner_text("#summary") for each in shown[:3])
    assert (tab.locator("script").count(), tab.locator("img").count()) == (2, 0)
    assert not overflows(tab)
    for number, name in enumerate(shown):
        tab.locator("#nodes .row a").nth(number).click()
        assert column(tab, "pods") == [f"shop/{name}"]


def test_the_summary_needs_no_script(show):
    tab = show(html_of(*QUESTIONS["plan-krr"]), java_script_enabled=False)
    text = tab.inner_text("body")
    for expected in ("4 of 5 resizes go through", "1 Refused", "is not known", "The tables need JavaScript"):
        assert expected in text
    assert not tab.is_visible("#pods")


def test_five_thousand_nodes(show):
    html = html_of_plan(made_up_plan(5000))
    tab = show(html)
    assert len(html) < 4_000_000
    assert tab.locator("*").count() < 2000
    assert position(tab, "pods") == "1 to 10 of 50,000"
    sort_by(tab, "nodes", "CPU")
    sort_by(tab, "nodes", "CPU")
    assert column(tab, "nodes")[0] == "node-4999"
    tab.click("#nodes .next")
    assert (column(tab, "nodes")[0], position(tab, "nodes")) == ("node-4989", "11 to 20 of 5,000")
    tab.select_option("#nodes select", "100")
    assert position(tab, "nodes") == "1 to 100 of 5,000"
    tab.fill("#pods input", "web-50000")
    tab.click("#pods .opener")
    assert "The kubelet configuration of node-4999 is not known." in tab.inner_text("#pods .inside")
