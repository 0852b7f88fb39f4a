from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearank.history.fleet import events_until
from hearank.history.incidents.merging import mark_incidents, merge_incidents
from hearank.history.loading import load_history
from hearank.settings import Settings
from tests.support.events import at, event, events
from tests.support.fleets import day, fill, interval
from tests.support.fleets import failure as ticket

HOUR = timedelta(hours=1)


def marked(failures):
    return mark_incidents(failures.with_columns(back_because=pl.lit(None, pl.String)), HOUR)


def incidents(*rows):
    merged = merge_incidents(marked(events(*rows)))
    return merged.select("start", "end", "category").rows()


def failure(start, end=None, category="dbe", **fields):
    return event(start, end, category=category, **fields)


def test_the_gap_runs_from_the_latest_end():
    rows = [failure(0, 9000), failure(10, 20), failure(12_600), failure(16_201)]
    assert incidents(*rows) == [(at(0), at(12_600), "dbe"), (at(16_201), at(16_201), "dbe")]


def test_an_open_failure_takes_in_all_that_follow_on_its_host():
    rows = [failure(0, open=True), failure(10**6), failure(5, host="b")]
    assert incidents(*rows) == [(at(0), None, "dbe"), (at(5), at(5), "dbe")]


def test_a_cascade_is_named_for_its_cause():
    assert incidents(failure(0, category="other", xid=62), failure(1, category="gsp"))[0][2] == "other"
    assert incidents(failure(0, category="row_remap"), failure(0, category="dbe"))[0][2] == "dbe"


def test_a_report_that_names_no_cause_yields_to_one_that_does():
    rows = [failure(0, 50, "other", source="slurm"), failure(30, category="gsp")]
    assert incidents(*rows) == [(at(0), at(50), "gsp")]


def test_the_log_dates_a_failure_that_metrics_also_saw():
    for offset in (-40, 40):
        assert incidents(failure(0), failure(offset, source="prometheus")) == [(at(0), at(0), "dbe")]
    assert incidents(failure(0), failure(-1800, source="prometheus"))[0][0] == at(-1800)


HOURS = st.integers(0, 5).map(lambda hours: hours * 3600)


@given(st.lists(st.tuples(HOURS, HOURS, st.sampled_from(["dbe", "fan", "nic"]))), HOURS)
def test_what_opens_an_incident_is_known_at_its_start(rows, now):
    failures = events(*(failure(start, start + length, category) for start, length, category in rows))
    known_then = marked(events_until(failures.reverse(), at(now)))
    in_hindsight = events_until(marked(failures), at(now))
    assert known_then.drop("end", "open").equals(in_hindsight.drop("end", "open"))


@pytest.mark.parametrize(("minutes", "times", "incidents"), [(30, 40, 40), (30, 12, 12), (30, 11, 1), (1, 40, 1)])
def test_flaps_within_the_merge_gap_are_incidents_but_a_repeated_message_is_one(store, minutes, times, incidents):
    fill(store, [interval("a")], [ticket("a", 10 + flap * minutes / 1440) for flap in range(times)])
    history = load_history(store, Settings())
    assert history.failures["opens_incident"].sum() == incidents
    assert history.failures["flapping"].all() == (incidents > 1)
    assert history.until(day(10.2)).failures["opens_incident"].sum() == 1
