"""Signing in and acting, in real Chromium, through a real nginx that serves hearank under a path."""

import socket
import ssl
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace

import httpx2
import pytest
from playwright.sync_api import expect

from hearank.core import now
from hearank.queries.report import report_page
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.corrections import read_corrections
from hearank.store.current import newest_list
from hearank.store.overrides import read_overrides
from tests.support.browser import serious_faults, wait_until_drawn
from tests.support.busy_site import BAD_CARD, HOSTS, add_busy_site
from tests.support.clock import set_clock
from tests.support.daemons import daemon, wait_for
from tests.support.needs import ROOT, free_port, program
from tests.support.serving import make_certificates, serving
from tests.support.track_record import TAG

READ, WRITE = "r" * 32, "w" * 32
CONFIG = """
[serve]
token_file = "read"
write_token_file = "write"
session_lasts = "10m"
reload_every = "1h"
proxy = {addresses = ["127.0.0.2"], user_header = "X-Forwarded-User"}
"""
# Beside the shipped server: one that only adds a path, and another site.
NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    {shipped}
    server {{ listen 127.0.0.1:{plain}; location /ops/gpus/ {{ proxy_pass http://127.0.0.1:{port}/; }} }}
    server {{ listen 127.0.0.1:{other}; default_type text/html; return 200 "<title>Another site</title>"; }}
}}
"""
# A plain-text form can be made to send a body that is valid JSON.
FORGED_FORM = """([action, body]) => {
  const form = Object.assign(document.createElement("form"), { action, method: "post", enctype: "text/plain" });
  form.append(Object.assign(document.createElement("input"), { name: body.slice(0, -2), value: '"}' }));
  document.body.appendChild(form).submit();
}"""
FORGED_CALL = """([address, body]) => fetch(address, {
  method: "POST", credentials: "include", headers: { "Content-Type": "application/json" }, body,
}).then(() => "sent", () => "refused")"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, nginx = tmp_path_factory.mktemp("acting"), program("nginx")
    add_busy_site(store := Store.open(folder / "store", create=True))
    make_certificates(folder)
    for name, text in {"read": READ, "write": WRITE, "tls.passwords": "ana:{PLAIN}a\nbo:{PLAIN}b\n"}.items():
        (folder / name).write_text(text)
    with serving(store.path, folder, CONFIG) as port:
        sign_on, plain, other = free_port(), free_port(), free_port()
        shipped = (ROOT / "pipelines/nginx.conf").read_text()
        for old, new in {
            "WRITE_TOKEN": WRITE,
            "443 ssl;": f"127.0.0.1:{sign_on} ssl; proxy_bind 127.0.0.2;",
            ":8080": f":{port}",
            "/etc/nginx/hearank": f"{folder}/tls",
        }.items():
            shipped = shipped.replace(old, new)
        (folder / "nginx.conf").write_text(NGINX.format(shipped=shipped, plain=plain, other=other, port=port))
        with daemon(folder / "nginx.log", nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"):
            wait_for(lambda: not socket.create_connection(("127.0.0.1", other)).close(), ignoring=ConnectionError)
            yield SimpleNamespace(
                store=store,
                url=f"http://127.0.0.1:{plain}/ops/gpus/",
                sign_on=f"https://127.0.0.1:{sign_on}/hearank/",
                other=f"http://127.0.0.1:{other}/",
                direct=f"http://127.0.0.1:{port}/",
                tls=ssl.create_default_context(cafile=folder / "ca.crt"),
            )


@contextmanager
def opened(browser, address, **options):
    with browser.new_context(**options) as context:
        page, trouble = context.new_page(), []
        page.clock.set_fixed_time(now())
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("dialog", lambda alert: (trouble.append(alert.message), alert.dismiss()))
        page.on("console", lambda said: "Content Security" in said.text and trouble.append(said.text))
        page.goto(address)
        yield page
        assert trouble == []


def sign_in(page, token, name):
    page.get_by_label("Your name").fill(name)
    page.get_by_label("Token", exact=True).fill(token)
    page.keyboard.press("Enter")


def check_looks(page, name):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert serious_faults(page) == []


def test_a_reader_signs_in_gets_the_link_that_they_followed_and_signs_out(browser, site):
    link, options = f"{site.url}?from=alert#host={HOSTS[0]}", {"viewport": {"width": 360, "height": 740}}
    with opened(browser, link, **options) as page:
        sign_in(page, "wrong", TAG)
        expect(page.get_by_role("alert")).to_contain_text("token is wrong")
        assert HOSTS[0] not in page.content()
        check_looks(page, "form")
        sign_in(page, READ, TAG)
        expect(page.locator("#sheet-name")).to_have_text(HOSTS[0])
        assert (page.url, page.evaluate("document.cookie"), page.locator(".acts:visible").count()) == (link, "", 0)
        assert [cookie["path"] for cookie in page.context.cookies()] == ["/ops/gpus"]
        page.keyboard.press("Escape")
        expect(page.locator("#account")).to_contain_text(f"{TAG} · reading only")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading")).to_contain_text("Sign in")

        page.goto(f"{site.url}v1/top?count=1")
        sign_in(page, READ, "")
        expect(page.locator("body")).to_contain_text(HOSTS[0])
        assert page.url == f"{site.url}v1/top?count=1"


def test_a_writer_acts_by_keyboard_on_a_phone_and_an_ended_session_loses_nothing(browser, site, monkeypatch):
    def change(button, reason):
        sheet.get_by_role("button", name=button).first.press("Enter")
        dialog.get_by_label("Reason").fill(reason)

    def close():
        expect(dialog.get_by_role("heading")).to_have_text("Recorded")
        page.keyboard.press("Enter")
        expect(dialog).to_be_hidden()

    options = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
    with opened(browser, f"{site.url}#gpu={BAD_CARD}", **options) as page:
        sign_in(page, WRITE, TAG)
        sheet, dialog, before = page.locator("#sheet"), page.locator("#act"), read_corrections(site.store).height
        change("Done:", f"sent back {TAG}")
        check_looks(page, "dialog")
        dialog.get_by_role("button", name="Mark as done").dblclick()
        expect(sheet.locator(".timeline li").first).to_contain_text(f"sent back {TAG} · by {TAG}")
        close()
        assert read_corrections(site.store).height == before + 1
        assert sheet.evaluate("sheet => sheet.contains(document.activeElement)")
        check_looks(page, "sheet")

        change("Undo: action done", "the wrong card")
        set_clock(monkeypatch, now() + timedelta(minutes=10))
        page.evaluate("followSoon()")
        expect(sheet).to_contain_text("Your session has ended. Sign in")
        page.keyboard.press("Enter")
        expect(dialog).to_contain_text("nothing was changed")
        assert read_corrections(site.store).height == before + 1
        sign_in(page, WRITE, "ana")
        expect(dialog.get_by_label("Reason")).to_have_value("the wrong card")
        page.keyboard.press("Enter")
        close()
        expect(sheet.locator(".timeline li").first).to_contain_text("the wrong card · by ana")
        expect(sheet).not_to_contain_text("session has ended")


def test_a_sign_on_proxy_names_the_author_who_pins_and_dismisses(browser, site):
    options = {"http_credentials": {"username": "ana", "password": "a"}, "ignore_https_errors": True}
    with opened(browser, f"{site.sign_on}#host={HOSTS[30]}", **options) as page:
        wait_until_drawn(page)
        for button, told in (("Pin:", "Pinned as risky by ana"), ("Dismiss:", "dismissed: a drill · by ana")):
            page.locator("#sheet").get_by_role("button", name=button).click()
            page.get_by_label("Reason").fill("a drill")
            page.keyboard.press("Enter")
            expect(page.locator("#sheet")).to_contain_text(told)
            page.keyboard.press("Escape")
        page.keyboard.press("Escape")
        page.locator("#actions").get_by_role("button", name="Decline:").first.click()
        expect(page.locator("#act")).to_contain_text("until there is new evidence")

    claim, body = {"X-Forwarded-User": "ana"}, {"host": HOSTS[30], "reason": "x"}
    with httpx2.Client(verify=site.tls, trust_env=False, timeout=60, headers=claim) as client:
        assert client.get(f"{site.sign_on}v1/top", auth=("bo", "b")).status_code == 200
        assert client.post(f"{site.sign_on}v1/unpin", auth=("bo", "b"), json=body).status_code == 403
        assert client.get(f"{site.direct}v1/top").status_code == 401


def test_another_sites_page_can_change_nothing(browser, site):
    """It is on the same host, so the browser does send the cookie, and the password that the proxy makes a token of."""
    body = f'{{"host": "{HOSTS[7]}", "for": "1d", "reason": "forged"}}'
    options = {"http_credentials": {"username": "ana", "password": "a"}, "ignore_https_errors": True}
    with opened(browser, f"{site.url}v1/top", **options) as page:
        sign_in(page, WRITE, "ana")
        expect(page.locator("body")).to_contain_text(HOSTS[0])
        for address in (f"{site.url}v1/pin", f"{site.sign_on}v1/pin", f"{site.url}sign-out", site.url):
            page.goto(site.other)
            assert page.evaluate(FORGED_CALL, [address, body]) == "refused"
            page.evaluate(FORGED_FORM, [address, body])
            expect(page.locator("body")).to_contain_text("came from another site")
        assert HOSTS[7] not in read_overrides(site.store, now())
        page.goto(f"{site.url}v1/top")
        page.evaluate(FORGED_CALL, [f"{site.url}v1/pin", body])  # from its own site, the very same works
        assert HOSTS[7] in read_overrides(site.store, now())


def test_the_file_has_no_controls(browser, site, tmp_path):
    (path := tmp_path / "report.html").write_text(report_page(site.store, Settings(), newest_list(site.store)))
    with opened(browser, f"{path.as_uri()}#host={HOSTS[0]}") as page:
        expect(page.locator("#sheet .timeline")).to_be_visible()
        assert page.locator("[data-act], #account").count() == 0
