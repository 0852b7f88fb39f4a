"""Real Chromium, with its own background traffic turned off."""

from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from hearank.core import now
from tests.support.needs import program

_QUIET = "gpu", "quic", "background-networking", "component-update", "sync"
_PATIENCE_MS = 90_000


@contextmanager
def chromium():
    path = program("chromium")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in _QUIET)]
        yield playwright.chromium.launch(executable_path=path, args=flags)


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
