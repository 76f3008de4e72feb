"""Drives the Chromium and the Firefox that are on PATH. No browser or driver is ever downloaded."""

import contextlib
import json
import shutil

from playwright.sync_api import sync_playwright
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

HOW_TO_INSTALL = "Chromium is not on PATH. On Debian: apt-get install chromium"
HOW_TO_INSTALL_FIREFOX = (
    "Firefox or geckodriver is not on PATH. Debian has firefox-esr, and conda-forge has geckodriver."
)
# This is generous, for a busy machine.
PATIENCE_MS = 60_000
DESKTOP, PHONE = 1280, 390
_HEIGHT = 800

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


def find_firefox():
    return shutil.which("geckodriver") and (shutil.which("firefox-esr") or shutil.which("firefox"))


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


class Reader:
    """A tab in either browser, with what a reader does there. A selector means its first match.

    `faults` collects script errors, console messages and dialogs, and in Chromium also any request.
    """

    def open(self, path, address=""):
        self.resize(DESKTOP)
        self.visit(path.as_uri() + address)
        self.wait_until("document.querySelector('body.ready')")

    def reload(self):
        self.refresh()
        self.wait_until("document.querySelector('body.ready')")

    def travel(self, steps):
        """Go back in the history, or forward with a positive number."""
        self.run("window.hasArrived = false, addEventListener('popstate', () => window.hasArrived = true)")
        self.run(f"history.go({steps})")
        self.wait_until("window.hasArrived")

    def texts(self, selector):
        return self.run(
            f"[...document.querySelectorAll({json.dumps(selector)})].map((each) => each.innerText.trim())"
        )

    def text(self, selector):
        return self.texts(selector)[0]

    def property(self, selector, name):
        return self.run(f"document.querySelector({json.dumps(selector)}).{name}")


class ChromiumReader(Reader):
    def __init__(self, browser):
        self.tab, self.faults = browser.new_page(), []
        self.tab.set_default_timeout(PATIENCE_MS)
        self.tab.on("console", lambda message: self.faults.append(message.text))
        self.tab.on("pageerror", lambda error: self.faults.append(error.message))
        self.tab.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        self.tab.on("request", self._on_request)
        self.visit, self.refresh, self.run = self.tab.goto, self.tab.reload, self.tab.evaluate

    def _on_request(self, request):
        if not (request.is_navigation_request() and request.url.startswith("file:")):
            self.faults.append(request.url)

    def wait_until(self, condition):
        self.tab.wait_for_function(f"() => {condition}")

    def resize(self, width):
        self.tab.set_viewport_size({"width": width, "height": _HEIGHT})

    def click(self, selector):
        self.tab.locator(selector).first.click()

    def type(self, selector, text):
        """All but the last letter are pasted, which is quicker."""
        self.tab.locator(selector).first.fill(text[:-1])
        self.tab.keyboard.type(text[-1:])

    def pick(self, selector, value):
        self.tab.locator(selector).first.select_option(value)

    def press(self, key):
        self.tab.keyboard.press(key)


class FirefoxReader(Reader):
    _KEYS = {"Tab": Keys.TAB, "Enter": Keys.ENTER, "Space": Keys.SPACE, "Control+v": Keys.CONTROL + "v"}

    def __init__(self, driver):
        self.driver, self.faults = driver, []
        driver.script.add_javascript_error_handler(lambda error: self.faults.append(str(error)))
        driver.script.add_console_message_handler(lambda message: self.faults.append(str(message)))
        self.visit, self.refresh = driver.get, driver.refresh

    def _find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def run(self, expression):
        return self.driver.execute_script(f"return ({expression})")

    def wait_until(self, condition):
        WebDriverWait(self.driver, PATIENCE_MS / 1000, poll_frequency=0.02).until(
            lambda _: self.run(condition)
        )

    def resize(self, width):
        # A window cannot be made as narrow as a phone, but its viewport can.
        size = {"width": width, "height": _HEIGHT}
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=size)

    def click(self, selector):
        # WebDriver would take an element under the page's sticky header for one that is in view.
        self.property(selector, "scrollIntoView({block: 'nearest'})")
        self._find(selector).click()

    def type(self, selector, text):
        field = self._find(selector)
        field.send_keys(Keys.CONTROL + "a")
        field.send_keys(Keys.BACKSPACE + text)

    def pick(self, selector, value):
        Select(self._find(selector)).select_by_value(value)

    def press(self, key):
        self.driver.switch_to.active_element.send_keys(self._KEYS[key])


@contextlib.contextmanager
def firefox():
    """Playwright drives only its own build of Firefox, so this one goes through Selenium."""
    if not (program := find_firefox()):
        raise FileNotFoundError(HOW_TO_INSTALL_FIREFOX)
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("-headless")
    # Otherwise Firefox starts spare processes for pages that never come.
    options.set_preference("dom.ipc.processPrelaunch.enabled", False)
    with webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"))) as driver:
        yield driver
