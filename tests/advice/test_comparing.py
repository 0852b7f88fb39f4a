"""Comparing groups' failure rates. The fleets are made up, but for Titan."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from jinja2 import Environment, PackageLoader

from benchmarks import comparisons
from hearank import Workspace
from hearank.advice.comparing import compare_groups
from hearank.core import InputError, NotEnoughDataError
from hearank.core.results import as_document
from hearank.domain.observation import OBSERVED
from hearank.history.fleet import History
from hearank.history.incidents.deriving import derive_incidents
from hearank.history.loading import load_history
from hearank.queries.compare import compare
from hearank.report.ratios import RatioChart, save_figure
from hearank.settings import Settings
from tests.support.fleets import day, failure, frames, interval
from tests.support.liveness import Watched, at
from tests.support.needs import shared_file

YEAR = 365.25


def history(intervals, failures, days=YEAR, covered=None):
    """With the usual rules for outages and flapping, and files that cover all of its days."""
    intervals, events = frames(intervals, failures)
    rules, marks = Settings().incidents, dict.fromkeys(["ruling", "back_because"], pl.lit(None, pl.String))
    incidents = derive_incidents(events.with_columns(**marks), intervals, rules)._asdict()
    spans = [("files", None, day(since), day(until), False) for since, until in covered or [(0, days)]]
    observed = pl.DataFrame(spans, OBSERVED, orient="row")
    intervals = intervals.sort("host", "in_service_from")
    return History(day(days), intervals, warnings=events.clear(), rules=rules, observed=observed, **incidents)


def hosts(count, **fields):
    """Each field is a function of the host's number."""
    return [interval(f"n{n:05}", **{name: value(n) for name, value in fields.items()}) for n in range(count)]


def failing(intervals, rate, seed=0):
    """Failures at random, at a yearly rate that is a function of a row's metadata."""
    random, found = np.random.default_rng(seed), []
    for row in intervals:
        since, until = ((time - day(0)).total_seconds() / 86400 for time in _ends(row))
        fields = {name.removeprefix("meta."): value for name, value in row.items()}
        times = random.uniform(since, until, random.poisson(rate(fields) * (until - since) / YEAR))
        found += [failure(row["host"], time) for time in times]
    return found


def _ends(row):
    return row["in_service_from"], row["in_service_until"] or day(YEAR)


def compared(intervals, failures, by="lot", start=None, **record):
    found = compare_groups(history(intervals, failures, **record), by, day(start), Settings())
    json.dumps(as_document(found), allow_nan=False)
    return found, {group["value"]: group for group in found.groups}


def said(found, code):
    return " ".join(one.message for one in found.diagnostics if one.code == f"compare.{code}")


def holds(group, ratio, prefix=""):
    return group[f"{prefix}low"] < ratio < group[f"{prefix}high"]


def lot(n):
    return "ABCD"[n % 4]


def rack(n):
    return f"r{n // 16}"


FLEET = hosts(400, lot=lot, rack=rack)
USUAL = failing(FLEET, lambda _: 0.3)


def test_the_figures_of_a_group():
    intervals = [interval("a", lot="A") | {"gpus": 4}, interval("b", YEAR / 2, lot="A"), interval("c", lot="B")]
    failures = [failure("a", 10, 12), failure("a", 11, 13), failure("b", 300, category="nvlink"), failure("a", 99)]
    found, groups = compared(intervals, [*failures, failure("c", 50), failure("b", 20)])

    years = 4 * (1 - 3 / YEAR) + 8 / 2
    expected = {"gpu_years": years, "failures": 3, "rate": 3 / years, "raw_ratio": 3 / years * 8, "downtime_hours": 72}
    assert {key: groups["A"][key] for key in expected} == pytest.approx(expected)
    assert (groups["A"]["categories"], groups["A"]["hosts"]) == ({"dbe": 2, "nvlink": 1}, 2)
    assert "2 hosts, so each is taken to have 8 GPUs" in said(found, "gpus-assumed")
    assert "1 incident of hosts that were not in service" in said(found, "not-counted")


def test_time_down_goes_to_the_value_under_which_the_host_failed():
    intervals = [interval("a", 0, 100, fw="1"), interval("a", 100, fw="2"), interval("b", fw="1")]
    _, groups = compared(intervals, [failure("a", 99, 103), failure("a", 200, 201)], by="fw")
    assert (groups["1"]["downtime_hours"], groups["2"]["downtime_hours"]) == pytest.approx((96, 24))


def test_files_that_state_no_span_are_said_to_begin_with_their_first_failure():
    stated = history(hosts(4, lot=lot), [failure("n00000", 20), failure("n00001", 360)])
    unstated = replace(stated, observed=stated.observed.clear())
    assert not said(compare_groups(stated, "lot", None, Settings()), "span-assumed")
    assert f"first failure, on {day(20).date()}" in said(
        compare_groups(unstated, "lot", None, Settings()), "span-assumed"
    )


def test_only_observed_time_in_the_range_counts():
    failures = [failure("n00000", 20), failure("n00001", 80), failure("n00001", 250)]
    _, groups = compared(hosts(4, lot=lot), failures, start=50, covered=[(0, 100), (200, YEAR)])
    assert groups["A"]["gpu_years"] == pytest.approx(8 * (YEAR - 150) / YEAR)
    assert (groups["A"]["failures"], groups["B"]["failures"]) == (0, 2)


def test_a_monitored_fleet_that_has_not_failed(tmp_path):
    found = compare(Watched(tmp_path, days=30).store, Settings(), "rack", end=at(0))
    assert [(group["failures"], group["ratio"], group["verdict"]) for group in found.groups] == [
        (0, None, "unclear")
    ] * 2
    assert (found.end - found.start).days == 30


def test_a_bad_lot_is_found_and_comes_first():
    found, groups = compared(FLEET, failing(FLEET, lambda host: 0.9 if host["lot"] == "C" else 0.3))
    assert (found.groups[0]["value"], groups["C"]["verdict"]) == ("C", "worse")
    assert holds(groups["C"], 3)
    assert groups["C"]["adjusted_for"] == ["rack", "calendar time"]
    assert found.verdict().startswith("Clearly worse than the rest: C, at ")


def test_with_one_other_field_the_ratio_is_mantel_and_haenszels():
    intervals = hosts(300, lot=lambda n: "AB"[n % 5 < n // 100 + 1], rack=lambda n: f"r{n // 100}")
    failed = [n for n in range(300) if n % 7 < 1 + n // 100]
    _, groups = compared(intervals, [failure(f"n{n:05}", n + 1) for n in failed])
    share = {n: (n // 100 + 1) / 5 for n in failed}  # of its rack that lot B has
    inside = sum(1 - share[n] for n in failed if intervals[n]["meta.lot"] == "B")
    outside = sum(share[n] for n in failed if intervals[n]["meta.lot"] == "A")
    assert (groups["B"]["ratio"], groups["A"]["ratio"]) == pytest.approx((inside / outside, outside / inside))


def test_a_lot_is_not_blamed_for_its_racks():
    intervals = hosts(1600, rack=rack, lot=lambda n: "A" if n % 16 < (12 if n < 400 else 2) else "B")
    found, groups = compared(intervals, failing(intervals, lambda host: 1.5 if host["host"] < "n00400" else 0.2))
    assert groups["A"]["raw_low"] > 2
    assert holds(groups["A"], 1)
    assert groups["A"]["verdict"] == "unclear"
    assert "A fails" in said(found, "explained")


def test_a_lot_is_not_blamed_for_the_months_in_which_it_served():
    intervals = [*hosts(600, lot=lambda _: "old"), *(interval(f"m{n}", 240 + n % 60, lot="new") for n in range(600))]
    winter = [row | {"in_service_from": max(row["in_service_from"], day(240))} for row in intervals]
    _, groups = compared(intervals, failing(intervals, lambda _: 0.2) + failing(winter, lambda _: 2, seed=1))
    assert groups["new"]["raw_low"] > 1.8
    assert groups["new"]["ratio"] == pytest.approx(1, abs=0.25)  # three standard errors


@pytest.mark.parametrize("every", [0.5, 4], ids=["flapping", "too slow to be called flapping"])
def test_one_bad_host_condemns_no_lot_and_hides_none(every):
    repeats = [failure("n00000", 1 + every * n) for n in range(90)]
    found, groups = compared(FLEET, USUAL + repeats)
    assert {group["verdict"] for group in found.groups} == {"unclear"}
    assert holds(groups["A"], 1)
    assert holds(groups["A"], 1, "raw_")
    if every < 1:
        assert groups["A"]["failures"] <= compared(FLEET, USUAL)[1]["A"]["failures"] + 1
    else:
        assert "n00000 failed 9" in said(found, "one-host")
    worse = failing(FLEET, lambda host: 0.6 * (host["lot"] == "B"), seed=1)
    assert compared(FLEET, USUAL + repeats + worse)[1]["B"]["verdict"] == "worse"


@pytest.mark.parametrize("days", [0, 20], ids=["an outage", "a bad month"])
def test_one_bad_rack_condemns_no_lot(days):
    intervals = hosts(400, rack=rack, lot=lambda n: lot(n // 16))
    struck = [failure(f"n{n % 16:05}", 100 + days * n / 48) for n in range(48 if days else 16)]
    _, groups = compared(intervals, USUAL + struck)
    assert groups["A"]["verdict"] == "unclear"
    assert holds(groups["A"], 1)
    assert groups["A"]["outages"] == (0 if days else 16)


@pytest.mark.parametrize(
    "other",
    [lambda n: f"x{lot(n)}", lambda n: f"{lot(n)}{n // 40}", lambda n: f"x{lot(n + (n < 8))}"],
    ids=["the same", "nested", "nearly the same"],
)
def test_fields_that_cannot_be_told_apart_are_named_and_the_effect_stays(other):
    intervals = hosts(400, lot=lot, pod=other, rack=rack)
    found, groups = compared(intervals, failing(intervals, lambda host: 0.9 if host["lot"] == "C" else 0.3))
    assert (groups["C"]["confounded_with"], groups["C"]["adjusted_for"]) == (["pod"], ["rack", "calendar time"])
    assert holds(groups["C"], 3)
    assert "lot cannot be told apart from pod" in said(found, "confounded")
    assert "though pod may be why" in found.verdict()


def test_only_the_lot_that_has_its_racks_to_itself_is_confounded():
    found, groups = compared(hosts(400, rack=rack, lot=lambda n: "E" if n < 80 else lot(n)), USUAL)
    assert [value for value, group in groups.items() if group["confounded_with"]] == ["E"]
    assert "from rack for E" in said(found, "confounded")


def test_fields_that_together_give_the_group_away():
    intervals = hosts(600, lot=lambda n: "AB"[n % 3 > 0], a=lambda n: "xyx"[n % 3], b=lambda n: "xxy"[n % 3])
    _, groups = compared(intervals, failing(intervals, lambda host: 0.9 if host["lot"] == "A" else 0.3))
    assert len(groups["A"]["confounded_with"]) == 1
    assert holds(groups["A"], 3)


def test_lots_of_one_model_are_compared_with_each_other():
    intervals = hosts(800, lot=lot, model=lambda n: "old" if lot(n) < "C" else "new")
    found, groups = compared(intervals, failing(intervals, lambda host: 0.9 if host["model"] == "old" else 0.2))
    assert holds(groups["A"], 1)
    assert "Each lot lies within one model" in said(found, "nested")


def test_a_field_of_each_hosts_own_is_no_confounder():
    named = hosts(400, lot=lot, rack=rack, serial=str, tag=lambda n: f"t{n}" if n % 3 else None)
    assert compared(named, USUAL)[0].groups == compared(FLEET, USUAL)[0].groups


def test_among_hundreds_of_like_groups_none_is_accused():
    intervals = hosts(3000, lot=lambda n: f"L{n % 300}")
    found, _ = compared(intervals, failing(intervals, lambda host: 4 if host["lot"] == "L7" else 0.5))
    assert sum(group["low"] > 1 for group in found.groups) > 1
    assert [group["value"] for group in found.groups if group["verdict"] != "unclear"] == ["L7"]


def test_a_group_with_no_failure_and_one_with_them_all():
    _, groups = compared(hosts(40, lot=lambda n: "AB"[n % 2]), [failure(f"n{2 * n:05}", 9 * n + 1) for n in range(20)])
    assert (groups["B"]["ratio"], groups["B"]["low"], groups["B"]["verdict"]) == (0, 0, "better")
    assert (groups["A"]["ratio"], groups["A"]["high"], groups["A"]["verdict"]) == (None, None, "worse")
    assert groups["A"]["low"] == pytest.approx(1 / groups["B"]["high"])


def test_one_group_only():
    found, groups = compared(hosts(400, lot=lambda _: "A"), USUAL)
    assert (groups["A"]["failures"], groups["A"]["ratio"]) == (len(USUAL), None)
    assert "nothing to compare it with" in found.verdict()


def test_capitals_make_no_group_and_blanks_are_left_out():
    values = ["Lot-A", "Lot-A", "LOT-a", "b", None, "N/A", "unknown", "b"]
    found, groups = compared(hosts(400, lot=lambda n: values[n % 8]), USUAL, by="Lot")
    assert {value: group["hosts"] for value, group in groups.items()} == {"Lot-A": 150, "b": 100}
    assert "'LOT-a' as 'Lot-A'" in said(found, "spellings")
    assert "150 hosts had no lot" in said(found, "no-value")


def test_a_switch_is_not_adjusted_for_its_spine():
    intervals = hosts(400, switch=rack, spine=lambda n: f"s{n // 32}", lot=lot)
    fleet = replace(history(intervals, USUAL), topology=("switch", "spine"))
    assert compare_groups(fleet, "leaf", None, Settings()).groups[0]["adjusted_for"] == ["lot", "calendar time"]


@pytest.mark.parametrize(
    ("by", "start", "error", "words"),
    [
        ("lots", None, InputError, "Did you mean 'lot'. They have: host, lot, rack"),
        ("card_lot", None, InputError, "`hearank import gpus` does not keep it: give it for each host"),
        ("host", None, InputError, "`hearank top` ranks hosts"),
        ("lot", 400, NotEnoughDataError, "It runs from 2024-01-01"),
    ],
)
def test_what_cannot_be_compared(by, start, error, words):
    with pytest.raises(error, match=words):
        compared(FLEET, USUAL, by, start)


def rollout(share):
    """Of 2,000 hosts, 45 days before the year's end. The new driver fails 2.8 times as often."""
    moved, change = round(2000 * share), YEAR - 45
    intervals = [interval(f"n{n}", 0, change if n < moved else None, driver="550", lot=lot(n)) for n in range(2000)]
    intervals += [interval(f"n{n}", change, driver="570", lot=lot(n)) for n in range(moved)]
    return intervals, failing(intervals, lambda host: 2.8 if host["driver"] == "570" else 1)


def test_a_driver_has_only_the_time_since_its_rollout(hearank, tmp_path):
    intervals, failures = rollout(0.5)
    rows = pl.DataFrame(intervals, infer_schema_length=None).rename(lambda name: name.removeprefix("meta."))
    rows.write_csv(tmp_path / "hosts.csv")
    pl.DataFrame(failures).select("host", "start", "category").write_csv(tmp_path / "failures.csv")
    for kind in ("hosts", "failures"):
        hearank("import", kind, tmp_path / f"{kind}.csv")

    asked = "compare", "--by", "driver", "--to", day(YEAR).isoformat()
    new, _ = json.loads(hearank(*asked, "--format", "json").stdout)["groups"]
    assert (new["value"], new["verdict"], new["confounded_with"]) == ("570", "worse", [])
    assert new["gpu_years"] == pytest.approx(1000 * 8 * 45 / YEAR)
    assert (new["ratio"], new["raw_ratio"]) == pytest.approx((2.8, 2.8), rel=0.15)
    assert "Clearly worse than the rest: 570, at " in hearank(*asked, "--figure", tmp_path / "drivers.png").stdout
    assert (tmp_path / "drivers.png").read_bytes().startswith(b"\x89PNG")


def test_a_driver_with_no_history_is_said_to_have_none():
    undated = hosts(4, driver=lambda n: f"5{n % 2}0", lot=lot)
    dated = [interval("n0", 0, 100, driver="500"), interval("n0", 100, driver="510"), interval("n1", driver="500")]
    warned = [
        bool(said(compared(intervals, [failure(intervals[0]["host"], 9)], by)[0], "no-value"))
        for intervals, by in ((undated, "driver"), (undated, "lot"), (dated, "driver"))
    ]
    assert warned == [True, False, False]


def test_a_rollout_is_dated_afterwards_as_the_refusal_says(store):
    def table(*rows):
        return pl.DataFrame([("a", *row) for row in rows], ["host", "in_service_from", "driver"], orient="row")

    fleet = Workspace(store.path)
    fleet.import_hosts(table((day(0), "570")))
    with pytest.raises(InputError, match="add a row for each host with its earlier start and its earlier value"):
        fleet.import_hosts(table((day(100), "570")))
    fleet.import_hosts(table((day(0), "550"), (day(100), "570")), on_conflict="correct")
    dated = load_history(store, Settings())
    assert dated.spans.select("start", "meta.driver").rows() == [(day(0), "550"), (day(100), "570")]
    assert dated.swaps.is_empty()


def test_a_rollout_to_all_at_once_cannot_be_told_from_the_calendar():
    _, groups = compared(*rollout(1), by="driver")
    assert groups["570"]["confounded_with"] == ["calendar time"]
    assert holds(groups["570"], 2.8)


def test_names_stay_text_in_the_drawings(tmp_path):
    names = r"$\nope{$", "<script>&", "x" * 500, "$a$"
    found, _ = compared(hosts(400, lot=lambda n: names[n % 4]), failing(FLEET, lambda host: host["lot"] == "A"))
    save_figure(found, tmp_path / "lots.svg")
    assert "<script" not in (tmp_path / "lots.svg").read_text()

    templates = Environment(loader=PackageLoader("hearank.report"), autoescape=True)
    chart = RatioChart.of(found)
    drawn = ElementTree.fromstring(templates.get_template("ratios.html").module.ratios(chart))
    assert {*names[:2]} < {text.text for text in drawn.iter("text")}
    assert chart.rows[0].adjusted.low > chart.even > chart.rows[-1].adjusted.high


def test_intervals_cover_the_truth_among_repeat_offenders():
    """`python -m benchmarks.comparisons` has enough fleets for closer bounds."""
    assert min(comparisons.coverage(comparisons.SCENARIOS[2], fleets=60, seed=7)) >= 0.88


def test_titans_top_cage_is_worst_and_its_bottom_one_best(hearank):
    for kind in ("hosts", "failures"):
        hearank("import", kind, shared_file(f"data/titan/{kind}.csv"))
    asked = "compare", "--by", "cage", "--from", "2016-01-01", "--to", "2018-01-01", "--format", "json"
    top, middle, bottom = json.loads(hearank(*asked).stdout)["groups"]
    assert [(cage["value"], cage["verdict"]) for cage in (top, bottom)] == [("cage-2", "worse"), ("cage-0", "better")]
    assert top["low"] > middle["high"] > middle["low"] > bottom["high"]
    assert top["failures"] / bottom["failures"] == pytest.approx(5, rel=0.1)
