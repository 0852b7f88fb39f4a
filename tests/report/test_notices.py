"""Each diagnostic stands on the page once, beside its subject."""

import polars as pl
import pytest
from playwright.sync_api import expect

from hearank import Workspace
from hearank.core import HOUR, Diagnostic, Subject, now
from hearank.queries.report import write_report
from hearank.settings import Settings
from hearank.store import lists, sources
from tests.support.browser import serious_faults, visit
from tests.support.cards import card
from tests.support.track_record import HOSTS, TAG, TODAY, add_fleet, add_list, ago

EAST, REASON = "http://127.0.0.1:9", "It refused the connection."
WHEREABOUTS = "all => all.map(one => [one.dataset.code, one.closest('[id]').id])"


@pytest.fixture
def opened(browser, store):
    add_fleet(store, [("gpu-1", ago(1))])

    def open_page(address=""):
        write_report(store, Settings(), store.path / "report.html")
        return visit(browser, (store.path / "report.html").as_uri() + address)

    return open_page


def badge(page):
    return page.locator("#freshness .figure:visible")


def test_each_stands_beside_its_subject_and_a_host_shows_only_its_own(opened, store):
    Workspace(store.path).import_gpus(pl.DataFrame({"gpu": [card("h2", slot) for slot in range(3)], "host": "gpu-2"}))
    Workspace(store.path).import_hosts(pl.DataFrame({"host": ["gpu-2"], "gpus": [2]}))
    said = (
        Diagnostic("record.flapping", "warning", Subject("hosts", "gpu-1"), f"It flaps {TAG}"),
        Diagnostic("model.untrained", "warning", Subject("model"), "Priors."),
        Diagnostic("failures.too-few", "warning", Subject("fleet"), "Few."),
        Diagnostic("list.tie", "info", Subject("list"), "A tie."),
    )
    add_list(store, TODAY, diagnostics=said)
    with opened("#host=gpu-1") as page:
        assert page.locator("[data-code]").evaluate_all(WHEREABOUTS) == [
            ["failures.too-few", "notes"],
            ["record.flapping", "host-notices"],
            ["list.tie", "host-notices"],
            ["record.too-many-cards", "actions"],
            ["burn-in.worth", "actions"],
            ["model.untrained", "record"],
        ]
        expect(page.locator("dialog .notice:visible")).to_have_text([f"It flaps {TAG}"])
        page.goto(page.url.replace("gpu-1", "gpu-3"))
        expect(page.locator("dialog .notice:visible")).to_have_count(0)
        page.keyboard.press("Escape")
        assert serious_faults(page) == []


def test_a_source_that_is_down_is_not_fresh_and_says_since_when(opened, store):
    then = Diagnostic("source.down", "warning", Subject("source", EAST), "It was down.", REASON)
    add_list(store, TODAY, diagnostics=(then,))
    sources.note_outcome(store, EAST, now() - HOUR, REASON)
    with opened("#host=gpu-1") as page:
        expect(badge(page)).to_have_text("!Source down")
        since = f"{now() - HOUR:%-d %b %Y, %H:%M} UTC"
        expect(page.locator("dialog .notice:visible")).to_contain_text(f"{EAST} has been down since {since}")
        expect(page.locator("#sources .card").first).to_contain_text(f"{EAST} Down Since{since}")
        assert page.locator("main").text_content().count(REASON) == 1

    sources.note_outcome(store, EAST, now(), None)
    with opened() as page:
        expect(badge(page)).to_have_text("✓Fresh")
        assert page.locator("[data-code='source.down']").evaluate_all(WHEREABOUTS) == [["source.down", "sources"]]


def test_a_held_list_has_a_tag_and_a_place_of_its_own_and_other_notes_are_folded(opened, store):
    add_list(store, ago(1), check="passed")
    held = Diagnostic("list.held", "warning", Subject("list"), "This list is held. It is flat.")
    others = (Diagnostic("failures.too-few", "warning", Subject("fleet"), f"Note {number}.") for number in range(5))
    add_list(store, TODAY, check="held", warning=str(held), diagnostics=(held, *others), silent=HOSTS[30:])
    with opened() as page:
        expect(page.locator("#heading .tag:visible")).to_have_text(["Held list"])
        expect(page.locator("#first li:visible p")).to_contain_text(["Look at rack r3", "Review the held list"])
        expect(page.locator(":is(#banners, #summary) .notice:visible")).to_have_count(1)
        expect(page.locator("#held")).to_contain_text("This list is held. It is flat. list.held While the list is held")
        page.get_by_text("5 notes on this list").click()
        expect(page.get_by_text("Note 4.")).to_be_visible()
        assert serious_faults(page) == []
        page.locator("#table a").first.click()
        expect(page.locator("#sheet .tag.held")).to_be_in_viewport()


def test_a_damaged_newest_list_is_not_fresh(opened, store):
    add_list(store, ago(0, hours=-1))
    add_list(store, TODAY)
    lists.list_path(store, TODAY).write_text("damaged")
    with opened("#host=gpu-1") as page:
        expect(badge(page)).to_have_text("!Newest list lost")
        assert page.locator("[data-code='list.damaged']").evaluate_all(WHEREABOUTS) == [
            ["list.damaged", "banners"],
            ["list.damaged", "sheet-notices"],
        ]


def test_top_and_the_page_tell_of_corrections_that_the_list_lacks(opened, store, hearank):
    def warns():
        return "list.corrected" in hearank("top").stderr

    hearank("run")
    assert not warns()
    reason = "a drill, " * 30 + "and no more"
    hearank("correct", "dismiss", "gpu-1", "--from", ago(2), "--reason", reason, "--author", "ana")
    assert "lack 1 correction" in hearank("top").stderr
    with opened("#host=gpu-1") as page:
        expect(page.locator("#sheet-notices")).to_contain_text("lack 1 correction")
        expect(page.locator("#sheet-body")).to_contain_text("dismissed after this list was made")
        expect(page.locator(".timeline")).to_contain_text(f"with others in correction 1: {reason} · by ana")
    hearank("refresh")
    assert not warns()
    hearank("correct", "undo", "1")
    assert warns()
