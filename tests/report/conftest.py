"""One Chromium and one Firefox for a module. A test that shows a page also fails on any of its faults."""

import itertools
import os

import pytest

from tests import browser

_numbers = itertools.count()


def _need(program, how_to_install):
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(how_to_install)


@pytest.fixture(scope="module")
def chromium():
    _need(browser.find_chromium(), browser.HOW_TO_INSTALL)
    with browser.chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def chromium_reader(chromium):
    return browser.ChromiumReader(chromium)


@pytest.fixture(scope="module")
def firefox_reader():
    _need(browser.find_firefox(), browser.HOW_TO_INSTALL_FIREFOX)
    with browser.firefox() as driver:
        yield browser.FirefoxReader(driver)


@pytest.fixture
def show(request, tmp_path):
    """Open a page in Chromium, or in the browser that the test's parameter names."""
    reader = request.getfixturevalue(f"{getattr(request, 'param', 'chromium')}_reader")

    def shown(html, address=""):
        path = tmp_path / f"{next(_numbers)}.html"
        path.write_bytes(html.encode())
        reader.open(path, address)
        return reader

    reader.faults.clear()
    yield shown
    assert reader.faults == []
