"""What `sources/protocol.py` promises, of every source. Each has two failures: one in the first hour, one in the third.

Prometheus and the folder are real. Loki is a mock, and Slurm's programs are scripts that print what they would.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from hearank.core import SourceError
from hearank.history.loading import load_events
from hearank.settings import Settings
from hearank.sources.protocol import Request
from hearank.sources.registry import configured_sources
from hearank.store import Store, log
from hearank.store.monitoring import read_spans
from hearank.store.sources import read_down, read_log_sources
from hearank.tasks.ingest import ingest
from hearank.tasks.polling import poll_sources
from tests.support.clock import set_clock
from tests.support.gateway import gateway
from tests.support.loki import mock_loki
from tests.support.prometheus import TEMP, Series, at, module_server

EARLY, MIDDLE, LATE, END = 30, 120, 150, 180  # minutes
FAILURES = [("a", at(EARLY)), ("b", at(LATE))]
XID = "NVRM: Xid (PCI:0000:07:00): 79, pid=1, name=job"
# Prints the header, and the rows that overlap the span that it was asked for.
SLURM = """
import datetime, pathlib, re, sys
header, *rows = pathlib.Path(sys.argv[1]).read_text().splitlines()
print(header)
for asked in re.findall(r"=(\\S+T[0-9:]+) \\S+=(\\S+T[0-9:]+)", " ".join(sys.argv)):
    first, last = (datetime.datetime.fromisoformat(time + "Z").timestamp() for time in asked)
    print(*(row for row in rows if int(row.split("|")[1]) < last and int(row.split("|")[2]) >= first), sep="\\n")
"""


@dataclass
class Rig:
    settings: Settings
    stop: Callable[[], object]
    start: Callable[[], object]
    second_failure: Callable[[], object] = lambda: None  # for a source that cannot be asked about a span

    @property
    def source(self):
        (source,) = configured_sources(self.settings)
        return source


def series():
    made = Series()
    for host, minute in (("a", EARLY), ("b", LATE)):
        made.add(TEMP, host, 50, 0, END, 5)
        made.xids(host, {0: 0, minute: 79}, END, 5)
    return made


url = module_server(series)


def behind(server, settings):
    working = server.respond

    def respond(function):
        return lambda: setattr(server, "respond", function)

    return Rig(settings, respond(lambda exchange: exchange.reply(503, b"")), respond(working))


def reading(path: Path, settings, *more):
    away = path.with_name("away")
    return Rig(settings, lambda: path.rename(away), lambda: away.rename(path), *more)


@pytest.fixture
def prometheus(url):
    with gateway(url) as server:
        yield behind(server, Settings(prometheus={"url": server.url, "retries": 0, "first_pull": "1d"}))


@pytest.fixture
def loki():
    with mock_loki() as mock:
        for host, time in FAILURES:
            mock.push(time, XID, job="syslog", host=host)
        yield behind(mock.server, Settings(loki={"url": mock.url, "retries": 0, "first_pull": "1d"}))


@pytest.fixture
def syslog(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    first, second = (f"{time.isoformat()} {host} kernel: {XID}\n" for host, time in FAILURES)
    (folder / "kern.log").write_text(first)
    return reading(
        folder, Settings(syslog={"folder": folder}), lambda: (folder / "kern.log").write_text(first + second)
    )


def slurm(tmp_path, program, lines):
    (rows := tmp_path / "rows").write_text("\n".join(lines))
    command = [sys.executable, "-I", "-S", "-c", SLURM, str(rows)]
    return reading(rows, Settings(**{program: {"clusters": ["test"], "command": command}}))


@pytest.fixture
def sacctmgr(tmp_path):
    drains = [
        f"{host}|{time.timestamp():.0f}|{time.timestamp() + 60:.0f}|DRAIN|root(0)|Xid 79" for host, time in FAILURES
    ]
    return slurm(tmp_path, "sacctmgr", ["NodeName|TimeStart|TimeEnd|State|User|Reason", *drains])


@pytest.fixture
def sacct(tmp_path):
    ends = [(host, int(time.timestamp())) for host, time in FAILURES]
    jobs = [f"{ord(host)}|{end - 60}|{end}|NODE_FAIL|{host}" for host, end in ends]
    return slurm(tmp_path, "sacct", ["JobIDRaw|Start|End|State|NodeList", *jobs])


@pytest.fixture(params=["prometheus", "loki", "syslog", "sacctmgr", "sacct"])
def rig(request, monkeypatch):
    set_clock(monkeypatch, at(END))
    rig = request.getfixturevalue(request.param)
    assert rig.source.kind == request.param
    return rig


@pytest.fixture
def begun(rig, store):
    """An ingest has read the first failure, and the second has happened since."""
    ingest(store, rig.settings, end=at(MIDDLE))
    assert failures(store) == FAILURES[:1]
    rig.second_failure()
    return rig


def failures(store):
    return load_events(store, Settings()).filter(verdict="failure").sort("start").select("host", "start").rows()


def test_batches_come_in_order_and_hold_what_the_source_says_that_it_gives(rig):
    source = rig.source
    batches = list(source.read(Request(None, at(END))))
    times = [time for batch in batches for time in batch.span]
    assert (times, times[-1]) == (sorted(times), at(END))
    assert any(batch.sightings.height for batch in batches) == source.sees_hosts
    assert any(batch.heard for batch in batches) != source.sees_hosts
    assert rig.settings.source_names == {source.name}
    assert (source.name in rig.settings.log_sources) != source.sees_hosts


def test_a_poll_finds_what_an_ingest_does_and_marks_no_time_as_read(begun, store):
    settings, read = begun.settings, read_spans(store)
    assert poll_sources(store, settings, None, at(END)) == ([], [])
    assert (failures(store), read_spans(store)) == (FAILURES, read)

    (pull,) = ingest(store, settings)
    assert (pull.changes + pull.events, pull.unit) == (0, begun.source.unit)
    assert (failures(store), read_spans(store)[pull.server][-1][1]) == (FAILURES, at(END))
    assert (pull.server in read_log_sources(store)) != begun.source.sees_hosts


def test_reading_again_or_at_once_gives_the_same(begun, store, tmp_path):
    ingest(store, begun.settings)
    (again,) = ingest(store, begun.settings, again=True)
    ingest(whole := Store.open(tmp_path / "whole", create=True), begun.settings, start=again.start)
    assert again.changes + again.events == 0
    assert (failures(store), read_spans(store)) == (failures(whole), read_spans(whole))


@pytest.mark.parametrize("first", ["poll", "ingest"])
def test_it_is_down_from_the_first_failure_until_it_is_read_and_nothing_is_lost(begun, store, monkeypatch, first):
    def fails(how):
        if how == "poll":
            return poll_sources(store, begun.settings, None, at(minute))[1][0]
        with pytest.raises(SourceError) as raised:
            ingest(store, begun.settings)
        return raised.value.result[0].error

    before = log.position(store), read_spans(store)
    begun.stop()
    for minute, how in enumerate([first, "ingest", "poll"], END):
        set_clock(monkeypatch, at(minute))
        reason = fails(how)
        down = read_down(store)[begun.source.name]
        assert (down.since, down.reason) == (at(END), reason)
    assert (log.position(store), read_spans(store)) == before

    begun.start()
    for how, is_down in zip(sorted(["poll", "ingest"], key=first.__ne__), [True, False], strict=True):
        ingest(store, begun.settings) if how == "ingest" else poll_sources(store, begun.settings, None, at(minute + 1))
        assert (bool(read_down(store)), failures(store)) == (is_down, FAILURES)


def test_its_check_tells_whether_it_answers(rig):
    first, *_ = rig.source.check(at(END), None)
    assert (first.code, first.subject.names) == ("connection.ok", (rig.source.name,))
    rig.stop()
    with pytest.raises(SourceError):
        list(rig.source.check(at(END), None))
