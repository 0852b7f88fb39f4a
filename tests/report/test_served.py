"""The page that `serve` gives, in real Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from hearank.core import DAY, HOUR, now
from hearank.history.loading import load_history
from hearank.queries.report import report_page
from hearank.settings import Settings
from hearank.tasks import scoring
from tests.support.browser import names, serious_faults, visit, wait_until_drawn
from tests.support.busy_site import HOSTS as BUSY_HOSTS
from tests.support.busy_site import add_busy_list, add_busy_site
from tests.support.daemons import wait_for
from tests.support.needs import free_port
from tests.support.serving import serving
from tests.support.sources import watch
from tests.support.track_record import HOSTS, TODAY, add_fleet, add_list, ago

QUICK = 'serve.reload_every = "0.1s"\n'


def test_an_empty_store_says_what_to_do_and_the_reference_shows_what_a_call_needs(browser, store, tmp_path):
    with serving(store.path, tmp_path) as port:
        for path, text, theme in (("", "hearank init --url", "light"), ("docs", "data_until", "dark")):
            options = {"viewport": {"width": 360, "height": 740}, "color_scheme": theme}
            with visit(browser, f"http://127.0.0.1:{port}/{path}", **options) as page:
                expect(page.locator("main")).to_contain_text(text)
                assert page.evaluate("document.documentElement.scrollWidth") == 360
                assert serious_faults(page) == []
                if path:
                    route = page.locator(".route").filter(has=page.get_by_role("heading", name="GET /v1/compare"))
                    expect(route.locator("dt:has(.tag:visible)")).to_have_text(["by string required"])
                    expect(route.locator("pre")).to_contain_text('curl "$HEARANK/v1/compare?by=lot"')


def look_until(page, locator):
    """As when the reader comes back to the tab, which spares the test the page's rest between looks."""
    wait_for(lambda: page.evaluate("document.dispatchEvent(new Event('visibilitychange'))") and locator.count())


def test_it_follows_lists_pins_and_dismissals_and_the_reader_keeps_their_place(browser, store, tmp_path, hearank):
    add_busy_site(store)
    with serving(store.path, tmp_path, QUICK) as port, visit(browser, f"http://127.0.0.1:{port}/#page=2") as page:
        page.locator("#groups button").first.focus()
        page.locator("#groups").evaluate("section => section.scrollIntoView()")
        place = "[Math.round(groups.getBoundingClientRect().top), document.activeElement.textContent]"
        before = page.evaluate(place)
        add_busy_list(store, now(), order := [BUSY_HOSTS[0], *BUSY_HOSTS[:0:-1]])
        expect(page.locator("#table a")).to_have_text(order[15:30])
        assert page.evaluate(place) == before

        page.locator("#table a").first.click()
        hearank("sync", "pin", order[15], "--tier", "safe", "--reason", "new board", "--for", "1d")
        look_until(page, page.get_by_role("dialog").get_by_text("Pinned as safe"))
        page.keyboard.press("Escape")
        expect(page.locator("#table a").first).to_be_focused()

        page.get_by_label("Search hosts").fill(host := BUSY_HOSTS[30])
        hearank("correct", "dismiss", host, "--at", ago(10, 6), "--reason", "a false alarm")
        look_until(page, page.locator("#table").get_by_text("failure dismissed"))
        expect(page.get_by_label("Search hosts")).to_be_focused()
        assert names(page) == [host]


def test_a_new_price_reaches_an_open_page_and_a_lost_server_is_told_of(browser, store, tmp_path):
    add_fleet(store, [("gpu-1", ago(1))])
    add_list(store, TODAY)
    port, page = free_port(), browser.new_page()

    def money_and_tag():
        lost = page.get_by_role("row", name="USD lost a month").locator("td").first.inner_text()
        return int(lost.replace(",", "")), page.request.get(page.url).headers["etag"]

    with serving(store.path, tmp_path, QUICK, port):
        page.goto(f"http://127.0.0.1:{port}/")
        wait_until_drawn(page)
        money, tag = money_and_tag()
    expect(page.locator("#unreachable")).to_contain_text("The server does not answer")
    with serving(store.path, tmp_path, f"{QUICK}impact.gpu_hour_price = 6", port):
        expect(page.locator("#stake")).to_contain_text("at 6.00 USD a GPU-hour")
        expect(page.locator("#stake")).to_contain_text("restarts in 10 min")
        expect(page.locator("#unreachable")).to_be_hidden()
        dearer, new_tag = money_and_tag()
    assert dearer == pytest.approx(3 * money, abs=2)
    assert new_tag != tag


def opened(browser, tmp_path, page):
    (tmp_path / "report.html").write_text(page)
    return visit(browser, (tmp_path / "report.html").as_uri())


def test_the_track_record_has_the_scorecards_figures(browser, store, tmp_path, hearank):
    """The newest list is days old, so more has ripened since it was made."""
    add_fleet(store, [(f"gpu-{number % 12 + 1}", ago(days)) for number, days in enumerate(range(1, 64, 2))])
    for days in (*range(63, 8, -6), 8, 5):
        risks = add_list(store, ago(days))
    with opened(browser, tmp_path, report_page(store, Settings(), risks)) as page:
        shown = page.locator("#record .halves tbody").first.inner_text()
        subject = page.locator("#record .lede").inner_text()
    rankers = json.loads(hearank("scorecard", "--format", "json").stdout)["rankers"]
    figures = [f"{figure:.0%}" for row in rankers for top in ("hit@5%", "hit@20%") for figure in row[top].values()]
    assert re.findall(r"\d+%", shown) == figures
    assert f"to {ago(8).date()}" in subject


@pytest.mark.parametrize(
    ("servers", "figure", "remedy"),
    [
        ({}, "23 days behind", "Import newer failures"),
        ({"server": (3, 3)}, "3 days behind", "Run hearank ingest"),
        ({"server": (3, 0)}, "3 days behind", "Check what it scrapes"),
        ({"server": (0, 0), "retired": (20, 20)}, "Fresh", ""),
    ],
    ids=["files stop", "ingest stops", "exporters stop", "an old server is no longer read"],
)
def test_lists_that_go_on_after_the_data_has_stopped_are_not_fresh(browser, store, tmp_path, servers, figure, remedy):
    """`servers` has how many days ago each last saw a host, and was last read."""
    add_fleet(store, [("gpu-1", now() - days * DAY) for days in (200, 100, 23)])
    for name, (seen, read) in servers.items():
        watch(store, name, HOSTS, ago(30), now() - seen * DAY, now() - read * DAY)
    risks, history = add_list(store, now() - HOUR), load_history(store, Settings())
    with opened(browser, tmp_path, report_page(store, Settings(), risks, history)) as page:
        expect(page.locator("#freshness .figure:visible")).to_contain_text(figure)
        expect(page.locator("#sources")).to_contain_text(remedy or "Not in use")
        assert page.locator("#banners > .notice:visible").count() == bool(remedy)
    assert (now() - scoring._data_until(history.until(now())) > 2 * DAY) == bool(remedy)
