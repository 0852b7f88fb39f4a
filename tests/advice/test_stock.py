import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from hearank.advice.stock import advise_stock
from hearank.core import DAY, InputError
from hearank.history.loading import load_history
from hearank.history.replacements import replacements
from hearank.impact.stock import forecast_demand
from hearank.settings import Settings
from hearank.store import Store
from tests.support.cards import Fleet, card
from tests.support.fleets import day, failure, history_of, interval

LEAD = 42


def used(history, gpus=8):
    rows = replacements(history, gpus).sort("time", "host")
    return rows.select("host", (pl.col("time") - day(0)).dt.total_days(), "part", "planned").rows()


def swapped(host, *days, **metadata):
    """The intervals of a host that got new hardware on each of those days."""
    return [interval(host, *ends, **metadata) for ends in zip([0, *days], [*days, None], strict=True)]


def as_of(number, intervals, failures):
    history = history_of(intervals, failures)
    return replace(history, listed=history.service_intervals["host"].unique()).until(day(number))


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.poisson(0.5, 400),
        lambda random: random.poisson(8 * random.poisson(1 / 8, 400)),
        lambda random: random.poisson(2 ** (np.arange(-400, 0) / 365)),
    ],
    ids=["steady", "in batches", "rising"],
)
def test_the_stock_lasts_about_as_often_as_it_is_said_to(draw):
    demands = [draw(np.random.default_rng(seed)) for seed in range(300)]
    stocks = [forecast_demand(past[:-LEAD], np.ones(400 - LEAD), LEAD).stock(0.95) for past in demands]
    assert 0.9 <= np.mean([past[-LEAD:].sum() <= stock for past, stock in zip(demands, stocks, strict=True)]) <= 0.99


def test_a_fleet_that_has_just_doubled_needs_twice_the_spares():
    same, doubled = (forecast_demand(np.ones(300), np.append(np.full(299, 100), now), LEAD) for now in (100, 200))
    assert same.mean == pytest.approx(LEAD, rel=0.02)
    assert doubled.mean == pytest.approx(2 * LEAD, rel=0.02)


def test_a_spare_is_used_by_a_new_card_but_not_by_one_that_moved(tmp_path):
    fleet = Fleet(hosts=20, background=10)
    fleet.put(card("h0", 3, 1), "h0", 3, 50)
    fleet.put(card("h2", 0), "h1", 0, 60)
    fleet.put(card("h1", 0), "h2", 0, 60)
    for slot in range(8):
        fleet.put(card("h3", slot, 1), "h3", slot, 70 + slot / 24)
    fleet.fail("h4", 1, 80)
    fleet.installations["h4", 1][-1][2] = day(81)  # its place is still empty
    fleet.installations["h5", 1][-1][2] = day(82)  # and this one was only retired
    fleet.store_in(tmp_path)
    history = load_history(Store.open(tmp_path / "store"), Settings())
    assert used(history) == [("h0", 50, "card", False), ("h3", 70, "host", False), ("h4", 81, "card", False)]


@pytest.mark.parametrize(
    ("words", "part"),
    [
        ("Replaced GPU 3", "card"),
        ("Xid 79. Swapped the faulty card and rebooted", "card"),
        ("GPU3 was replaced under RMA 17", "card"),
        ("HGX baseboard replacement", "host"),
        ("GPU lost, replaced the GPU tray.", "host"),
        ("GPU lost, replaced its cable", None),
        ("replaced GPU riser", None),
        ("network card replaced", None),
        ("GPU needs to be replaced", None),
        ("GPU replacement pending", None),
    ],
)
def test_a_ticket_says_what_was_replaced(words, part):
    history = as_of(100, [interval("a")], [failure("a", 10, 12) | {"detail": words}])
    assert used(history) == ([("a", 12, part, False)] if part else [])


def test_a_swap_that_a_ticket_tells_of_too_is_one():
    history = as_of(100, swapped("a", 11), [failure("a", 10, 12) | {"detail": "Replaced GPU"}])
    assert used(history, gpus=1) == [("a", 11, "card", False)]


def test_each_incident_may_use_a_spare_however_soon_it_follows():
    tickets = [failure("a", *days) | {"detail": "Replaced GPU"} for days in ((10, 12), (11, 13), (20, 21), (30, 31))]
    assert [time for _, time, _, _ in used(as_of(100, [interval("a")], tickets))] == [12, 21, 31]


def test_each_model_has_its_own_stock_and_a_campaign_is_left_out():
    old = [row for number in range(50) for row in swapped(f"o{number}", 10 + 4 * number, gpu_model="A100")]
    new = [row for number in range(40) for row in swapped(f"n{number}", 150, gpu_model="H100")]
    failures = [*(failure(f"o{number}", 9 + 4 * number) for number in range(50)), failure("n0", 149)]
    stock = advise_stock(as_of(210, old + new, failures), 8, LEAD * DAY)
    rows = {(row["model"], row["part"]): row for row in stock.spares}
    assert stock.planned == 39
    assert {key: (row["in_service"], row["replaced"]) for key, row in rows.items()} == {
        ("A100", "card"): (400, 0),
        ("A100", "host"): (50, 50),
        ("H100", "card"): (320, 0),
        ("H100", "host"): (40, 1),
    }
    assert rows["A100", "host"]["expected"] == pytest.approx(LEAD / 4, rel=0.05)
    assert 15 <= rows["A100", "host"]["stock"] <= 19
    assert rows["H100", "host"]["stock"] <= 3


def test_years_of_failures_before_anyone_recorded_a_swap_do_not_thin_the_rate():
    hosts = [row for number in range(60) for row in swapped(f"h{number}", 700 + number)]
    failures = [failure(f"h{number % 60}", number) for number in range(760)]
    stock = advise_stock(as_of(760, hosts, failures), 1, LEAD * DAY)
    assert stock.spares[0]["expected"] == pytest.approx(LEAD, rel=0.1)


@pytest.mark.parametrize(("told", "said"), [(2, ["No replacement is on record for 8 of 10 failures"]), (5, [])])
def test_a_stock_says_when_most_failures_have_no_replacement_on_record(told, said):
    words = ["Replaced GPU"] * told + [None] * (10 - told)
    failures = [failure(f"h{n}", 10 + 8 * n, 12 + 8 * n) | {"detail": text} for n, text in enumerate(words)]
    stock = advise_stock(as_of(100, [interval(f"h{n}") for n in range(10)], failures), 1, LEAD * DAY)
    assert stock.spares[0]["replaced"] == told
    assert [one.message.partition(". ")[0] for one in stock.diagnostics] == said


@pytest.mark.parametrize(("days", "found"), [((), "no unplanned replacement"), ((12,), "1 replacement in under 4")])
def test_too_little_on_record_gives_no_stock_and_says_why(days, found):
    stock = advise_stock(as_of(20, swapped("a", *days), [failure("a", 10)]), 8, LEAD * DAY)
    assert stock.spares == []
    assert found in stock.diagnostics[0].message


@pytest.mark.parametrize(("lead_days", "level"), [(0, 0.95), (1000, 0.95), (42, 95), (42, 1), (42, float("nan"))])
def test_a_lead_time_or_service_level_out_of_range_is_refused(lead_days, level):
    with pytest.raises(InputError, match="must be from"):
        advise_stock(history_of([interval("a")]), 8, lead_days * DAY, level)


def test_a_fleet_with_no_field_is_told_its_stock(hearank, tmp_path):
    fleet = Fleet(hosts=20, background=10)
    fleet.put(card("h0", 3, 1), "h0", 3, 50)
    fleet.store_in(tmp_path)
    asked = "compare", "--lead-time", "6w", "--store", tmp_path / "store", "--format", "json"
    spares = json.loads(hearank(*asked).stdout)["stock"]["spares"]
    assert [(one["part"], one["in_service"], one["replaced"]) for one in spares] == [("card", 160, 1), ("host", 20, 0)]
