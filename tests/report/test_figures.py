"""The page has the figures of `gpus`, `explain` and `top --by`."""

import json

import polars as pl
import pytest
from playwright.sync_api import expect

from hearank.queries import risks as risks_query
from hearank.simulation.showcase import SCENARIO
from tests.support.browser import names, visit
from tests.support.cards import Fleet, card, import_tables
from tests.support.clock import set_clock
from tests.support.fleets import day, fill_simulated
from tests.support.page import data_of, millionths, rows_of, words
from tests.support.track_record import add_fleet, add_list

BAD, TODAY = card("h0", 3), day(200)


@pytest.fixture
def ask(hearank, tmp_path, monkeypatch):
    set_clock(monkeypatch, TODAY)
    (config := tmp_path / "quick.toml").write_text("training.ranker = 'prior'\nreport.after_run = false")
    monkeypatch.setenv("HEARANK_CONFIG", str(config))
    return lambda *args: json.loads(hearank(*args, "--format", "json").stdout)


@pytest.fixture
def page(hearank, tmp_path):
    def write():
        hearank("report", "--out", tmp_path / "page.html")
        return (tmp_path / "page.html").read_text()

    return write


@pytest.fixture
def one_answer(ask, page):
    """A card's row of `gpus`, after checking that the page and both kinds of `explain` agree with that."""

    def check(gpu):
        cards = {one["gpu"]: one for one in ask("gpus")}
        shown = {one["gpu"]: (one["risk"], one["incidents"]) for one in rows_of(data_of(page())["cards"])}
        assert shown == {name: (millionths(one["probability"]), one["incidents"]) for name, one in cards.items()}
        row = cards[gpu]
        assert ask("explain", gpu)["probability"] == pytest.approx(row["probability"])
        in_host = {one["gpu"]: one["probability"] for one in ask("explain", row["host"])["gpus"]}
        assert in_host[gpu] == pytest.approx(row["probability"])
        return row

    return check


def fleet_with_a_bad_card():
    fleet = Fleet(hosts=30, background=20)
    fleet.fail("h0", 3, 170, 180, 190)
    return fleet


def test_the_only_card_of_a_host_has_nearly_all_of_its_risk(ask, one_answer, hearank, tmp_path):
    """As on Titan, no table says how many GPUs a host has."""
    hosts = [f"h{number}" for number in range(30)]
    failures = [(f"h{number % 7}", day(20 + 9 * number), 48) for number in range(20)]
    import_tables(
        tmp_path,
        hosts=pl.DataFrame({"host": hosts}).with_columns(in_service_from=day(0)),
        gpus=pl.DataFrame({"gpu": [card(host, 0) for host in hosts], "host": hosts}),
        failures=pl.DataFrame(failures, ["host", "start", "xid"], orient="row"),
    )
    hearank("run")
    for host in ("h5", "h29"):
        assert one_answer(card(host, 0))["probability"] == pytest.approx(ask("explain", host)["probability"], rel=0.1)


def test_a_card_in_a_host_that_is_down_has_the_risk_that_it_will_come_back_with(
    ask, one_answer, hearank, tmp_path, monkeypatch, browser
):
    fleet = fleet_with_a_bad_card()
    fleet.fail("h0", 3, 199.5, hours=12.01)
    fleet.store_in(tmp_path)
    hearank("run")
    assert ask("explain", "h0")["probability"] is None
    while_down = one_answer(BAD)["probability"]
    with visit(browser, f"{(tmp_path / 'page.html').as_uri()}#gpu={BAD}") as shown:
        expect(shown.get_by_role("dialog")).to_contain_text(f"within 7 days is {while_down:.1%}")

    set_clock(monkeypatch, day(200.001))
    hearank("refresh")
    assert ask("explain", "h0")["rank"] == 1
    assert one_answer(BAD)["probability"] == pytest.approx(while_down, rel=0.02)


@pytest.mark.parametrize("known", ["later", "already"])
def test_a_card_that_has_moved_since_the_list_has_taken_its_risk_along(ask, one_answer, hearank, tmp_path, known):
    fleet = fleet_with_a_bad_card()
    if known == "already":
        fleet.put(BAD, "h1", 5, 199.8)
    fleet.store_in(tmp_path)
    hearank("run", "--as-of", day(199.5) if known == "already" else TODAY)
    if known == "later":  # and dated before the list
        fleet.put(BAD, "h1", 5, 199)
        fleet.store_in(tmp_path)
    moved = one_answer(BAD)
    assert moved["host"] == "h1"
    assert moved["probability"] > 2 * ask("explain", "h1")["probability"]  # which is still the list's
    hearank("refresh")
    assert one_answer(BAD)["probability"] == pytest.approx(moved["probability"])


def test_a_list_that_has_all_the_evidence_is_not_made_again(ask, page, hearank, tmp_path, monkeypatch):
    scorings, score = [], risks_query.listed_hosts
    monkeypatch.setattr(risks_query, "listed_hosts", lambda *args: scorings.append(args) or score(*args))
    fleet_with_a_bad_card().store_in(tmp_path)
    hearank("run")
    set_clock(monkeypatch, day(200.5))
    for question in (["gpus"], ["actions"], ["explain", BAD], ["explain", "h0"]):
        ask(*question)
    page()
    assert not scorings
    hearank("correct", "dismiss", "h0", "--at", day(190), "--reason", "A drill")
    scorings.clear()  # a dismissal makes the work list again
    page()
    assert len(scorings) == 1


def test_the_demos_racks_are_those_of_top(ask, page, hearank, store, monkeypatch):
    fill_simulated(store, **vars(SCENARIO))
    set_clock(monkeypatch, day(SCENARIO.days))
    hearank("run")
    racks = ask("top", "--by", "rack", "--percent", 100)["domains"]
    (level,) = data_of(text := page())["maps"]
    assert [[tile[key] for key in ("domain", "rank", "hosts", "down", "risk")] for tile in rows_of(level["tiles"])] == [
        [one["domain"], one["rank"], one["hosts"], one["down"], millionths(one["probability"])] for one in racks
    ]
    assert f"Risk to a job Hosts In top {racks[0]['domain']} {racks[0]['probability']:.1%}" in words(text)


def test_the_worst_rack_is_the_likeliest_to_stop_a_job_and_not_that_of_the_worst_mean(
    ask, page, store, browser, tmp_path
):
    hosts = [f"gpu-{number}" for number in range(1, 41)]
    racks = {host: "small" if host == "gpu-1" else "large" for host in hosts}
    add_fleet(store, [("gpu-1", day(190))], hosts, racks)
    add_list(store, TODAY, hosts, racks)
    worst = ask("top", "--by", "rack")["domains"][0]
    assert worst["domain"] == "large"
    page()
    with visit(browser, (tmp_path / "page.html").as_uri()) as shown:
        expect(shown.locator(".tile")).to_have_text(
            [f"large {worst['probability']:.1%} #1 · 1 in top", "small 40.0% #2 · 1 in top"]
        )
        expect(shown.locator("#groups tbody th")).to_have_text(["large", "small"])


def test_cages_whose_names_repeat_are_told_apart_as_top_does(ask, page, hearank, store, browser, tmp_path):
    hosts = [f"gpu-{number}" for number in range(8)]
    places = {"cage": [f"c{at % 2}" for at in range(8)], "rack": [f"r{at // 4}" for at in range(8)]}
    import_tables(tmp_path, hosts=pl.DataFrame({"host": hosts} | places).with_columns(in_service_from=day(0)))
    with (tmp_path / "quick.toml").open("a") as config:
        config.write("\nfleet.topology = ['cage', 'rack']")
    hearank("run")
    cages = sorted(one["domain"] for one in ask("top", "--by", "cage")["domains"])
    page()
    with visit(browser, (tmp_path / "page.html").as_uri()) as shown:
        expect(shown.locator(".tile span")).to_have_text(cages)
        for place in ("#tiles", "#groups"):
            shown.get_by_label("Search hosts").fill("")
            shown.locator(place).get_by_role("button", name="r1/c0").click()
            expect(shown.locator("#table a")).to_have_count(2)
            assert names(shown) == ["gpu-4", "gpu-6"]
