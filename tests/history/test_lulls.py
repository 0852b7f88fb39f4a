"""A log that goes on, but without one host."""

import json
from datetime import timedelta

import polars as pl
import pytest

from hearank.core import HOUR, format_time
from hearank.history.deriving import derive_history
from hearank.history.loading import StateKeeper, load_history
from hearank.history.observation.gaps import unobserved_spans
from hearank.history.status.hosts import host_statuses
from hearank.queries.doctor import diagnose
from hearank.settings import Settings
from hearank.store.log_runs import read_runs
from hearank.tasks.ingest import forget, ingest
from hearank.tasks.polling import poll_sources
from tests.support.clock import set_clock
from tests.support.diagnostics import codes
from tests.support.fleets import day, failure, fill, interval
from tests.support.loki import mock_loki
from tests.support.sources import made_up_source, pull, sighting

HOSTS = [f"gpu{number:02}" for number in range(20)]
MINUTE = timedelta(minutes=1)
XID = "NVRM: Xid (PCI:0000:07:00): 13, pid=1, name=job"


def lines(hosts, since, until, every=HOUR, text="eth0: link up"):
    times = pl.datetime_range(day(since) + 17 * MINUTE, day(until), every, eager=True).to_frame("time")
    return times.join(pl.DataFrame({"host": hosts}), how="cross").with_columns(line=pl.lit(text))


@pytest.fixture
def syslog(tmp_path):
    def write(*parts):
        text = pl.format("{} {} kernel: {}\n", pl.col("time").dt.to_string("%FT%T%:z"), "host", "line")
        with (tmp_path / "kern.log").open("a") as file:
            file.writelines(pl.concat(parts).sort("time").select(text).to_series())

    return Settings(syslog={"folder": tmp_path, "skip": ["store"]}), write


@pytest.fixture
def loki():
    with mock_loki() as mock:

        def write(*parts):
            mock.push_all(pl.concat(parts).with_columns(pl.col("time").dt.epoch("ns"), job=pl.lit("syslog")))

        write.mock = mock
        yield Settings(loki={"url": mock.url, "first_pull": "90d", "window": "30d", "retries": 0}), write


@pytest.fixture(params=["syslog", "loki"])
def log(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def fleet(store):
    fill(store, [interval(host) for host in HOSTS], [failure(HOSTS[1], 1)])


def statuses(store, settings, at):
    return host_statuses(load_history(store, settings, at)).select("host", "status", "status_since").rows()


def silent_after_ingest(store, settings, number):
    ingest(store, settings, end=day(number))
    return [host for host, status, _ in statuses(store, settings, day(number)) if status == "silent"]


def test_a_host_whose_logs_stopped_50_days_ago_is_silent_and_not_the_safest(store, log, hearank, tmp_path, monkeypatch):
    settings, write = log
    write(lines(HOSTS[1:], 0, 60), lines(HOSTS[:1], 0, 10))
    set_clock(monkeypatch, day(60))
    section = f'syslog.folder = "{tmp_path}"' if settings.syslog.folder else f'loki.url = "{settings.loki.url}"'
    (config := tmp_path / "hearank.toml").write_text(section)
    monkeypatch.setenv("HEARANK_CONFIG", str(config))
    ingest(store, settings)
    hearank("train", "--ranker", "count")
    hearank("rank")

    top = json.loads(hearank("top", "--percent", 100, "--format", "json").stdout)
    troubled = [(host["host"], host["status"], host["status_since"]) for host in top["hosts"] if host["status"] != "up"]
    assert troubled == [(HOSTS[0], "silent", format_time(day(10)))]
    assert not [code for code in codes(top["diagnostics"]) if code.startswith(("hosts.", "source."))]
    assert HOSTS[0] not in json.loads(hearank("place", "--gpus", 8 * 19, "--format", "json").stdout)["hosts"]
    history = load_history(store, settings, day(60))
    assert unobserved_spans(history).rows() == [(HOSTS[0], day(10), day(60))]
    assert read_runs(store).height == len(HOSTS)
    # On the day, it took a few hours to tell.
    assert [unobserved_spans(history.until(day(10) + hours * HOUR)).height for hours in (3, 7)] == [0, 1]
    assert [len(statuses(store, settings, day(10) + hours * HOUR)) for hours in (3, 4.5)] == [0, 1]


def test_a_host_that_returns_clears_at_a_refresh_and_its_time_stays_unobserved(store, log, monkeypatch):
    settings, write = log
    write(lines(HOSTS[1:], 0, 5), lines(HOSTS[:1], 0, 3))
    set_clock(monkeypatch, day(5))
    ingest(store, settings)
    keeper = StateKeeper(store, settings)
    origin = keeper.state_at(day(5)).origin
    assert statuses(store, settings, day(5)) == [(HOSTS[0], "silent", day(3))]

    write(lines(HOSTS, 5, 5.02))
    set_clock(monkeypatch, at := day(5) + 20 * MINUTE)
    assert poll_sources(store, settings, None, at) == ([], [])
    state = keeper.state_at(at)
    assert (state.origin, host_statuses(state.recent).height) == (origin, 0)
    assert state.recent.lulls.equals(derive_history(store, settings, at)[0].lulls)
    ingest(store, settings)
    assert unobserved_spans(load_history(store, settings, at)).rows() == [(HOSTS[0], day(3), day(5))]


def test_each_host_goes_by_its_own_pace(store, syslog):
    settings, write = syslog
    weekly, daily = lines(HOSTS[:1], 0, 78, 7 * 24 * HOUR), lines(HOSTS[1:2], 0, 70, 24 * HOUR)
    write(weekly, daily, lines(HOSTS[2:], 0, 83, 6 * HOUR), lines(["boots-once"], 1, 1.3))
    assert silent_after_ingest(store, settings, 83) == [HOSTS[1]]
    assert not statuses(store, settings, day(72))
    said = [one for one in diagnose(store, settings, day(83)) if one.code.startswith("hosts.")]
    assert [(one.code, one.subject.names) for one in said] == [("hosts.silent", (HOSTS[1],))]


def test_a_host_that_prometheus_still_hears_is_not_silent_for_its_logs(store, syslog):
    settings, write = syslog
    write(lines(HOSTS[2:], 0, 5), lines(HOSTS[:2], 0, 3))
    pull(store, [made_up_source("east", [sighting(HOSTS[0], 0, 5)])], 0, 5)
    assert silent_after_ingest(store, settings, 5) == [HOSTS[1]]
    assert unobserved_spans(load_history(store, settings, day(5)))["host"].to_list() == [HOSTS[1]]


def test_a_feed_of_errors_alone_tells_nothing_of_quiet_hosts(store, log):
    settings, write = log
    storms = lines(HOSTS[:1], 0, 2, text="nvme0: I/O timeout"), lines(HOSTS[1:3], 0, 5, text="nvme0: I/O timeout")
    write(lines(HOSTS[3:], 0, 2, text=XID), *storms)
    assert silent_after_ingest(store, settings, 5) == []


def test_a_log_that_loses_every_host_silences_none_and_gives_each_time_to_return(store, syslog, monkeypatch):
    settings, write = syslog
    write(lines(HOSTS, 0, 3), lines(HOSTS[:5], 3.5, 3.55))
    set_clock(monkeypatch, day(3.55))
    assert silent_after_ingest(store, settings, 3.55) == []
    write(lines(HOSTS[:-1], 3.55, 4))
    set_clock(monkeypatch, day(4))
    assert silent_after_ingest(store, settings, 4) == HOSTS[-1:]
    assert (HOSTS[0], day(3), day(3.5)) in unobserved_spans(load_history(store, settings, day(4))).rows()


def test_a_log_server_that_hears_only_itself_silences_no_host(store, syslog):
    settings, write = syslog
    write(lines(HOSTS, 0, 3), lines(["loghost"], 0, 5))
    assert silent_after_ingest(store, settings, 5) == []


def test_a_host_under_a_new_spelling_or_a_late_clock_is_not_silent(store, syslog, monkeypatch):
    settings, write = syslog
    write(lines(HOSTS[2:], 0, 3), lines(HOSTS[:1], 0, 2), lines(["GPU00.example.org"], 2, 3), lines(HOSTS[1:2], 0, 3))
    ingest(store, settings, end=day(3))
    for quarter in range(1, 5):
        since, until = 3 + (quarter - 1) / 12, 3 + quarter / 12
        write(lines([*HOSTS[2:], "GPU00.example.org"], since, until), lines(HOSTS[1:2], since - 0.375, until - 0.375))
        assert silent_after_ingest(store, settings, until) == []


def test_late_lines_undo_a_silence(store, loki):
    settings, write = loki
    write(lines(HOSTS[1:], 0, 5), lines(HOSTS[:1], 0, 2), lines(HOSTS[:1], 3, 5))
    ingest(store, settings, end=day(4))
    assert load_history(store, settings, day(4)).lulls.height == 1
    write(lines(HOSTS[:1], 2, 3))
    ingest(store, settings, end=day(5))
    assert load_history(store, settings, day(5)).lulls.is_empty()


def test_a_log_that_is_not_heeded_silences_no_host(store, syslog):
    settings, write = syslog
    write(lines(HOSTS[1:], 0, 5), lines(HOSTS[:1], 0, 3))
    assert silent_after_ingest(store, settings, 5) == HOSTS[:1]
    for other in (settings.with_values(syslog={"observes": False}), Settings(loki={"url": "http://127.0.0.1:1"})):
        assert load_history(store, other, day(5)).lulls.is_empty()
    forget(store, settings.syslog.key)
    assert read_runs(store).is_empty()


def test_loki_counts_many_hosts_in_few_small_queries_and_a_quiet_poll_counts_none(store, loki):
    settings, write = loki
    write(lines([f"gpu-{number:05}" for number in range(2000)], 0, 0.1))
    ingest(store, settings, start=day(0), end=day(0.1))
    assert read_runs(store).height == 2000
    assert sum("count_over_time" in query["query"] for query in write.mock.queries) < 10
    write.mock.queries.clear()
    poll_sources(store, settings, None, day(0.11))
    assert len(write.mock.queries) == 1


def test_a_loki_that_will_not_count_loses_no_error_and_silences_no_host(store, loki):
    settings, write = loki
    write(lines(HOSTS, 0, 5), lines(HOSTS[:1], 4, 4.02, text=XID))
    ingest(store, settings, end=day(3))
    mock = write.mock
    mock.server.respond = lambda asked: asked.reply(400, b"no") if "count" in asked.path else mock.respond(asked)
    (read,) = ingest(store, settings, end=day(5))
    assert (read.events, codes(read.diagnostics)) == (1, ["log-lines.uncounted"])
    assert not statuses(store, settings, day(5))
