"""Takes the README's picture. Run `python -m tests.report.screenshot`."""

import tempfile
from pathlib import Path

from tests.browser import chromium, load
from tests.report.pages import ROOT, html_of

WIDTH = 1200


def main():
    html = html_of("plan", "examples/recommendations/vpa.yaml", "-f", "examples/shop")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        page = Path(folder, "plan.html")
        page.write_text(html)
        tab = browser.new_page(viewport={"width": WIDTH, "height": 800})
        load(tab, page)
        tab.locator("#workloads .opener").first.dispatch_event("click")
        bottom = tab.locator("#workloads .inside dt.good").nth(2).bounding_box()["y"] - 4
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": bottom}
        tab.screenshot(path=ROOT / "docs/report.png", full_page=True, clip=clip)


if __name__ == "__main__":
    main()
