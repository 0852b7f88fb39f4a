"""Tickets that come after their Xid, and tickets that no one closes."""

import polars as pl
import pytest

from hearank.domain.monitoring import STORED_TELEMETRY
from hearank.evaluation.walk_forward import walk_forward
from hearank.history.loading import load_history
from hearank.queries.incidents import list_incidents
from hearank.settings import Settings
from hearank.store.telemetry import add_telemetry
from tests.support.diagnostics import codes, unwrapped
from tests.support.fleets import day, failure, fill, interval
from tests.support.sources import made_up_source, pull, sighting

HOUR = 1 / 24


def xid(at, code=79):
    return {
        "host": "a",
        "start": day(at),
        "source": "log",
        "signal": "xid",
        "xid": code,
        "detail": f"Xid {code}",
        "open": False,
    }


def ticket(at, end=None, category=None, detail="GPU dead", **more):
    return failure("a", at, end, category, **more) | {"detail": detail}


def incidents(store):
    return list_incidents(store, Settings()).incidents.select("start", "end", "category", "detail").rows()


@pytest.mark.parametrize(
    ("events", "end"),
    [
        ([ticket(10.3 + 3 * HOUR, 12)], 12),
        ([ticket(10.3 + 3 * HOUR, 12, "hardware")], 12),
        ([ticket(15)], 15),
        ([ticket(10)], 10.3),  # a bare date
    ],
)
def test_a_ticket_and_its_xid_are_one_incident_dated_by_the_machine_and_described_by_both(store, events, end):
    fill(store, [interval("a")], [xid(10.3), *events])
    assert incidents(store) == [(day(10.3), day(end), "gpu_lost", "Xid 79; GPU dead")]


@pytest.mark.parametrize(
    ("events", "starts"),
    [
        ([ticket(16)], [10.3, 16]),
        ([ticket(13, category="psu", detail="No power")], [10.3, 13]),
        ([ticket(13, category="dbe")], [10.3, 13]),
        ([ticket(11, 11.2), ticket(13)], [10.3, 13]),
        ([ticket(10.01, 10.1)], [10.01, 10.3]),
        ([xid(13.3), ticket(13)], [10.3, 13.3]),
    ],
)
def test_what_stays_apart(store, events, starts):
    fill(store, [interval("a")], [xid(10.3), *events])
    assert [start for start, *_ in incidents(store)] == list(map(day, starts))


def test_a_late_ticket_is_no_new_failure_to_predict(store):
    fill(store, [interval("a")], [xid(1.3, 48), xid(10.3), ticket(14)])
    scores = walk_forward(
        load_history(store, Settings(), day(22)), Settings().training, [day(9), day(12)], ["count"], 7
    )
    assert scores["failed"].to_list() == [True, False]


def report(store, until, load=None):
    pull(store, [made_up_source("east", [sighting("a", 0, until)])], 0, until)
    if load:
        hours = [{"time": day(hour * HOUR), "mean": load(hour * HOUR)} for hour in range(9 * 24 + 1, 13 * 24 + 1)]
        rows = pl.DataFrame([{"host": "a", "metric": "gpu_util"} | hour for hour in hours], STORED_TELEMETRY)
        add_telemetry(store, rows)


@pytest.mark.parametrize(("load", "is_open"), [(lambda _: 90, True), (lambda time: 90 * (not 11 < time < 12), False)])
def test_the_job_that_a_draining_node_finishes_is_no_sign_that_it_is_back(store, load, is_open):
    drain = ticket(10, open=True, detail="testing") | {"source": "slurm", "signal": "slurm_reason", "category": None}
    fill(store, [interval("a")], [drain, xid(12.9, 31)])
    report(store, 14, load)
    assert load_history(store, Settings(), day(14)).drains["open"].to_list() == [is_open]


@pytest.mark.parametrize(
    ("evidence", "back", "why"),
    [
        (lambda store: report(store, 40, lambda time: 90 * (time > 12)), 12.5, "its GPUs ran jobs"),
        (lambda store: report(store, 40), 17, "it reported for 7 days on end"),
        (lambda store: fill(store, [], [xid(13, 31)]), 13, "a job on it raised an Xid"),
        (lambda store: fill(store, [interval("a", 12)]), 12, "its hardware was changed"),
        (lambda store: fill(store, [], [ticket(30, 31)]), 31, "a later failure of it came and went"),
    ],
)
def test_a_host_is_back_when_the_evidence_says_so_and_doctor_names_the_ticket(store, hearank, evidence, back, why):
    fill(store, [interval("a")], [ticket(10, open=True, detail="INC-7")])
    evidence(store)
    for at, is_down in ((back - 0.1, True), (back + 0.1, False), (40, False)):
        assert load_history(store, Settings(), day(at)).failures["open"][0] == is_down
    assert incidents(store)[0][:2] == (day(10), day(back))
    said = unwrapped(hearank("doctor"))
    assert "The failure 'INC-7' of a, opened 2024-01-11T00:00:00Z, was never closed" in said
    assert why in said
    hearank("correct", "repair", "a", "--at", "2024-02-20", "--reason", "closed by hand")
    assert "tickets.never-closed" not in codes(hearank("doctor"))


def test_a_host_that_reports_but_idles_stays_down(store):
    fill(store, [interval("a")], [ticket(10, open=True), ticket(12, 12.5), xid(10.5, 31)])
    report(store, 40, lambda time: 90 * (time < 10 or 11 < time < 11.2))
    assert incidents(store)[0][:2] == (day(10), None)


def test_a_forgotten_ticket_gives_up_the_later_failures_once_its_host_is_known_to_be_back(store):
    later = [ticket(at, at + HOUR, "dbe") for at in (10.5, 14, 19, 29)]
    fill(store, [interval("a")], [ticket(10, category="fan", open=True), *later])
    assert [(start, category) for start, _, category, _ in incidents(store)] == [
        (day(10), "fan"),
        *((day(at), "dbe") for at in (14, 19, 29)),
    ]
    for history in (load_history(store, Settings(), day(20)), load_history(store, Settings()).until(day(20))):
        assert history.failures["opens_incident"].sum() == 1
