from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from hearank.history.fleet import events_until
from hearank.history.merging import mark_incidents, merge_incidents
from tests.support.events import at, event, events

HOUR = timedelta(hours=1)


def incidents(*rows):
    merged = merge_incidents(mark_incidents(events(*rows), HOUR))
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
    known_then = mark_incidents(events_until(failures.reverse(), at(now)), HOUR)
    in_hindsight = events_until(mark_incidents(failures, HOUR), at(now))
    assert known_then.drop("end", "open").equals(in_hindsight.drop("end", "open"))
