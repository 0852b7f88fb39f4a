"""No one day and no one host may move the list. All fleets here are simulated."""

from functools import cache
from tempfile import TemporaryDirectory

import polars as pl
import pytest

from hearank.settings import Settings
from hearank.store import Store
from hearank.store.evidence import add_import
from hearank.tasks.ranking import rank
from hearank.tasks.training import train
from tests.support.fleets import day, failure, fill, fill_simulated, interval, simulated

DAYS = 365
HOSTS = [f"gpu-{number:04}" for number in range(400)]


def ranked(failures, ranker, seed):
    with TemporaryDirectory() as folder:
        store = Store.open(folder, create=True)
        fill_simulated(store, hosts=len(HOSTS), days=DAYS, seed=seed)
        fill(store, [], failures)
        train(store, Settings(), day(DAYS), ranker)
        return rank(store, Settings(), day(DAYS)).ranked


@cache
def calm(ranker, seed):
    return ranked([], ranker, seed)


def check_top(risks, before):
    top, after = before.head(20), risks.filter(pl.col("host").is_in(before["host"].implode()))
    kept = len(set(top["host"]) & set(after["host"].head(20)))
    both = top.join(after, on="host")
    moved = (both["probability_right"] / both["probability"] - 1).abs().max()
    print(f"kept {kept}, moved {moved:.1%}")
    assert kept >= 18
    assert both.height == 20
    assert moved <= 0.15


def outage_at(at):
    return [failure(host, at + place / 86_400, at + 2 / 24, "power") for place, host in enumerate(HOSTS)]


def check_flapping(since, until, ranker, seed):
    before = calm(ranker, seed)
    host, step = before["host"][100 + seed], (until - since) / 500
    risks = ranked([failure(host, since + flap * step, category="link") for flap in range(500)], ranker, seed)
    check_top(risks, before.filter(pl.col("host") != host))
    return risks.filter(host=host)["rank"].item()


@pytest.mark.parametrize("at", [200.5, DAYS - 0.1])
def test_an_outage_of_the_whole_fleet_leaves_the_top_alone(at):
    check_top(ranked(outage_at(at), "default", 0), calm("default", 0))


def test_no_host_is_ranked_while_an_outage_has_them_all_down():
    assert ranked(outage_at(DAYS - 0.05), "prior", 0).is_empty()


def test_a_host_that_flaps_ranks_first_and_leaves_the_others_alone():
    assert check_flapping(DAYS - 40, DAYS, "default", 0) == 1


@pytest.mark.parametrize(
    ("hosts", "days", "others", "most"),
    [
        (32, 1.25, 0, 1.2),
        pytest.param(32, 60, 6, 2, marks=pytest.mark.long),
        pytest.param(2000, 7, 56, 1.5, marks=pytest.mark.long),
    ],
)
def test_a_host_that_fails_8_times_in_a_short_record_leaves_the_others_alone(tmp_path, hosts, days, others, most):
    inventory = [interval(f"h{number}", rack=f"r{number // 8}") for number in range(hosts)]
    usual = [failure("h1", days - 0.5), *(failure(f"h{8 + 3 * n}", days * (n + 0.5) / others) for n in range(others))]
    lists = []
    for loop in ([], [failure("h0", days - 0.05 - 0.1 * n) for n in range(8)]):
        store = Store.open(tmp_path / str(len(loop)), create=True)
        fill(store, inventory, [*usual, *loop])
        train(store, Settings(), day(days), "prior")
        lists.append(rank(store, Settings(), day(days)).ranked)
    quiet, risks = (dict(one.select("host", "probability").rows()) for one in lists)
    assert lists[1]["host"][0] == "h0"
    assert lists[1]["reason"][0].startswith("8 incidents")
    assert risks["h1"] > 1.5 * risks["h2"]
    assert max(risks[host] / quiet[host] for host in risks if host != "h0") < most


def test_a_row_from_a_wrong_year_adds_no_healthy_year(tmp_path):
    fleet, lists = simulated(hosts=len(HOSTS), days=120), []
    undated = fleet.service_intervals.with_columns(pl.when(pl.col("in_service_from") > day(0)).then("in_service_from"))
    for strays in ([], [failure(HOSTS[1], -300)]):
        store = Store.open(tmp_path / str(len(strays)), create=True)
        add_import(store, "simulation", service_intervals=undated, events=fleet.events)
        fill(store, [], strays)
        train(store, Settings(), day(120), "prior")
        lists.append(rank(store, Settings(), day(120)).ranked.filter(pl.col("host") != HOSTS[1]))
    check_top(lists[1], lists[0])
    assert lists[1]["probability"].sum() == pytest.approx(lists[0]["probability"].sum(), rel=0.03)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ranker", ["default", "logistic", "decayed-count"])
def test_at_any_date_and_for_other_rankers(ranker, seed):
    for at in (0.2, 90.9, 300, 340.3, 357.99, 363):
        check_top(ranked(outage_at(at), ranker, seed), calm(ranker, seed))
    for since, until in ((DAYS - 30, DAYS), (0, DAYS), (250, 330), (DAYS - 10, DAYS)):
        place = check_flapping(since, until, ranker, seed)
        assert place <= 20 or until < DAYS
