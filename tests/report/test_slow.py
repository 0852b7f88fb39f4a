"""Slow cards on the page, in real Chromium."""

import pytest
from playwright.sync_api import expect

from hearank import Workspace
from hearank.queries.report import write_report
from tests.support.browser import serious_faults, visit
from tests.support.clock import set_clock
from tests.support.liveness import SETTINGS, Watched, at
from tests.support.slowness import degraded, link_reading, poll
from tests.support.track_record import TAG


@pytest.mark.long
def test_a_slow_card_is_plotted_beside_its_peers_on_the_page_and_on_its_sheets(browser, tmp_path, monkeypatch):
    site = Watched(tmp_path, hosts=8)
    hot, capped, cabled = site.hosts[:3]
    poll(site.store, degraded(hot, -120, -90, speed=0.7), degraded(hot, -30, 0, speed=0.35))
    poll(site.store, degraded(capped, 0, 0, "power", speed=0.8), [link_reading(cabled, at(0), detail=TAG)])
    set_clock(monkeypatch, at(1))
    (fleet := Workspace(site.store.path)).train(ranker="prior")
    fleet.rank()
    write_report(site.store, SETTINGS, path := tmp_path / "report.html")

    with visit(browser, path.as_uri()) as page:
        figures = page.locator("#slow figure")
        expect(figures.locator("h3 a")).to_have_text([hot, capped, cabled])
        expect(figures.locator(".plots b")).to_have_text(["Clock", "Temperature", "Clock", "Power"])
        expect(figures.last).to_contain_text(f"Link mlx5_0/1 has been flapping for 10 min, {TAG}.")
        clock = figures.first.locator(".chart").first
        (before, after), (peers, _) = (
            [line.bounding_box() for line in clock.locator(f".line.{whose}").all()] for whose in ("list", "count")
        )
        assert peers["y"] < before["y"] < after["y"]
        assert before["x"] + before["width"] < after["x"]
        assert serious_faults(page) == []

        page.locator("#broken").get_by_role("button", name="3 slow").click()
        expect(page.locator("#table .state .tag")).to_have_text(["slow"] * 3)
        page.locator("#table").get_by_role("link", name=hot).click()
        sheet = page.get_by_role("dialog")
        expect(sheet.locator(".notice.slow")).to_contain_text("(GPU 0 is held back by heat)")
        expect(sheet.locator("figure .chart")).to_have_count(2)
        expect(sheet.locator(".timeline")).to_contain_text("Slow for 2.2 h, and still going on")
        sheet.get_by_role("link", name=f"GPU-{hot}").first.click()
        expect(sheet.locator("#sheet-name")).to_have_text(f"GPU-{hot}")
        expect(sheet.locator("figure .chart")).to_have_count(2)
