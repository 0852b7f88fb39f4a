"""What people run into on the page. All tests share one site, and those in Chromium one tab."""

import shlex
import shutil

import pytest
from playwright.sync_api import expect
from selenium.webdriver import ActionChains, Keys

from hearank.core import HOUR, now
from hearank.queries.report import report_page
from hearank.report.templating import fill
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.current import newest_list
from hearank.web.app import create_app
from tests.support.browser import firefox, names, serious_faults, wait_until_drawn
from tests.support.daemons import wait_for
from tests.support.track_record import TODAY
from tests.support.used_site import BESIDE_IT, DOWN, HOSTS, LATE, RACKS, SILENT, WORN, stand_in, used_pages

DESK, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Store.open(tmp_path_factory.mktemp("used"), create=True)


@pytest.fixture(scope="module")
def pages(site):
    return list(used_pages(site))


@pytest.fixture
def server(site, pages):
    with stand_in(pages[0], create_app(site.path, Settings())) as started:
        yield started


@pytest.fixture(scope="module")
def tab(browser):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(90_000)
        (page := context.new_page()).clock.set_fixed_time(now())
        yield page


@pytest.fixture
def opened(tab, server):
    def open_page(address="", screen=DESK):
        tab.set_viewport_size(screen)
        tab.goto(server.url + address)
        wait_until_drawn(tab)
        return tab

    errors = []
    tab.on("pageerror", note := lambda error: errors.append(error))
    yield open_page
    tab.remove_listener("pageerror", note)
    assert errors == []


def found(page, search):
    """The hosts on all pages."""
    page.locator("#search").fill(search)
    return page.evaluate("matching.map(row => data.host[row])")


def clipboard(page):
    expect(page.locator("#taken")).to_contain_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def top_of(locator):
    return locator.evaluate("element => Math.round(element.getBoundingClientRect().top)")


def test_the_first_screen_says_what_is_broken_and_what_to_do_first(opened):
    page = opened()
    expect(page.locator("#broken")).to_contain_text("5 hosts of 48 1 down 3 silent 1 slow")
    expect(page.locator("#first li:visible p").first).to_contain_text("Replace a card in node1")
    for part in ("#broken", "#first", "#freshness"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    page.set_viewport_size(PHONE)
    expect(page.locator("#first li:visible").first).to_be_in_viewport(ratio=1)


def test_commas_part_terms_and_a_term_that_matches_nothing_is_named(opened):
    page = opened()
    assert found(page, "rack=r13, rack=r14") == RACKS["r13"] + RACKS["r14"]
    page.get_by_role("button", name="Copy Slurm host list").click()
    assert clipboard(page) == "node[17-32]"
    expect(page.locator("#unmatched")).to_be_empty()

    assert found(page, "rack=r13 rack=r141") == RACKS["r13"]
    page.get_by_role("button", name="Copy names").click()
    expect(page.locator("#taken")).to_have_text("Copied 8 hosts. Nothing matches “rack=r141”. Did you mean rack=r14?")
    for search, hosts, word in (
        ("node[46-52]", HOSTS[45:47], "“node48”, “node49”, “node50” and 2 more."),
        ("node1 node2 nod3", HOSTS[:2], "“nod3”. Did you mean node3?"),
        (" ".join(f"gone{number}" for number in range(500)) + " node7", ["node7"], "“gone2” and 497 more."),
        ("a100 r14", [], "no host matches them all"),
        ("rack=r13 or status=slow", [], "values of one field"),
        ("model=a100", [], 'Did you mean model="NVIDIA A100-SXM4-80GB"?'),
        ("node[1-999999999]", [], "200,000 hosts at most"),
        ("(*<b>\\", [], "“(*<b>\\”"),
    ):
        assert found(page, search) == hosts
        expect(page.locator("#unmatched")).to_contain_text(word)


def test_searches_as_people_type_them(opened):
    page = opened()
    for searches, hosts in (
        (["a100", "A100-SXM4", "sxm4,"], HOSTS[:5]),
        (["node1 node2", "node1,node2", "NODE1; node2.dc.example", "host=node1, node2", "node[1, 2]"], HOSTS[:2]),
        (["rack=r13,r14", "rack = r13, R14", "r13,r14", 'rack="r13","r14"'], RACKS["r13"] + RACKS["r14"]),
        (["r13 r14", "rack=r13 or rack=r14", "rack=r13 OR r14", "rack=*13 rack=r*14"], RACKS["r13"] + RACKS["r14"]),
        (['["node1", "node2"]', "['node1', 'node2']", "node1 and node2", "node1 or node2"], HOSTS[:2]),
        (["node4*", "host=n*de4*"], ["node4", *HOSTS[39:47]]),
        (["node4", "node4 rack="], ["node4", *HOSTS[39:47]]),
        (["rack=r13,r14 status=silent,slow"], ["node26", "node30"]),
    ):
        for search in searches:
            assert found(page, search) == hosts, search


def test_a_poll_keeps_the_selection_and_the_entry_that_is_being_read(opened, server, pages):
    page = opened()
    for part in ("#table tbody tr >> nth=2", "#broken li >> nth=0", "#actions small >> nth=0"):
        page.locator(part).select_text()
        selected = page.evaluate("String(getSelection())")
        server.page = pages[server.page == pages[0]]
        page.evaluate("follow()")
        assert page.evaluate("String(getSelection())") == selected != ""

    server.page = pages[0]
    page = opened("?#host=node1", PHONE)
    entries = page.locator(".timeline li")
    entry = entries.nth(9).element_handle()
    entry.scroll_into_view_if_needed()
    entry.select_text()
    page.locator("#sheet").evaluate("sheet => sheet.style.overflowAnchor = 'none'")  # as Safari has it
    before = top_of(entry), page.evaluate("String(getSelection())")
    for server.page in pages:
        page.evaluate("follow()")
        assert (top_of(entry), page.evaluate("String(getSelection())")) == (pytest.approx(before[0], abs=1), before[1])
    expect(entries.first).to_contain_text("Xid 79")


def test_without_a_clipboard_the_box_follows_the_search(opened):
    page = opened("#q=rack%3Dr13")
    page.evaluate("delete Navigator.prototype.clipboard")
    page.get_by_role("button", name="Copy Slurm host list").click()
    expect(box := page.get_by_label("Text to copy")).to_have_value("node[17-24]")
    expect(box).to_be_focused()
    found(page, "rack=r14")
    expect(box).to_have_value("node[25-32]")
    page.evaluate("location.hash = 'q=node2,node3'")
    expect(box).to_have_value("node[2-3]")
    expect(page.locator("#taken")).to_contain_text("to copy 2 hosts")


def test_a_failure_imported_from_before_the_list_is_said_to_be_lacking(opened):
    page = opened()
    page.locator("#lacking").get_by_role("button", name="1 host has").click()
    expect(page.locator("#table tbody a")).to_have_text([LATE])
    expect(page.locator("#table tbody")).to_contain_text("new failure")
    page.locator("#table a").click()
    expect(page.get_by_role("dialog")).to_contain_text("The list lacks 1 failure of this host")


def test_a_server_that_is_frozen_or_refuses_is_told_of(opened, server, pages):
    page = opened()
    server.awake.clear()
    page.evaluate("void follow()")
    page.clock.fast_forward(16_000)
    expect(said := page.locator("#unreachable")).to_contain_text("frozen. This page is as it was at")
    expect(said).to_be_in_viewport()
    server.awake.set()
    expect(said).to_be_hidden()
    for server.status, server.page, words in (
        (401, '{"detail": "No."}', "refuses this browser (status 401). If a proxy sends the token"),
        (302, "", "most likely to sign in"),
        (502, "Bad gateway", "does not answer its proxy"),
        (503, fill("waiting.html", problem="Lost."), "has no list to give"),
    ):
        page.evaluate("follow()")
        expect(said).to_contain_text(words)
    assert names(page) == [host for host in HOSTS if host != DOWN][:15]


def test_a_hosts_sheet_has_its_link_and_the_gpu_that_failed(opened, server):
    page = opened("#q=node&host=node1")
    sheet = page.get_by_role("dialog")
    sheet.get_by_role("button", name="Copy link").click()
    assert clipboard(page) == f"{server.url}#host=node1"
    expect(sheet.locator(".last-failure")).to_contain_text(f"dbe · GPU 3 · Xid 48 {WORN}")

    page.goto(f"{server.url}#host={LATE}")  # none of its cards is known
    expect(sheet.locator(".last-failure")).to_contain_text("gpu_lost · GPU 6 · Xid 79")
    page.evaluate("delete Navigator.prototype.clipboard")
    sheet.get_by_role("button", name="Copy link").click()
    expect(box := sheet.get_by_label("Text to copy")).to_have_value(f"{server.url}#host={LATE}")
    expect(box).to_be_focused()


def test_the_sheet_stays_open_and_the_page_stays_put(opened):
    page = opened()
    sheet = page.get_by_role("dialog")
    page.locator("#table").get_by_role("link", name="node1", exact=True).dblclick(delay=20)
    scrolled = page.evaluate("scrollY")
    sheet.locator(".last-failure b").hover()
    page.mouse.down()
    page.mouse.move(100, 500)
    page.mouse.up()
    for across in (100, 1000, 1000):
        page.mouse.move(across, 500)
        page.mouse.wheel(0, 9000)
    expect(sheet.locator(".timeline li").last).to_be_in_viewport()
    page.keyboard.press("PageDown")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert page.evaluate("scrollY") == scrolled
    page.mouse.click(100, 500)
    expect(sheet).to_be_hidden()
    assert page.evaluate("scrollY") == scrolled


def test_back_returns_to_where_the_reader_was_and_next_to_the_top(opened, server):
    page = opened("#q=node", PHONE)
    (link := page.locator("#trust h2 a")).scroll_into_view_if_needed()
    before = top_of(link)
    link.click()
    expect(page.locator("#record h2")).to_be_in_viewport()
    page.go_back()
    wait_for(lambda: top_of(link) == before)

    page.locator("#table a").first.click()
    sheet, title = page.get_by_role("dialog"), page.locator("#sheet-name")
    (link := sheet.locator(".timeline a").last).scroll_into_view_if_needed()
    before = top_of(link)
    link.click()
    sheet.get_by_role("link", name="node1").first.click()
    page.go_back()
    expect(title).to_contain_text("GPU-")
    page.go_back()
    expect(title).to_have_text("node1")
    assert top_of(link) == before
    link.click()
    page.keyboard.press("Escape")
    wait_for(lambda: page.evaluate("history.state === null"))
    expect(page).to_have_url(f"{server.url}#q=node")

    page.get_by_role("button", name="Next").click()
    expect(page.locator("#status")).to_contain_text("16 to 30")
    expect(page.locator("#table tbody tr").first).to_be_in_viewport(ratio=1)
    expect(opened("?#actions").locator("#actions h2")).to_be_in_viewport()


def test_a_mistyped_host_gets_near_names(opened):
    page = opened("#host=gpu-040")
    expect(page.locator(".near a")).to_have_text(["gpu-0040"])
    page.locator(".near a").click()
    expect(page.get_by_role("dialog")).to_contain_text("Rank 47 of 47")
    expect(opened("#host=ndoe47").locator(".near a").first).to_have_text("node47")
    expect(opened("#host=constructor").locator(".near a")).to_have_count(0)


def test_a_group_leads_to_the_hosts_that_were_counted(opened):
    page = opened()
    for rack, counted in (("r1", "8 1 down"), ("R1", "8")):
        button = page.locator("#groups").get_by_role("button", name=rack, exact=True)
        expect(button.locator("xpath=../../td[2]")).to_have_text(counted)
        button.click()
        expect(page.locator("#table a")).to_have_text(RACKS[rack])
    page.locator("#broken").get_by_role("button", name="node[10,26]").click()
    expect(page.locator("#table a")).to_have_text(SILENT)  # and not the third that is silent

    page.locator("#actions").get_by_role("button", name="rack r15").click()
    expect(page.locator("#table a")).to_have_text(RACKS["r15"])
    page.get_by_role("button", name="Show their hosts").click()
    expect(page.locator("#search")).to_have_value("")
    assert set(RACKS["r15"]) < set(names(page))
    page.locator("#table").get_by_role("link", name=RACKS["r15"][-1]).click()
    expect(page.locator("#sheet .actions")).to_contain_text("rack r15")


def test_a_card_has_all_its_evidence_or_says_what_is_cut(opened):
    page = opened(f"#gpu={WORN}")
    sheet = page.get_by_role("dialog")
    expect(sheet.get_by_role("heading", name="Timeline")).to_contain_text("22 of 29 entries: older ones are cut")
    expect(sheet.locator(".timeline li").first).to_contain_text("row remap pending")
    expect(sheet.locator(".timeline li").last).to_contain_text("Shared incident node1not charged to this card · nvlink")
    assert serious_faults(page) == []
    expect(opened(f"#gpu={BESIDE_IT}").locator(".timeline b")).to_have_text(["Shared incident"])
    expect(sheet.get_by_role("heading", name="Timeline")).to_have_text("Timeline")


def test_the_commands_that_it_shows_run(opened, site, hearank, tmp_path, monkeypatch):
    page = opened(f"#gpu={WORN}")
    first, second = page.locator("#actions li code.muted").all_text_contents()[:2]
    done, decline = page.locator("#actions .lede code").all_text_contents()
    shutil.copytree(site.path, tmp_path / "store")
    monkeypatch.chdir(tmp_path)
    for command, said in (
        (page.locator("#sheet .more code").last.text_content(), "evidence.txt"),
        (done.replace("ID", first), "Done"),
        (decline.replace("ID", second), "Declined"),
    ):
        assert said in hearank(*shlex.split(command)[1:]).output


def test_answers_show_on_the_timelines_of_a_racks_hosts_and_of_a_card(opened, site, server, hearank, tmp_path):
    actions = opened().locator("#actions li")
    answered = [
        actions.filter(has_text=about).locator("code.muted").first.text_content() for about in ("r15", WORN[:8])
    ]
    shutil.copytree(site.path, tmp_path / "store")
    for action in answered:
        hearank("actions", "done", action, "--reason", "ticket 7", "--author", "ana")
    server.page = report_page(copy := Store.open(tmp_path / "store"), Settings(), newest_list(copy))
    page = opened()
    for sheet in (f"host={RACKS['r15'][0]}", f"host={RACKS['r15'][-1]}", "host=node1", f"gpu={WORN}"):
        page.evaluate("sheet => { location.hash = sheet }", sheet)
        expect(page.locator("#sheet-name")).to_have_text(sheet.partition("=")[2])
        expect(page.locator(".timeline li").first).to_contain_text("ticket 7 · by ana")


def test_the_main_paths_in_firefox(server, pages, tmp_path):
    with firefox(tmp_path) as driver:

        def the(selector):
            return wait_for(lambda: driver.find_elements("css selector", selector))[0]

        def see(selector, *texts):
            read = "return [...document.querySelectorAll(arguments[0])].map(one => one.textContent)"
            wait_for(lambda: driver.execute_script(read, selector) == list(texts))

        def press(*keys):
            ActionChains(driver).send_keys(*keys).perform()

        driver.get(server.url)
        the("body[data-ready]")
        the('.tile[data-key="R1"]').click()
        see("#table a", *RACKS["R1"])
        driver.back()
        see("#status", "1 to 15 of 48.")
        press("/", "node2, node1")
        see("#table a", "node1", "node2")
        the('[data-copy="hostlist"]').click()
        see("#taken", "Copied 2 hosts.")
        the('[data-download="hosts"]').click()
        wait_for(lambda: any("node2,2,0.2" in saved.read_text() for saved in tmp_path.glob("*.csv")))

        ActionChains(driver).double_click(the("#table a")).perform()
        the("#sheet .cards a").click()
        see("#sheet-name", WORN)
        driver.back()
        see("#sheet-name", "node1")
        driver.execute_script("getSelection().selectAllChildren(arguments[0])", entry := the(".timeline .failure"))
        selected, server.page = entry.text, pages[1]
        driver.execute_script("return follow()")
        assert "Xid 79" in the(".timeline li").text
        assert driver.execute_script("return String(getSelection())").split() == selected.split()
        press(Keys.ESCAPE)
        see("#table a:focus", "node1")
        assert driver.current_url == f"{server.url}#q=node2%2C+node1"
        assert driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")

        the("#no-jobs summary").click()
        the('[name="name"]').send_keys("node[19-21]")
        press(Keys.TAB, f"{TODAY - 5 * HOUR:%F %R}", Keys.ENTER)
        see("#exclude", f"--exclude={LATE}")
        driver.back()
        the('#compare [data-key="rack"]').click()
        assert the(".ratios title").get_attribute("textContent").startswith(the(".compared b").text)
