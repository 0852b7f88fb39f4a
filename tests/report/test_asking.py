"""A job's suspects and groups compared, on the page. All tests share one made-up site, and one tab."""

import html
from dataclasses import replace
from urllib.parse import urlencode

import polars as pl
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from hearank import Workspace
from hearank.advice.comparing.result import say_ratio
from hearank.cli.commands.job import _show_job
from hearank.core import DAY, HOUR, now
from hearank.domain.rollouts import Rollout
from hearank.history.loading import load_history
from hearank.queries.answers import job_answer
from hearank.queries.job.lately import late_jobs
from hearank.queries.report import report_page
from hearank.settings import Settings
from hearank.store import Store, current
from hearank.web.app import create_app
from tests.support.browser import names, serious_faults, wait_until_drawn
from tests.support.page import words
from tests.support.track_record import TAG, TODAY, ago
from tests.support.used_site import stand_in

PHONE = {"width": 360, "height": 740}
HOSTS = [f"n{number:02}" for number in range(64)]
LOTS = [TAG, "a lot with a long name, WWWWWWWWWW", "C", "D"]
ODD_JOB, SINCE = "<i>x&y=1", f"{ago(30):%F}"
JOBS = [
    (ODD_JOB, "n[01-03]", ago(0, -2), "FAILED"),  # as n02 went down
    *(
        (f"7{turn}", ",".join(["n07", *HOSTS[8 + 6 * turn :][: turn + 1]]), ago(turn / 4, -6), "NODE_FAIL")
        for turn in range(6)
    ),
    *((f"8{turn}", "n[48-63]", ago(turn, -9), "NODE_FAIL") for turn in range(6)),
    *(
        (f"9{turn}", f"n[{8 + turn % 5 * 8:02}-{15 + turn % 5 * 8}]", ago(turn / 60, -1), "COMPLETED")
        for turn in range(600)
    ),
    *((f"5{turn}", HOSTS[8 + turn], ago(turn / 2, -3), "FAILED") for turn in range(12)),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    store = Store.open(tmp_path_factory.mktemp("asked"), create=True)
    (config := store.path / "hearank.toml").write_text('training.ranker = "prior"')
    fleet = Workspace(store.path, config)
    lots = LOTS * 16
    fleet.import_hosts(pl.DataFrame({"host": HOSTS, "lot": lots, "model": lots, "serial": HOSTS, "site": "one"}))
    failures = [(host, ago(days), ago(days, 1)) for host in HOSTS[::4] for days in (10 + int(host[1:]), 100)]
    failures += [(host, ago(120 + at), ago(120 + at, 1)) for at, host in enumerate(HOSTS[::5])]
    failures = [(host, start + HOUR * int(host[1:]), end + HOUR * int(host[1:])) for host, start, end in failures]
    failures.append(("n02", ago(0, -2), TODAY + 9 * DAY))
    fleet.import_failures(
        pl.DataFrame(failures, ["host", "start", "end"], orient="row").with_columns(detail=pl.lit(TAG))
    )
    jobs = pl.DataFrame(JOBS, ["job", "hosts", "end", "state"], orient="row")
    fleet.import_jobs(
        jobs.with_columns(start=pl.col("end") - pl.duration(minutes=20 + pl.int_range(pl.len()) * 47 % 200))
    )
    fleet.train()
    fleet.rank()
    return fleet, store, replace(current.newest_list(store), rollouts=(Rollout("lot", TAG, SINCE, 16, 2.8, True),))


@pytest.fixture(scope="module")
def server(site):
    _, store, risks = site
    with stand_in(report_page(store, Settings(), risks, follow_every=DAY), create_app(store.path, Settings())) as one:
        yield one


@pytest.fixture(scope="module")
def tab(browser):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"], viewport=PHONE) as context:
        context.set_default_timeout(90_000)
        (page := context.new_page()).clock.set_fixed_time(now())
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


def opened(tab, address, **choices):
    tab.goto("about:blank")
    tab.goto(f"{address}#{urlencode(choices)}")
    wait_until_drawn(tab)
    return tab


def check_looks(page, theme):
    """It fits a phone, can be read in this theme, and has made no element of users' text."""
    assert page.evaluate("[document.documentElement, sheet].every(one => one.scrollWidth <= 360)")
    assert page.locator("body img, body i").count() == 0
    page.emulate_media(color_scheme=theme)
    assert serious_faults(page) == []


def test_the_list_of_deaths_keeps_those_that_point_to_a_host(site):
    _, store, risks = site
    found = late_jobs(store, Settings(), load_history(store, Settings(), now()), risks)
    assert (found.died, found.deaths.height) == (25, 20)
    deaths = {one["job"]: one for one in found.deaths.to_dicts()}
    assert {job for job, *_ in JOBS[:13]} < set(deaths)
    assert (deaths[ODD_JOB]["struck"], deaths["75"]["suspected"]) == (["n02"], ["n07"])
    assert found.suspected.row(0) == ("n07", 1, "its last 6 jobs died")


@pytest.mark.parametrize("question", [{"job": ODD_JOB}, {"job": "70"}, {"job": "80"}, {"hosts": HOSTS[:8]}])
def test_the_sheet_has_every_word_of_the_command(site, capsys, question):
    _show_job(found := site[0].job(**question))
    headings = {"suspect", "odds", "why", "start", "until", "host", "spare", "kind", "detail", "now"}
    said = {word for word in capsys.readouterr().out.lower().split() if word.strip("─-")}
    assert said - headings <= set(html.unescape(words(job_answer(found))).lower().split())


def test_a_dead_job_by_keyboard_and_back(tab, server):
    page = opened(tab, server.url, q="n0")
    expect(page.locator("#jobs li").first).to_contain_text(f"Job {ODD_JOB} FAILED on 3 hosts")
    check_looks(page, "dark")
    page.locator("#jobs a.ask").first.press("Enter")
    expect(page.locator(".verdict")).to_contain_text(f"n02 killed job {ODD_JOB}")
    expect(page.locator(".timeline small")).to_contain_text(TAG)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#taken")).to_have_text("Copied the hosts to exclude.")
    assert page.evaluate("navigator.clipboard.readText()") == "--exclude=n02"
    check_looks(page, "light")

    page.locator(".timeline a").press("Enter")
    expect(page.locator("#sheet-name")).to_have_text("n02")
    page.go_back()
    expect(page.locator("#exclude")).to_be_visible()
    page.get_by_role("dialog").get_by_role("button", name="Copy link").press("Enter")
    expect(page.locator("#taken")).to_have_text("Copied its address.")
    link = page.evaluate("navigator.clipboard.readText()")
    assert link == f"{server.url}#{urlencode({'job': ODD_JOB, 'at': f'{JOBS[0][2]:%FT%TZ}'})}"
    page.keyboard.press("Escape")
    expect(page).to_have_url(f"{server.url}#q=n0")
    expect(page.locator("#jobs a.ask").first).to_be_focused()


def test_looking_up_a_running_job_and_what_goes_wrong(tab, server, site):
    page = opened(tab, server.url)

    def look_up(by, name):
        page.get_by_label("Find by").select_option(by)
        page.get_by_label("Id or host list").fill(name)
        page.keyboard.press("Enter")

    look_up("job", " <i>404 ")
    expect(page.locator("#asking")).to_contain_text("The store has no job '<i>404'")
    page.go_back()
    look_up("hosts", "n[00-")
    expect(page.locator("#asking .notice")).to_contain_text("n[00-")
    page.go_back()

    server.status = 502
    look_up("hosts", "n[00-07]")
    expect(page.locator("#asking")).to_contain_text("status 502")
    server.status = 200
    page.get_by_role("button", name="Try again").press("Enter")
    swaps = site[0].job(hosts=HOSTS[:8]).swaps
    assert "n02" in [swap["host"] for swap in swaps]
    expect(page.locator(".swaps a")).to_have_text([swap[part] for swap in swaps for part in ("host", "spare")])
    check_looks(page, "dark")


def test_an_alerts_link_lands_on_the_comparison_with_the_hosts_behind_it(tab, server, site):
    page, found = opened(tab, server.url, compare="lot", q="lot=C"), site[0].compare("lot")
    expect(page.locator(".verdict")).to_have_text(found.verdict())
    expect(page.locator(".ratios .worse title")).to_contain_text(TAG)
    expect(page.locator(".answer .notice")).to_contain_text("lot cannot be told apart from model")
    ratios = [say_ratio(one["ratio"], one["low"], one["high"]) + "*" for one in found.groups]
    expect(page.locator(".compared td:last-child")).to_have_text(ratios)
    check_looks(page, "dark")
    check_looks(page, "light")

    page.locator('[name="from"]').fill(SINCE)
    page.get_by_role("button", name="Compare").press("Enter")
    expect(page.locator(".answer")).to_contain_text(f"from {ago(30).day} {ago(30):%b %Y}")
    expect(page.locator("#sheet .fields a")).to_have_text(["lot", "model"])
    page.go_back()
    expect(page.locator(".verdict")).to_have_text(found.verdict())
    page.keyboard.press("Escape")
    assert len(names(page)) == 15
    assert set(names(page)) < set(HOSTS[2::4])


def test_a_file_holds_some_answers_and_names_the_command_for_others(tab, site, tmp_path):
    fleet, store, risks = site
    (file := tmp_path / "report.html").write_text(report_page(store, Settings(), risks))
    page = opened(tab, file.as_uri(), job=ODD_JOB)
    expect(page.locator("#exclude")).to_have_text("--exclude=n02")
    page.keyboard.press("Escape")
    assert page.locator("form.ask").count() == 0
    page.get_by_role("link", name="Compare since then").click()
    expect(page.locator(".verdict")).to_have_text(fleet.compare("lot", start=SINCE).verdict())
    page.goto(f"{file.as_uri()}#{urlencode({'hosts': 'n[1-2];rm', 'at': SINCE})}")
    expect(page.locator("#sheet pre")).to_have_text(f"hearank job --hosts 'n[1-2];rm' --at {SINCE}")


def test_the_answers_need_the_token(site):
    client = TestClient(create_app(site[1].path, Settings(), "a token"))
    assert [client.get(f"/answers/{one}").status_code for one in ("job?job=70", "compare?compare=lot")] == [401, 401]


def test_a_bad_rollout_is_among_what_to_do_first(tab, server, site):
    page = opened(tab, server.url)
    step = page.locator("#first li", has_text="Pause the rollout")
    expect(step).to_contain_text("2.8 times as often")
    step.get_by_role("link", name=f"lot {TAG}").click()
    expect(page.locator(".verdict")).to_have_text(site[0].compare("lot", start=SINCE).verdict())
