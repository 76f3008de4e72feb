"""Drives the Chromium that is on PATH. No browser is ever downloaded."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

HOW_TO_INSTALL = "Chromium is not on PATH. On Debian: apt-get install chromium"
# Generous, for a busy machine.
PATIENCE_MS = 120_000

_NAMES = ("chromium", "chromium-browser", "google-chrome")
# Without these, Chromium calls home as it starts.
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


def find_chromium():
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextlib.contextmanager
def chromium():
    if not (program := find_chromium()):
        raise FileNotFoundError(HOW_TO_INSTALL)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=_FLAGS, timeout=PATIENCE_MS)
        with contextlib.closing(launched):
            yield launched


def load(tab, path):
    """Returns once the page's tables can be used."""
    tab.set_default_timeout(PATIENCE_MS)
    tab.goto(path.as_uri())
    tab.wait_for_selector("body.ready")
