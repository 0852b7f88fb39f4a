"""Every line comes once, whatever shares its instant and however small a page is."""

import json
import subprocess

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hearank.core import SourceError, format_time
from hearank.settings.logs import LokiSettings
from hearank.sources.loki.client import Client, needles_query, to_nanoseconds
from tests.support.fleets import day
from tests.support.loki import mock_loki
from tests.support.needs import program

SELECTOR = '{job="syslog"}'


@pytest.fixture(scope="module")
def loki():
    with mock_loki() as mock:
        yield mock


def load(loki, rows):
    """Each row is nanoseconds into day 0, a host and a line."""
    lines = pl.DataFrame(list(rows), {"time": pl.Int64, "host": pl.String, "line": pl.String}, orient="row")
    loki.lines = loki.lines.clear()
    loki.push_all(lines.with_columns(pl.col("time") + to_nanoseconds(day(0)), job=pl.lit("syslog")))


def read(loki, page_size, query=SELECTOR):
    with Client(LokiSettings(url=loki.url, page_size=page_size)) as client:
        entries = [entry for page in client.pages(query, (day(0), day(1))) for entry in page]
    assert [entry.nanoseconds for entry in entries] == sorted(entry.nanoseconds for entry in entries)
    return sorted((time - to_nanoseconds(day(0)), labels.get("host", ""), text) for time, labels, text in entries)


@settings(max_examples=10)
@given(
    st.sets(st.tuples(st.integers(0, 2), st.sampled_from(["", "a", "a.b", "b"]), st.text('x."\\\né|', max_size=3))),
    st.integers(2, 5),
)
def test_no_line_is_lost_or_doubled(loki, rows, page_size):
    load(loki, rows)
    assert read(loki, page_size) == sorted(rows)


@pytest.mark.parametrize(
    "rows",
    [
        [(5, f"gpu{number:03}", "the same on every host") for number in range(200)],
        [(5, "gpu001", f"{'long ' * 250}{number}") for number in range(60)],
    ],
    ids=["hosts", "lines"],
)
def test_an_instant_with_more_lines_than_a_page_holds(loki, rows):
    rows = [(4, "gpu001", "before"), *rows, (6, "gpu001", "after")]
    load(loki, rows)
    loki.queries.clear()
    assert read(loki, 25) == sorted(rows)
    assert len(loki.queries) < 40


def test_lines_that_cannot_be_told_apart_are_an_error_and_not_a_loss(loki):
    load(loki, [(5, "a", "twin")] * 4)
    with pytest.raises(SourceError, match="Raise `page_size`"):
        read(loki, 3)


def test_a_lower_limit_of_the_servers_is_found(loki, monkeypatch):
    monkeypatch.setattr(loki, "max_entries", 7)
    load(loki, rows := [(number, "a", "line") for number in range(20)])
    assert read(loki, 100) == rows


def test_a_page_too_large_for_lokis_own_messages_is_halved(loki, monkeypatch):
    def respond(exchange):
        if "limit=100" in exchange.path:
            return exchange.reply(413, b"response larger than the max message size (5000000 vs 4194304)")
        return loki.respond(exchange)

    monkeypatch.setattr(loki.server, "respond", respond)
    load(loki, rows := [(number, "a", "line") for number in range(20)])
    assert read(loki, 100) == rows


def test_the_new_engines_warning_is_no_partial_answer(loki, monkeypatch):
    warning = "Query was executed using the new experimental query engine and dataobj storage."
    answer = json.dumps({"status": "success", "data": {"result": []}, "warnings": [warning]}).encode()
    monkeypatch.setattr(loki.server, "respond", lambda exchange: exchange.reply(200, answer))
    assert read(loki, 100) == []


def test_needles_are_text(loki):
    load(loki, rows := [(0, "a", 'an Xid ("x") here'), (1, "a", r"a.c\d"), (2, "a", "abc1")])
    assert read(loki, 10, f"""{SELECTOR} {needles_query(['Xid ("x', "a.c" + chr(92) + "d"])}""") == rows[:2]


def test_logcli_reads_the_same_lines(loki):
    rows = [(number // 3 * 1000, f"gpu{number % 7}", f"NVRM: Xid (PCI:0000:07:00): {number}") for number in range(100)]
    load(loki, [*rows, (50, "gpu1", "of no interest")])
    query = f"{SELECTOR} {needles_query(['Xid ('])}"
    options = "--forward --quiet --limit=0 --batch=10 --output=jsonl --include-common-labels --timezone=UTC"
    span = f"--from={format_time(day(0))}", f"--to={format_time(day(1))}"
    command = [program("logcli"), f"--addr={loki.url}", "query", *options.split(), *span, query]
    printed = pl.read_ndjson(subprocess.check_output(command, env={})).unnest("labels")
    time = pl.col("timestamp").str.to_datetime("%FT%T%.fZ", time_unit="ns").dt.epoch("ns") - to_nanoseconds(day(0))
    theirs = printed.select(time, "host", "line").rows()
    assert read(loki, 10, query) == sorted(theirs) == sorted(rows)
