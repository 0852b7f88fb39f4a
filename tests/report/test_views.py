"""The working views, and taking them away, in real Chromium."""

import csv
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from hearank.core import DAY, now
from hearank.domain.hostlist import fold_hostlist
from hearank.queries.report import write_report
from hearank.settings import load_settings
from hearank.store import Store
from tests.support.browser import names, serious_faults, visit, wait_until_drawn
from tests.support.busy_site import BAD_CARD, CONFIG, DARK_RACK, HOSTS, LONG, ODD_CARD, PLAIN, add_busy_site
from tests.support.daemons import wait_for
from tests.support.track_record import FORMULA, TAG, ago

CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}
PHONE = {"viewport": {"width": 360, "height": 740}}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    store = Store.open(tmp_path_factory.mktemp("busy"), create=True)
    add_busy_site(store)
    (config := store.path / "hearank.toml").write_text(CONFIG)
    write_report(store, load_settings(config), store.path / "report.html")
    return (store.path / "report.html").as_uri()


def found(page, search):
    page.get_by_label("Search hosts").fill(search)
    return names(page)


def copied(page, button):
    page.get_by_role("button", name=button).click()
    expect(page.locator("#taken")).to_contain_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def downloaded(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button, exact=True).click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as saved:
        return list(csv.DictReader(saved))


def test_a_search_matches_all_its_terms_and_a_bare_word_is_a_name(browser, file):
    with visit(browser, file) as page:
        assert found(page, "100") == ["n100.dc.example"]  # and not every H100 and A100
        assert found(page, 'rack=r1 model="nvidia h100"') == HOSTS[11:20:2]
        assert found(page, "rack=r1 rack=r2 switch=s1 model=A100") == HOSTS[22:30:2]
        assert found(page, "host=N091") == found(page, "HOST = n091.DC.example") == ["n091.dc.example"]
        assert found(page, "host=n09") == []
        assert found(page, "n[091-092,125]") == found(page, "n091 n092,N125") == [PLAIN[1], PLAIN[2], PLAIN[-1]]
        assert found(page, "n[91-92]") == []
        assert found(page, "h100 n12") == [f"n12{digit}.dc.example" for digit in (1, 3, 5)]
        assert found(page, BAD_CARD.lower()) == found(page, BAD_CARD[:12]) == [HOSTS[0], HOSTS[5]]
        assert found(page, "rakc=r1") == []
        expect(page.locator("#unmatched")).to_contain_text("There is no field “rakc”")


def test_the_page_leads_with_what_is_broken_and_each_line_leads_to_its_hosts(browser, file):
    with visit(browser, file, **PHONE) as page:
        broken, since = page.locator("main section >> nth=0"), f"since {ago(1):%Y-%m-%d}"
        expect(broken.locator("li p")).to_have_text(
            [
                f"rack r3: 10 of 10 silent {since} 23:44 (no samples)",
                f"{LONG[0]}: silent {since} 23:44 (no samples)",
                f"{HOSTS[15]}: unobserved {since} 17:00 (no data from east)",
            ]
        )
        expect(broken.locator("li").last).to_be_in_viewport()
        for button, hosts in (("rack r3", DARK_RACK), ("11 silent", [LONG[0], *DARK_RACK]), ("1 unobs", [HOSTS[15]])):
            broken.get_by_role("button", name=button).click()
            expect(page.locator("#table a")).to_have_text(hosts)
        expect(page.locator("#table .state")).to_have_text(f"unobserved {since} 17:00 (no data from east)")

        page.get_by_label("Which hosts").select_option("all")
        assert (
            found(page, "status=silent") == found(page, "silent") == found(page, "why=samples") == [LONG[0], *DARK_RACK]
        )
        page.get_by_label("Level of the map").select_option("rack")
        expect(page.locator(".tile.silent")).to_have_text(["r3 silent 10 silent"])
        broken.get_by_role("link", name=LONG[0]).click()
        expect(page.get_by_role("dialog")).to_contain_text(f"Silent {since} 23:44 UTC, for 16 min (no samples).")


def test_a_view_has_an_address_that_gives_it_again(browser, file):
    with visit(browser, file, **CLIPBOARD) as page:
        found(page, "dc.example")
        page.get_by_role("button", name="Host", exact=True).click()
        page.get_by_role("button", name="Next").click()
        page.get_by_label("Level of the map").select_option("rack")
        page.get_by_role("link", name="Map").click()
        shown, address = names(page), copied(page, "Copy link")
    with visit(browser, address) as page:
        assert names(page) == shown == PLAIN[15:30]
        expect(page.get_by_label("Level of the map")).to_have_value("rack")
    with visit(browser, f"{file}#sort=constructor&show=x&page=99&order=up&level=none") as page:
        assert names(page) == HOSTS[30:]


def test_all_pages_of_a_view_copy_as_slurm_knows_them_and_odd_names_stay_out(browser, file):
    with visit(browser, f"{file}#q=n", **CLIPBOARD) as page:
        found(page, "dc.example")
        assert copied(page, "Copy Slurm host list") == "n[090-125]"
        found(page, "")
        assert copied(page, "Copy names").split("\n") == [host for host in HOSTS if host not in (TAG, FORMULA)]
        expect(page.locator("#taken")).to_contain_text("Left out: 2 names")
        awkward = ["a9", "a10", "a010", "a011", "a99", "a100", "b", "c1d2", "c1d3", "7", "e" + "9" * 20]
        assert page.evaluate("foldHostlist", awkward) == fold_hostlist(awkward)


def test_downloads_hold_the_whole_view_and_no_formula(browser, file):
    with visit(browser, file) as page:
        hosts = downloaded(page, "Download CSV")
        assert [row["host"] for row in hosts] == [f"'{host}" if host == FORMULA else host for host in HOSTS]
        assert [hosts[0][key] for key in ("probability", "pin", "simulated")] == ["0.4", "pinned risky", "true"]
        assert hosts[1]["meta.rack"] == TAG
        assert [hosts[3][key] for key in ("status", "host_status", "status_cause")] == [
            "ranked",
            "silent",
            "no samples",
        ]
        found(page, "rack=r3")
        assert len(downloaded(page, "Download CSV")) == 10
        actions = downloaded(page, "Download actions as CSV")
        assert {("replace", HOSTS[0]), ("reset", TAG)} <= {(row["action"], row["host"]) for row in actions}


def test_a_hosts_timeline_and_a_cards_own_view(browser, file):
    with visit(browser, file) as page:
        expect(page.locator("#table tbody tr").first).to_contain_text("pinned risky failure dismissed action")
        expect(page.locator("#table tbody tr td:nth-child(5)").first).to_have_text("6")  # as the list has it
        page.locator("#table a").first.click()
        sheet = page.get_by_role("dialog")
        kinds = sheet.locator(".timeline b").all_text_contents()
        assert kinds[:6] == ["Pinned", "Dismissed", "Ticket", "Incident", "Incident", "Unobserved"]
        assert kinds[6:] == ["Incident", "Incident", "Swap", "Outage", "Card in"]
        for text in (
            f"dismissed: a drill {TAG}",
            "ticket INC-4211",
            "Pinned as risky by operator",
            "for 4 days",
            f"in: {BAD_CARD}",
        ):
            expect(sheet).to_contain_text(text)

        expect(sheet.locator(".chart .downtime")).to_have_count(5)  # the incidents since the first list
        sheet.locator(".cards").get_by_role("link", name=BAD_CARD).click()
        expect(sheet).to_contain_text(f"This card is in {HOSTS[0]}, slot 3")
        assert sheet.locator(".timeline b").all_text_contents().count("Incident") == 5
        expect(sheet.locator(".actions")).to_contain_text("replace")
        expect(sheet.locator(".timeline li").last).to_contain_text(f"Put into {HOSTS[5]}")
        page.goto(f"{file}#gpu={quote(ODD_CARD, safe='')}")
        expect(sheet).to_contain_text(f"This card is in {TAG}")
        assert page.locator("img, #sheet-name *").count() == 0


def test_a_link_to_a_host_takes_any_case_keeps_the_banners_and_closed_sheets_leave_no_history(browser, file):
    with visit(browser, f"{file}#host=N090", **PHONE) as page:
        page.clock.set_fixed_time(now() + 2 * DAY)
        page.reload()
        sheet = page.get_by_role("dialog")
        expect(sheet.get_by_role("heading", level=2)).to_have_text("n090.dc.example")
        expect(sheet.get_by_text("This list expired")).to_be_in_viewport()
        sheet.locator(".timeline li").last.scroll_into_view_if_needed()
        for banner in ("Simulated data", "Stale list"):
            expect(sheet.get_by_text(banner)).to_be_in_viewport()
        page.keyboard.press("Escape")
        for place in range(3):
            found(page, "n0")
            page.locator("#table a").nth(place).click()
            page.get_by_role("button", name="Close").click()
            wait_for(lambda: page.evaluate("history.state === null"))
        page.go_back()
        expect(page).to_have_url("about:blank")


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["desk", "phone"])
def test_long_names_are_shown_to_their_ends(browser, file, screen):
    is_cut = "link => [link, link.parentElement].some(box => box.scrollWidth > box.clientWidth + 1 && box.clientWidth)"
    with visit(browser, file, **screen) as page:
        for name in LONG:
            links = page.get_by_role("link", name=name, exact=True).all()
            assert links
            assert not any(link.evaluate(is_cut) for link in links)
        expect(page.locator("#changed b")).to_have_text(HOSTS[0])


def test_the_map_is_one_stop_for_the_keyboard_and_leads_to_its_hosts(browser, file):
    with visit(browser, f"{file}#level=rack") as page:
        assert page.locator(".tile span").all_text_contents() == [TAG, "r0", "r1", "r2", "r3"]
        expect(page.locator(".tile").first).to_have_class("tile shade-1")  # 0.37 failures, against a mean of 0.38
        page.get_by_label("Level of the map").focus()
        for key in ("Tab", "End", "ArrowLeft", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#table a")).to_have_text(HOSTS[20:30])
        page.locator(".tile").first.press("Enter")
        expect(page.locator("#table a")).to_have_text([TAG, FORMULA])
        page.go_back()
        expect(page.locator("#table a")).to_have_text(HOSTS[20:30])
        page.locator(".tile").first.press("Tab")
        assert page.evaluate("document.activeElement.closest('section').id") == "groups"


def test_the_keyboard_reaches_every_control(browser, file):
    controls = "a[href], button:not(.tile), select, input, summary"
    with visit(browser, file) as page:
        page.evaluate("addEventListener('focusin', event => event.target.reached = true)")
        for scope in ("header, main > :not(dialog)", "dialog"):
            for _ in range(page.locator(scope).locator(controls).count() + 2):
                page.keyboard.press("Tab")
            missed = "all => all.filter(one => one.checkVisibility() && !one.reached).map(one => one.outerHTML)"
            assert page.locator(scope).locator(controls).evaluate_all(missed) == []
            if scope != "dialog":
                page.locator("#table a").first.press("Enter")
                expect(page.get_by_role("dialog")).to_be_visible()


def test_measured_impact_stands_beside_the_prediction(browser, file):
    with visit(browser, file) as page:
        expect(page.locator("#stake")).to_contain_text("1 interruption of 2 jobs")
        cells = page.locator("#stake .paired").first.get_by_role("row", name="2-7").locator("td").all_inner_texts()
        # One stop in 2.5 host-days, where the list gave the two hosts 40% and 6.7% a week.
        assert (cells[0].split()[0], cells[1]) == ("400.0", "41.4")
        expect(page.locator("#stake")).to_contain_text("It can't yet tell")


@pytest.mark.parametrize(("screen", "theme"), [({}, "light"), ({}, "dark"), (PHONE, "light"), (PHONE, "dark")])
def test_every_view_fits_and_has_no_serious_fault_of_access(browser, file, screen, theme):
    with visit(browser, file, color_scheme=theme, offline=True, **screen) as page:
        for address in ("#level=rack", f"#host={HOSTS[0]}", f"#host={DARK_RACK[0]}", f"#gpu={BAD_CARD}"):
            page.goto(file + address)
            wait_until_drawn(page)
            assert serious_faults(page) == []
            assert not page.locator("html, dialog").evaluate_all("all => all.some(e => e.scrollWidth > e.clientWidth)")
