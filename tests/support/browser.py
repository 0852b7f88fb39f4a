"""Real Chromium, with its own background traffic turned off."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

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
        page.set_default_timeout(_PATIENCE_MS)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("dialog", lambda alert: (trouble.append(alert.message), alert.dismiss()))
        page.on("request", lambda request: asked.append(request.url.partition("#")[0]))
        page.goto(address)
        yield page
        assert trouble == []
        assert set(asked) == {address.partition("#")[0]}
