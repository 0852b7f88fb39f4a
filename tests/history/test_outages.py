"""Failures with a common cause, and what operators can say of many failures at once."""

import json

import polars as pl
import pytest

from hearank.advice.reliability import measured_rate
from hearank.core import HOUR
from hearank.evaluation.walk_forward import walk_forward
from hearank.history.diagnostics.caveats import import_caveats, record_caveats
from hearank.history.incidents.outages import mark_outages
from hearank.history.loading import load_history
from hearank.queries.incidents import list_incidents
from hearank.settings import Settings
from tests.support.diagnostics import codes
from tests.support.fleets import day, failure, fill, frames, interval
from tests.support.needs import shared_file

MINUTE = 1 / 1440
HOSTS = [f"n{number:02}" for number in range(96)]
SERVICE_INTERVALS = [interval(host, rack=f"r{at // 8}", lot=f"l{at % 6}", model="x") for at, host in enumerate(HOSTS)]
LONE = [failure("n50", 1, 1.5), failure("n51", 8, 8.5, "fan")]


def together(hosts, at, apart=MINUTE / 4, **more):
    return [failure(host, at + place * apart, **{"end": at + 0.1} | more) for place, host in enumerate(hosts)]


def history_at(store, number):
    return load_history(store, Settings(), day(number))


def outages(store):
    return dict(list_incidents(store, Settings()).incidents.drop_nulls("outage")["outage"].value_counts().rows())


@pytest.mark.parametrize(
    ("failures", "expected"),
    [
        (together(HOSTS, 10), {"fleet, 2024-01-11 00:00": 96}),
        (together(HOSTS[::3], 10), {"fleet, 2024-01-11 00:00": 32}),
        (together(HOSTS[8:14], 10) + together(["n90"], 10), {"rack r1, 2024-01-11 00:00": 6}),
        (together(HOSTS[:4] + HOSTS[8:12], 10, 0), {f"rack {rack}, 2024-01-11 00:00": 4 for rack in ("r0", "r1")}),
        (together(HOSTS[8:11], 10), {}),
        (
            [
                failure(host, 10, category=cause)
                for host, cause in zip(HOSTS, ["dbe", "fan", "psu", "os"], strict=False)
            ],
            {},
        ),
        (together(HOSTS[::6], 10, 0.25, end=None), {}),  # a whole lot, but over four days
        (together(["n00"] * 30, 10, end=None), {}),
    ],
)
def test_what_is_an_outage(store, failures, expected):
    fill(store, SERVICE_INTERVALS, LONE + failures)
    assert outages(store) == expected


def xids(hosts, at, apart):
    logged = {"source": "log", "signal": "xid", "xid": 79, "category": None, "end": None}
    return [row | logged for row in together(hosts, at, apart)]


def marked(failures, **fields):
    """The outage of each host that failed, in a fleet of 200 with 20 to a rack and 40 to a pod."""
    hosts = [interval(f"m{at}", **{name: str(at // size) for name, size in fields.items()}) for at in range(200)]
    intervals, rows = frames(hosts, failures)
    found, _ = mark_outages(rows.with_columns(ruling=pl.lit(None, pl.String)), intervals, HOUR)
    return dict(found.select("host", "outage").rows())


def lose_power(hosts):
    return together([f"m{at}" for at in range(hosts)], 10, MINUTE / 100, category="other")


@pytest.mark.parametrize("minutes", [38, 0, -38])
@pytest.mark.parametrize("cause", ["dbe", "other"])
@pytest.mark.parametrize(("hosts", "group"), [(20, "rack 0"), (19, "rack 0"), (40, "pod 0"), (100, "fleet")])
def test_an_outage_leaves_a_failure_elsewhere_alone(hosts, group, cause, minutes):
    strangers = ["m199", "m150"] if hosts > 20 else ["m199", "m30"]  # the second is in the rack's pod
    others = [failure(host, 10 + minutes * MINUTE, category=cause) for host in strangers]
    found = marked(lose_power(hosts) + others, rack=20, pod=40)
    assert [found.pop(host) for host in strangers] == [None, None]
    assert set(found.values()) == {f"{group}, 2024-01-11 00:00"}


@pytest.mark.parametrize(("minutes", "counts"), [(38, True), (-38, True), (2, False)])
def test_with_no_racks_known_another_cause_at_another_time_is_left_alone(minutes, counts):
    found = marked([*lose_power(20), failure("m199", 10 + minutes * MINUTE)])
    assert (found["m199"] is None, found["m0"]) == (counts, "fleet, 2024-01-11 00:00")


@pytest.mark.parametrize(("hosts", "scattered"), [(20, range(50, 200, 30)), (180, [199])])
def test_an_outage_that_reaches_beyond_its_racks_is_the_fleets(hosts, scattered):
    others = together([f"m{at}" for at in scattered], 10 + MINUTE, category="other")
    assert set(marked(lose_power(hosts) + others, rack=20).values()) == {"fleet, 2024-01-11 00:00"}


def test_no_outage_is_of_one_host():
    late = [failure(f"m{at}", 10 + 55 * MINUTE + at * MINUTE / 1000, category="other") for at in range(180, 190)]
    found = marked([*lose_power(180), *late, failure("m199", 10 + 110 * MINUTE, category="other")], rack=20)
    assert (found.pop("m199"), set(found.values())) == (None, {"fleet, 2024-01-11 00:00"})


def test_whether_a_bystander_belongs_is_judged_by_what_was_known(store):
    scattered = together(HOSTS[40::8], 10 + 20 * MINUTE, 5 * MINUTE, end=None)
    fill(store, SERVICE_INTERVALS, together(HOSTS[:24], 10, end=None) + scattered)
    then, later = history_at(store, 10 + 32 * MINUTE), history_at(store, 30)
    assert (then.failures.height, later.failures.height) == (3, 0)
    assert later.until(then.as_of).failures.equals(then.failures)


@pytest.mark.parametrize("written", [10, 12], ids=["dated that day", "in a later batch"])
def test_tickets_of_one_time_about_separate_xids_are_no_outage(store, written):
    fill(
        store, SERVICE_INTERVALS, xids(HOSTS[:5], 10.2, 0.1) + together(HOSTS[:5], written, 0, end=None, category=None)
    )
    assert list_incidents(store, Settings()).incidents.select("outage", "events").rows() == [(None, 2)] * 5


def test_late_tickets_about_an_outage_are_part_of_it(store):
    fill(
        store, SERVICE_INTERVALS, xids(HOSTS[:5], 10, MINUTE) + together(HOSTS[:5], 10.2, 0.3, end=None, category=None)
    )
    assert outages(store) == {"rack r0, 2024-01-11 00:00": 5}
    assert history_at(store, 20).failures.is_empty()


def test_an_outages_ticket_does_not_prolong_an_earlier_failure(store):
    fill(store, SERVICE_INTERVALS, xids(HOSTS[:1], 9.5, 0) + together(HOSTS, 10))
    assert outages(store) == {"fleet, 2024-01-11 00:00": 96}


def test_an_outage_is_listed_and_costs_time_but_is_no_evidence(store, hearank):
    fill(store, SERVICE_INTERVALS, LONE)
    calm = measured_rate(history_at(store, 12), Settings())
    fill(store, [], together(HOSTS, 10))
    history = history_at(store, 12)
    assert history.failures["host"].to_list() == ["n50", "n51"]
    assert not list(import_caveats(history.service_intervals, history.outages.drop("outage"), {}))
    assert "96 belong to 1 outage" in hearank("incidents").stdout
    assert "Hosts failed together (fleet, 2024-01-11 00:00, 96 hosts)" in " ".join(map(str, record_caveats(history)))
    rate = measured_rate(history, Settings())
    assert rate.per_second == pytest.approx(calm.per_second, rel=0.01)
    assert (rate.of_job(64) - 8 * rate.per_second) * 12 * 86_400 == pytest.approx(1)
    scores = walk_forward(history_at(store, 30), Settings().training, [day(9)], ["count"], 7)
    assert not scores["failed"].any()


def test_an_outage_is_known_only_once_enough_hosts_have_failed(store):
    fill(store, SERVICE_INTERVALS, LONE + together(HOSTS[:8], 10 - 2.5 * MINUTE, MINUTE, end=None))
    then, later = history_at(store, 10), history_at(store, 30)
    assert (then.failures.height, later.failures.height) == (5, 2)
    assert later.until(day(10)).failures.equals(then.failures)
    scores = walk_forward(later, Settings().training, [day(9), day(10)], ["count"], 7)
    assert scores.filter(pl.col("score") > 0, as_of=day(10))["host"].to_list() == [*HOSTS[:3], "n50", "n51"]


@pytest.mark.parametrize(("down", "group"), [(HOSTS[:8], "rack r0"), (HOSTS, "fleet")])
def test_an_open_outage_keeps_its_hosts_down_however_many_they_are(store, hearank, down, group):
    fill(store, SERVICE_INTERVALS, LONE + together(down, 10, end=None, open=True))
    hearank("train", "--ranker", "count", "--as-of", "2024-01-12")
    hearank("rank", "--as-of", "2024-01-12")
    top = json.loads(hearank("top", "--as-of", "2024-01-12", "--format", "json").stdout)
    assert [(host["host"], host["reason"]) for host in top["down"]] == [
        (host, f"down: outage of {group}, 2024-01-11 00:00") for host in down
    ]
    assert top["ranked"] == 96 - len(down)


def test_a_rack_that_keeps_failing_as_a_whole_is_a_finding(store, hearank):
    fill(store, SERVICE_INTERVALS, [row for at in (10, 30, 50) for row in together(HOSTS[8:16], at)])
    assert "record.repeated-outages" not in codes(hearank("doctor", "--as-of", "2024-02-15"))
    assert "The rack r1 has failed as a whole 3 times" in hearank("doctor", "--as-of", "2024-03-15").stdout


def test_an_operator_overrules_either_way_and_can_take_it_back(store, hearank):
    fill(store, SERVICE_INTERVALS, together(HOSTS[:8], 10) + together(HOSTS[20:23], 20, 0.2, end=None))
    hearank(
        "correct", "not-outage", "--from", "2024-01-11", "--to", "2024-01-12", "--where", "rack=r0", "--reason", "x"
    )
    said = hearank("correct", "outage", "--from", "2024-01-21", "--to", "2024-01-22", "--reason", "update").stdout
    assert "Marked 3 failures of 3 hosts as an outage" in said
    assert outages(store) == {"declared, 2024-01-21": 3}
    for number in (1, 2):
        hearank("correct", "undo", number)
    assert outages(store) == {"rack r0, 2024-01-11 00:00": 8}


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ("--from 2024-01-09 --to 2024-01-21", ["n50", "n00"]),
        ("--where rack=r6", ["n00"]),
        ("--where rack=r6 --where lot=l2", ["n51", "n00"]),
        ("--category FAN", ["n50", "n00"]),
        ("N50.example.com --to 2024-02-01", ["n51", "n00"]),
    ],
)
def test_one_command_dismisses_a_time_a_group_or_a_category(store, hearank, options, left):
    fill(store, SERVICE_INTERVALS, [*LONE, failure("n00", 20)])
    hearank("correct", "dismiss", *options.split(), "--reason", "burn-in")
    assert list_incidents(store, Settings()).incidents["host"].to_list() == left
    assert "dismissed" in hearank("incidents", "--uncounted").stdout
    assert "burn-in" in hearank("correct", "list").stdout


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("dismiss", 2, "Give either HOST with --at"),
        ("dismiss n50", 2, "Give either HOST with --at"),
        ("dismiss --where rak=r6", 1, "Did you mean 'rack'"),
        ("dismiss --category psu", 1, "nothing was changed"),
        ("outage --where rack=r6", 2, "--from and --to"),
    ],
)
def test_a_correction_that_selects_nothing_or_everything_is_refused(store, hearank, line, status, message):
    fill(store, SERVICE_INTERVALS, LONE)
    assert message in hearank("correct", *line.split(), "--reason", "x", status=status).stderr


def test_marconi100s_mass_reboots_are_outages_and_its_lone_ones_are_not(store, hearank):
    hearank("import", "hosts", shared_file("data/m100/hosts.csv"))
    hearank("import", "failures", shared_file("data/m100/all_reboots.csv"))
    reboots = load_history(store, Settings()).all_failures
    days = reboots.group_by(pl.col("start").dt.date()).agg(
        pl.n_unique("host"), found=pl.col("outage").is_not_null().mean()
    )
    mass = days.filter(pl.col("host") >= 980 / 4)
    lone = pl.read_csv(shared_file("data/m100/failures.csv"), try_parse_dates=True).join(reboots, on=["host", "start"])
    assert (mass.height, lone.height) == (10, 713)
    assert mass["found"].min() > 0.8  # the rest came back hours after the others, a few at a time
    assert lone["outage"].is_null().mean() >= 0.95


@pytest.mark.parametrize(("signal", "name"), [("blackout", "several hosts"), ("reported", "gpu_model A100")])
def test_a_loss_of_power_is_not_named_for_a_gpu_model(store, signal, name):
    intervals = [interval(host, gpu_model="A100" if at < 16 else "H100") for at, host in enumerate(HOSTS)]
    fill(store, intervals, [row | {"signal": signal} for row in together(HOSTS[:8], 3.1)])
    assert {outage.partition(",")[0] for outage in history_at(store, 5).outages["outage"]} == {name}
