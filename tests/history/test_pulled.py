"""Log sources beside files and Prometheus."""

import polars as pl
import pytest

from hearank.core import HOUR, HearankError
from hearank.domain.line_filter import LineFilter
from hearank.domain.monitoring import Batch
from hearank.domain.pulled import with_identity
from hearank.domain.records import as_events
from hearank.history.loading import load_events, load_history
from hearank.history.observation.gaps import unobserved_hosts, unobserved_spans
from hearank.queries.sources import list_sources
from hearank.settings import Settings
from hearank.store import evidence, monitoring
from hearank.store.sources import add_log_source
from hearank.tasks.nightly import run_nightly
from tests.support.fleets import day
from tests.support.sources import made_up_source, pull, sighting

SECOND = HOUR / 3600
LOGS = "sacctmgr test"


def lines(*rows):
    frame = pl.DataFrame(list(rows), ["host", "start", "xid"], orient="row")
    return as_events(frame.with_columns(source=pl.lit("log"), signal=pl.lit("xid"), gpu=pl.lit("0000:07:00")))


def read(store, since, until, *rows, source=LOGS):
    span = day(since), day(until)
    add_log_source(store, source)
    monitoring.add_batch(store, source, Batch(span, events=with_identity(lines(*rows), LineFilter()), heard=(span,)))


def test_a_line_from_a_file_and_two_sources_is_one_event_and_no_import(store):
    receipt = evidence.add_import(store, "log kern.log", events=lines(("a", day(1) - SECOND, 79)))
    read(store, 0, 3, ("A.example.com", day(1) + SECOND, 79), ("a", day(1), 48), ("b", day(2), 79), source="loki x")
    read(store, 0, 3, ("a", day(1) - SECOND, 79), ("b", day(2), 79), ("b", day(2) + HOUR, 79), source="syslog /x")
    assert load_events(store, Settings()).sort("start")["xid"].to_list() == [79, 48, 79, 79]
    assert evidence.list_imports(store).height == 1
    evidence.undo_import(store, receipt.import_id)
    assert load_events(store, Settings()).height == 4


@pytest.mark.parametrize("observes", [True, False])
def test_what_was_read_is_observed_and_no_more(store, observes):
    evidence.add_import(store, "hosts", service_intervals=pl.DataFrame({"host": ["a", "b"]}))
    read(store, 0, 10, ("a", day(1), 79))
    read(store, 15, 20)
    history = load_history(store, Settings(sacctmgr={"clusters": ["test"], "observes": observes}), day(30))
    assert history.monitored_until is None
    if observes:
        assert unobserved_spans(history).filter(host="b").drop("host").rows() == [
            (day(10), day(15)),
            (day(20), day(30)),
        ]
        (feed,) = list_sources(store, Settings(), history).sources
        assert (feed.source, feed.state, feed.since, feed.unobserved_hosts) == (LOGS, "behind", day(20), 2)
    else:
        assert history.observed.is_empty()


def test_a_fresh_log_source_neither_hides_a_stale_prometheus_nor_retires_its_hosts(store):
    pull(store, [made_up_source("prometheus", [sighting(host, 0, 10) for host in "ab"])], 0, 10)
    read(store, 0, 60, ("a", day(50), 79))
    history = load_history(store, Settings(), day(60))
    assert history.serving["host"].to_list() == ["a", "b"]
    assert history.monitored_until == day(10)
    assert unobserved_hosts(history)["source"].to_list() == ["prometheus"] * 2
    assert unobserved_spans(history).is_empty()

    failing = Settings(sacctmgr={"clusters": ["test"], "command": ["false"]}, training={"ranker": "count"})
    with pytest.raises(HearankError, match=r"data from Prometheus ends at .* 51 days old"):
        run_nightly(store, failing, day(61))
