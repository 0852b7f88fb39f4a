"""The report as people use it, in real Chromium."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from hearank.core.times import DAY, now, parse_time
from hearank.history.loading import load_history
from hearank.queries.report import write_report
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.lists import save_list
from tests.support.browser import names, visit, wait_until_drawn
from tests.support.lists import make_list
from tests.support.needs import shared_file
from tests.support.serving import serving
from tests.support.track_record import FORMULA, HOSTS, TAG, TODAY, add_fleet, add_list, ago, racks_of

ODD_HOSTS = [*HOSTS[:38], TAG, FORMULA]
RACKS = racks_of(ODD_HOSTS) | {TAG: TAG, FORMULA: TAG}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    store = Store.open(tmp_path_factory.mktemp("site"), create=True)
    failures = [("gpu-1", ago(12)), (FORMULA, ago(9)), (TAG, ago(1, hours=5))]
    add_fleet(store, failures, ODD_HOSTS, RACKS, category=TAG, detail=TAG)
    for days in (14, 7, 1):
        add_list(store, ago(days), ODD_HOSTS, RACKS)
    add_list(store, TODAY, [TAG, FORMULA, *HOSTS[1:38]], RACKS, down=["gpu-1"], notes=(TAG,))
    write_report(store, Settings(), store.path / "report.html")
    return store


@pytest.fixture
def file(site):
    return (site.path / "report.html").as_uri()


@pytest.fixture(params=["file", "served"])
def address(request, site, file, tmp_path):
    if request.param == "file":
        yield file
    else:
        with serving(site.path, tmp_path) as port:
            yield f"http://127.0.0.1:{port}/"


def test_sorting_searching_and_opening_a_host(browser, address):
    with visit(browser, address) as page:
        assert names(page)[:3] == [TAG, FORMULA, "gpu-2"]
        expect(page.locator("#changed")).to_contain_text("Since yesterday 2 in, 2 out")
        expect(page.locator("#trust")).to_contain_text("50% caught")  # the second list outlasts the file

        page.get_by_role("button", name="Host", exact=True).click()
        assert names(page)[2:5] == ["gpu-1", "gpu-2", "gpu-3"]  # and not gpu-10
        page.get_by_role("button", name="7-day risk").click()
        page.get_by_role("button", name="7-day risk").click()
        assert names(page)[0] == "gpu-38"  # the host that is down is not the safest
        page.get_by_role("button", name="Next").click()
        assert names(page)[0] == "gpu-23"

        page.get_by_label("Search hosts").fill("GPU-3 r0")
        assert names(page) == ["gpu-3"]
        page.get_by_label("Search hosts").fill("nothing like it")
        expect(page.locator("#status")).to_have_text("No host matches.")
        page.locator("#groups").get_by_role("button", name="r3").click()
        assert sorted(names(page)) == HOSTS[30:38]
        page.get_by_label("Search hosts").fill("")
        page.get_by_label("Which hosts").select_option("down")
        assert names(page) == ["gpu-1"]
        page.get_by_label("Which hosts").select_option("entered")

        page.locator("#table").get_by_role("link", name=TAG).click()
        view = page.get_by_role("dialog")
        expect(view.get_by_role("heading", level=2)).to_have_text(TAG)
        expect(view).to_contain_text("Rank 1 of 39. Its chance of failing within 7 days is 40.0%")
        expect(view.locator(".timeline li")).to_have_text([f"{ago(1):%Y-%m-%d} 05:00Incident {TAG} · {TAG}"])
        expect(view.locator(".chart circle")).to_have_count(4)
        page.go_back()
        expect(view).to_be_hidden()
        assert page.locator("img").count() == 0


def test_the_keyboard_alone_is_enough(browser, file):
    with visit(browser, file) as page:
        page.keyboard.press("/")
        page.keyboard.type("gpu-17")
        for _ in range(8):  # past the filter and the six headings
            page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#sheet-name")).to_have_text("gpu-17")
        page.keyboard.press("Escape")
        expect(page.locator("#table a")).to_be_focused()
        expect(page).to_have_url(f"{file}#q=gpu-17")


def test_a_host_can_be_linked_to(browser, file):
    with visit(browser, f"{file}#host={quote(FORMULA, safe='')}") as page:
        expect(page.get_by_role("dialog")).to_contain_text("Rank 2 of 39")
        page.goto(f"{file}#host=gpu-1")
        expect(page.get_by_role("dialog")).to_contain_text("Down since")
        page.goto(f"{file}#host=%zz")
        expect(page.get_by_role("dialog")).to_contain_text("no host of this name")


def test_a_file_that_is_no_longer_rewritten_turns_stale(browser, file):
    with visit(browser, file) as page:
        expect(page.locator("#freshness .figure:visible")).to_contain_text("Fresh")
        page.clock.set_fixed_time(now() + 2 * DAY)
        page.reload()
        wait_until_drawn(page)
        expect(page.locator("#freshness .figure:visible")).to_contain_text("Stale")
        expect(page.locator("main").get_by_text("This list expired")).to_be_visible()


def test_it_fits_a_small_phone_in_the_dark(browser, file):
    with visit(browser, file, viewport={"width": 340, "height": 700}, color_scheme="dark") as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        expect(page.locator("body")).to_have_css("background-color", "rgb(18, 20, 23)")


def test_without_a_script_the_top_still_shows(browser, file):
    with visit(browser, file, java_script_enabled=False) as page:
        assert page.locator("#table td:nth-child(2)").all_text_contents() == [TAG, FORMULA]


def test_titan_is_under_3_mb_with_a_full_trend_and_draws_one_page_of_rows(browser, hearank, store, tmp_path):
    hearank("import", "trace", "titan", shared_file("data/titan/gc_full.csv"))
    as_of, out = parse_time("2017-06-01"), tmp_path / "titan.html"
    (tmp_path / "quick.toml").write_text("training = {ranker = 'count', history_days = 90, max_negatives = 1000}")
    for job in ("train", "rank"):
        hearank(job, "--config", tmp_path / "quick.toml", "--as-of", as_of)
    hosts = load_history(store, Settings(), as_of).service_intervals["host"].unique().sort()
    for days in range(1, 18):
        # Risks of five digits that differ from list to list, which take the most room.
        made_up = dict(zip(hosts.shuffle(days), (0.01 + place / 1e6 for place in range(len(hosts))), strict=True))
        save_list(store, make_list(made_up, as_of=as_of - days * DAY))
    hearank("report", "--as-of", as_of, "--out", out)

    assert len(hosts) > 18_000
    assert out.stat().st_size < 3_000_000
    with visit(browser, out.as_uri()) as page:
        page.get_by_role("button", name="Host", exact=True).click()
        assert len(names(page)) == 15
        page.get_by_label("Search hosts").fill("c9-7c2s7n3")
        page.locator("#table a").click()
        expect(page.locator("dialog .chart circle")).to_have_count(17)
        expect(page.locator("dialog .cards a")).to_have_count(1)
        assert page.locator(".tile").count() == 200
