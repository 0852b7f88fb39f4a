"""Real Chromium and Firefox, with their own background traffic turned off."""

import os
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright
from selenium import webdriver

from hearank.core import now
from tests.support.needs import program

_QUIET = "gpu", "quic", "background-networking", "component-update", "sync"
_PATIENCE_MS = 90_000
# geckodriver turns off updates, telemetry and the like. With no names looked up, whatever is left goes nowhere.
_QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "app.normandy.enabled": False,
    "dom.push.connection.enabled": False,
    "browser.newtabpage.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


@contextmanager
def chromium():
    path = program("chromium")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in _QUIET)]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@contextmanager
def firefox(folder):
    """Selenium's driver. Its profile and downloads go in the folder."""
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("-headless")
    options.preferences.update(
        _QUIET_FIREFOX, **{"browser.download.folderList": 2, "browser.download.dir": str(folder)}
    )
    options.preferences["browser.download.alwaysOpenPanel"] = False
    environment = os.environ | {"HOME": str(folder), "TMPDIR": str(folder), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    # Given the driver's path, Selenium neither fetches one nor reports its use.
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"), env=environment)) as driver:
        yield driver


@contextmanager
def visit(browser, address, **options):
    """Open a page. Afterwards, fail if it logged anything, raised, opened an alert or asked for any other address."""
    with browser.new_context(**options) as context:
        page, trouble, asked = context.new_page(), [], []
        page.clock.set_fixed_time(now())
        page.set_default_timeout(_PATIENCE_MS)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("dialog", lambda alert: (trouble.append(alert.message), alert.dismiss()))
        page.on("request", lambda request: asked.append(request.url.partition("#")[0]))
        page.goto(address)
        if options.get("java_script_enabled", True):
            wait_until_drawn(page)
        yield page
        assert trouble == []
        assert set(asked) - {"about:blank"} == {address.partition("#")[0]}


def wait_until_drawn(page):
    if page.locator("#data").count():
        page.wait_for_selector("body[data-ready]")


def names(page):
    return page.locator("#table tbody a").all_text_contents()


def serious_faults(page):
    """What axe finds that is serious or critical."""
    found = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    grave = (one for one in found if one["impact"] in ("serious", "critical"))
    return [(one["id"], [node["html"][:200] for node in one["nodes"][:3]]) for one in grave]
