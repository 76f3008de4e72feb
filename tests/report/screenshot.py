"""Takes the README's picture. Run `python -m tests.report.screenshot`."""

import tempfile
from pathlib import Path

from tests.browser import chromium, load
from tests.report.pages import ROOT, html_of

WIDTH = 1200


def main():
    html = html_of("plan", "examples/recommendations/vpa.yaml", "-f", "examples/shop")
    with tempfile.TemporaryDirectory() as folder, chromium("--disable-lcd-text") as browser:
        page = Path(folder, "plan.html")
        page.write_text(html)
        tab = browser.new_page(viewport={"width": WIDTH, "height": 800})
        load(tab, page)
        tab.locator("#pods .opener").first.dispatch_event("click")
        pods = tab.locator("#pods").bounding_box()
        down_to_the_pods = {"x": 0, "y": 0, "width": WIDTH, "height": pods["y"] + pods["height"] + 14}
        tab.screenshot(path=ROOT / "docs/report.png", full_page=True, clip=down_to_the_pods)


if __name__ == "__main__":
    main()
