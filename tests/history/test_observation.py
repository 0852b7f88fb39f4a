"""Which time counts as observed, and what users are told of the rest."""

import json
from dataclasses import replace

import polars as pl
import pytest

from hearank.core import DAY
from hearank.core.errors import SourceError
from hearank.domain.monitoring import Batch
from hearank.domain.observation import Coverage
from hearank.features.index import Index
from hearank.features.labels import add_labels, share_to_learn_from
from hearank.history.diagnostics.caveats import record_caveats
from hearank.history.loading import load_history
from hearank.history.observation.gaps import record_start, unobserved_hosts, unobserved_spans
from hearank.history.status.absences import ABSENCES
from hearank.publish.metrics import list_metrics
from hearank.queries.sources import list_sources
from hearank.settings import Settings
from hearank.store import journal, lists
from hearank.store.evidence import add_import
from hearank.store.monitoring import add_batch
from hearank.store.sources import add_log_source
from tests.support import track_record
from tests.support.diagnostics import codes, unwrapped
from tests.support.fleets import START, day, failure, fill, frames, history_of, interval
from tests.support.sources import made_up_source, pull, sighting

DAILY = [failure(f"other-{number}", number) for number in range(1, 31)]


def history_at(store, number, settings=None):
    return load_history(store, settings or Settings(), day(number))


def gaps(store, number):
    spans = unobserved_spans(history_at(store, number)).sort("host", "since").rows()
    return [(host, (since - START) / DAY, (until - START) / DAY) for host, since, until in spans]


def flagged(store, number):
    hosts = unobserved_hosts(history_at(store, number))
    return [
        (host, source, (until - START).days) for host, source, until in hosts.select("host", "source", "until").rows()
    ]


def cover(store, since, until, failures=(), host=None):
    add_import(store, "t.csv", events=frames([], [*failures])[1], covers=Coverage(day(since), day(until), host))


def test_unread_days_and_silent_hosts_are_unobserved_however_short_the_silence(store):
    seen = [sighting("a", 0, 30), sighting("b", 0, 3), sighting("b", 3.5, 20), sighting("b", 22, 30)]
    source = made_up_source("east", seen, [("a", day(1), 79)])
    pull(store, [source], 0, 10)
    pull(store, [source], 15, 30)
    assert gaps(store, 30) == [("a", 10, 15), ("b", 3, 3.5), ("b", 10, 15), ("b", 20, 22)]
    pull(store, [source], 0, 30)
    assert gaps(store, 30) == [("b", 3, 3.5), ("b", 20, 22)]


def test_the_wait_for_the_next_ingest_is_no_gap_even_if_a_poll_finds_a_failure(store):
    fill(store, [interval("a"), interval("b")], [failure("a", 1), failure("a", 10.05, 10.1)])
    pull(store, [made_up_source("east", [sighting(host, 0, 30) for host in "ab"])], 0, 10)
    assert gaps(store, 10.2) == []
    assert gaps(store, 10.5) == [("a", 10, 10.05), ("a", 10.1, 10.5), ("b", 10, 10.5)]


def test_minutes_in_which_a_server_lost_a_host_are_unobserved_unless_a_replica_saw_it(store):
    fill(store, [interval("a"), interval("b")], [failure("a", 1)])
    servers = [
        made_up_source(name, [sighting(host, 0, 5) for host in hosts]) for name, hosts in (("1", "ab"), ("2", "b"))
    ]
    pull(store, servers, 0, 5)
    lost = [{"host": host, "server": "1", "start": day(2), "end": day(2.0125)} for host in "ab"]
    history = replace(history_at(store, 5), absences=pl.DataFrame(lost, ABSENCES))
    assert unobserved_spans(history).rows() == [("a", day(2), day(2.0125))]


@pytest.mark.parametrize("are_sparse", [False, True])
def test_tickets_hide_no_gap_unless_they_hold_what_monitoring_sees(store, are_sparse):
    hosts = [f"h{number}" for number in range(60)]
    xids = [(host, day(number + 0.5), 79) for number, host in enumerate(hosts) if not 30 <= number < 40]
    ticketed = list(enumerate(hosts))[:: 1 + are_sparse]
    tickets = [failure(host, number + 0.51) for number, host in ticketed]
    # Monitoring is blind to some faults too, so even sparse tickets open incidents enough to show a pace.
    tickets += [failure(host, (number + 20) % 60 + 0.25) for number, host in ticketed]
    fill(store, [interval(host) for host in hosts], tickets)
    source = made_up_source("east", [sighting(host, 0, 60) for host in hosts], xids)
    for span in ((0, 30), (40, 60)):
        pull(store, [source], *span)
    assert [gap for gap in gaps(store, 60) if gap[0] == "h1"] == [("h1", 30, 40)] * are_sparse

    # A ticket from a gap counts against its host, but the host's time there still says nothing of the fleet.
    index = Index.of(history_at(store, 60))
    rows = add_labels(index, index.queries([day(32)]), 7).with_columns(index.names()).filter(host="h34")
    assert rows.select("failed", "observed").row(0) == ((False, 0) if are_sparse else (True, 1))
    assert "h34" in index.history.failures.filter(pl.col("start").is_between(day(34), day(35)))["host"]


def test_an_old_ticket_does_not_vouch_for_a_log_that_is_not_read(store):
    fill(store, [interval("a")], [failure("a", 1)])
    add_log_source(store, "loki")
    add_batch(store, "loki", Batch((day(5), day(10)), heard=((day(5), day(10)),)))
    assert gaps(store, 20) == [("a", 10, 20)]
    assert flagged(store, 20) == [("a", "loki", 10)]


def test_a_row_counts_for_the_share_of_its_horizon_that_was_observed(store):
    seen = [sighting("heard", 0, 30), sighting("silent", 0, 12), sighting("dies", 0, 12), sighting("gone", 0, 5)]
    pull(store, [made_up_source("east", seen, [("heard", day(1), 79), ("dies", day(11.9), 79)])], 0, 18)
    index = Index.of(history_at(store, 18))
    rows = add_labels(index, index.queries([day(10)]), 8).select(index.names()[1], "failed", "observed")
    assert rows.rows() == [("dies", True, 1), ("gone", False, 0), ("heard", False, 1), ("silent", False, 0.25)]


def test_a_burst_that_no_gap_could_have_hidden_is_learned_from_in_part(store):
    xids = [("once", day(11), 79), ("twice", day(11), 79), ("twice", day(11.5), 79)]
    pull(store, [made_up_source("east", [sighting(host, 0, 12) for host in ("never", "once", "twice")], xids)], 0, 18)
    index = Index.of(history_at(store, 18))
    rows = add_labels(index, index.queries([day(10)]), 8)
    assert rows.select(share_to_learn_from(index, 8, ())).to_series().to_list() == [0.25, 1, 0.25]


def test_a_host_that_is_known_to_be_down_is_not_unobserved(store):
    fill(store, [interval("a")], [failure("a", 5, 9)])
    pull(store, [made_up_source("east", [sighting("a", 0, 5), sighting("a", 12, 20)])], 0, 20)
    assert gaps(store, 20) == [("a", 9, 12)]


def test_a_table_covers_the_spans_that_its_user_states(store):
    fill(store, [interval("a"), interval("b")])
    cover(store, 0, 10, [failure("a", 4)])
    cover(store, 13, 20)
    cover(store, 10, 12, host="B.example.com")
    assert gaps(store, 25) == [("a", 10, 13), ("a", 20, 25), ("b", 12, 13), ("b", 20, 25)]
    assert flagged(store, 20) == []
    assert flagged(store, 25) == [(host, "import 3 (t.csv)", 20) for host in "ab"]


def test_a_table_that_states_no_span_is_believed_while_failures_keep_coming(store):
    fill(store, [interval("a")], DAILY)
    assert gaps(store, 45) == flagged(store, 45) == []
    assert gaps(store, 60) == [("a", 30, 60)]
    assert flagged(store, 60) == [("a", "imported files", 30)]
    fill(store, [], [failure("a", 70)])
    assert gaps(store, 75) == [("a", 30, 70)]


@pytest.mark.parametrize(("table", "expected"), [(DAILY, [("a", 30, 35)]), (DAILY[::10], [("a", 5, 35)])])
def test_such_a_table_fills_in_for_monitoring_only_if_it_shows_its_pace(store, table, expected):
    fill(store, [interval("a")], table)
    pull(store, [made_up_source("east", [sighting("a", 0, 5)])], 0, 5)
    assert gaps(store, 35) == expected
    assert flagged(store, 35) == [("a", "east", 5)]


def test_a_host_that_no_source_sees_is_never_taken_for_healthy(store):
    fill(store, [interval("a"), interval("misnamed")])
    pull(store, [made_up_source("east", [sighting("a", 0, 20)], [("a", day(2), 79)])], 0, 20)
    assert gaps(store, 20) == [("misnamed", 2, 20)]
    found = list_sources(store, Settings(), history_at(store, 20))
    assert [(one.code, one.subject.names) for one in found.diagnostics] == [("hosts.never-observed", ("misnamed",))]
    assert found.unobserved_hosts == 1


@pytest.fixture
def west_lost(store):
    """Two clusters are read for 10 days, and for 20 more only the first can be. One of its hosts left on day 5."""
    east = made_up_source("east", [sighting("e1", 0, 30), sighting("e2", 0, 30), sighting("left", 0, 5)])
    west = made_up_source("west", [sighting("w1", 0, 30), sighting("w2", 0, 30)], [("w1", day(2), 79)])
    pull(store, [east, west], 0, 10)
    with pytest.raises(SourceError, match="west"):
        pull(store, [east, replace(west, readable=False)], 10, 30)
    return store


def test_the_hosts_of_an_unreadable_source_stay_listed_and_every_view_says_why(west_lost, hearank, tmp_path):
    when = ("--as-of", day(30).isoformat())
    hearank("train", "--ranker", "count", *when)
    hearank("rank", *when)
    top = json.loads(hearank("top", "--percent", 100, "--format", "json", *when).stdout)
    assert {host["host"]: (host["unobserved_source"], host["unobserved_since"]) for host in top["hosts"]} == {
        **dict.fromkeys(["e1", "e2"], (None, None)),
        **dict.fromkeys(["w1", "w2"], ("west", "2024-01-11T00:00:00Z")),
    }
    hearank("report", "--out", tmp_path / "report.html", *when)
    views = hearank("top", *when).stderr, unwrapped(hearank("doctor", *when)), (tmp_path / "report.html").read_text()
    for view in views:
        assert "west was last read up to 2024-01-11T00:00:00Z. That leaves 2 hosts (w1, w2) unobserved" in view
    assert "not been observed by west since 2024-01-11" in hearank("explain", "w2", *when).stdout
    metrics = list_metrics(lists.latest_list(west_lost)).decode()
    assert 'hearank_source_unobserved_hosts{source="west"} 2.0' in metrics
    assert 'hearank_source_unobserved_since_timestamp_seconds{source="west"} 1.7049312e+09' in metrics
    assert hearank("place", "--gpus", 2, "--format", "hostlist", *when).stdout == "e[1-2]\n"


def test_a_gap_that_all_hosts_share_stops_no_placement(west_lost, hearank):
    when = ("--as-of", day(32).isoformat())
    hearank("train", "--ranker", "count", *when)
    hearank("rank", *when)
    assert lists.latest_list(west_lost).hosts["unobserved_since"].null_count() == 0
    placed = json.loads(hearank("place", "--gpus", 2, "--format", "json", *when).stdout)
    assert (sorted(placed["hosts"]), placed["left_out"]["unobserved"]) == (["e1", "e2"], ["w1", "w2"])
    assert "east was last read" in " ".join(placed["notes"])


def test_they_leave_once_their_server_is_no_longer_configured(west_lost):
    only_east = Settings(prometheus={"url": "http://east"})
    assert set(history_at(west_lost, 30, only_east).serving["host"]) == {"e1", "e2"}


def test_a_server_at_a_new_address_retires_the_hosts_that_it_does_not_see(store):
    pull(store, [made_up_source("old", [sighting(host, 0, 10) for host in "abc"])], 0, 10)
    pull(store, [made_up_source("new", [sighting(host, 10, 30) for host in "ab"])], 10, 30)
    assert history_at(store, 30).service_intervals.select("host", "in_service_until").rows() == [
        ("a", None),
        ("b", None),
        ("c", day(24)),
    ]


def test_doctor_shows_a_failed_sync(store, hearank):
    journal.record_run(store, journal.Run("sync_slurm", day(0), day(0), ok=False, message="slurmctld is down."))
    assert "The last `sync slurm`, at 2024-01-01T00:00:00Z, failed: slurmctld is down." in unwrapped(hearank("doctor"))


def test_a_span_is_stated_on_the_command_line_and_can_be_undone(store, hearank):
    fill(store, [interval("a")])
    span = ("--covers-from", "2024-01-01", "--covers-until", "2024-01-11")
    hearank("import", "failures", "-", *span, stdin="host,start\na,2024-01-05\n")
    assert "Nothing changed" in hearank("import", "failures", "-", *span, stdin="host,start\na,2024-01-05\n").stdout
    hearank(
        "import", "failures", "-", "--covers-from", "2024-01-15", "--covers-until", "2024-01-20", stdin="host,start\n"
    )
    assert gaps(store, 19) == [("a", 10, 14)]
    hearank("import", "undo", 3)
    assert gaps(store, 19) == [("a", 10, 19)]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("a,2024-01-05 10:00", "--covers-until 2024-01-05", "event at 2024-01-05T10:00:00Z, after --covers-until"),
        ("a,2024-01-05", "--covers-until 2099-01-01", "is in the future"),
        ("a,2024-01-05", "--covers-from 2024-02-01", "Give a --covers-from before --covers-until"),
        ("", "--covers-from 2024-02-01", "Give both"),
    ],
)
def test_a_span_that_cannot_be_right_is_refused(store, hearank, rows, options, message):
    assert message in hearank("import", "failures", "-", *options.split(), stdin=f"host,start\n{rows}", status=1).stderr
    assert history_at(store, 99).failures.is_empty()


@pytest.mark.parametrize(
    ("table", "options", "simulated"),
    [
        ("host,start,detail\na,2024-01-05,simulated", [], False),
        ("host,start,simulated\na,2024-01-05,false", [], False),
        ("host,start,Simulated\na,2024-01-05,TRUE", [], True),
        ("host,start\na,2024-01-05", ["--simulated"], True),
    ],
)
def test_simulated_is_a_fact_of_an_import(store, hearank, table, options, simulated):
    hearank("import", "failures", "-", *options, stdin=table)
    assert history_at(store, 99).simulated is simulated
    hearank("import", "undo", 1)
    assert not history_at(store, 99).simulated


@pytest.mark.parametrize(
    ("early", "at", "start"),
    [
        ([-300], 60, 10),
        ([-900, -300, -299], 60, 10),
        ([-5], 60, -5),
        ([-300], 29.5, -300),
        (range(-300, -294), 60, -300),
    ],
)
def test_a_few_strays_do_not_begin_the_record_once_its_pace_is_known(early, at, start):
    history = history_of([], [failure(f"host-{time}", time) for time in (*early, *range(10, 50))])
    assert record_start(history.until(day(at))) == day(start)
    # A backtest must not know that on the dates before.
    assert history.is_unsettled(day(20)) == (record_start(history) == day(10))


def test_a_recent_hole_between_stated_spans_is_named(store):
    fill(store, [interval("a")], [failure("a", 1)])
    for since, until in ((0, 10), (20, 60)):
        add_import(store, "none", covers=Coverage(day(since), day(until)))
    (caveat,) = map(str, record_caveats(history_at(store, 30)))
    assert "covers 1 host (a) from 2024-01-11T00:00:00Z to 2024-01-21T00:00:00Z" in caveat
    assert not list(record_caveats(history_at(store, 55)))


@pytest.mark.parametrize(("quiet_days", "is_noted"), [(6, False), (8, True)])
def test_files_that_have_long_had_nothing_new_are_noted_while_they_are_still_believed(store, quiet_days, is_noted):
    track_record.add_fleet(store, [("gpu-1", day(days)) for days in (0, 50, 100)])
    notes = list_sources(store, Settings(), load_history(store, Settings(), day(100 + quiet_days))).diagnostics
    assert codes(notes) == ["source.behind"] * is_noted
