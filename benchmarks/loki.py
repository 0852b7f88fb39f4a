"""Pulling a million made-up Xid lines from a mock of Loki, beside a client that gathers the same pages in a list."""

import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from benchmarks.measure import HEARANK, Figure, time_command
from tests.support.loki import mock_loki

LINES = 10**6
_START = datetime(2025, 3, 1, tzinfo=UTC)
_APART = 80_000_000  # nanoseconds, so that all lie in one window of a day
_GATHER = """
import sys, requests
url, start, lines = sys.argv[1] + "/loki/api/v1/query_range", int(sys.argv[2]), []
query = {"query": '{job="syslog"}', "end": start + 86400 * 10**9, "limit": 5000, "direction": "forward"}
while streams := requests.get(url, query | {"start": start}).json()["data"]["result"]:
    page = [(int(time), stream["stream"], text) for stream in streams for time, text in stream["values"]]
    start, lines = max(time for time, *_ in page) + 1, lines + page
"""


def run() -> Iterator[Figure]:
    for hosts in (10, 1000):
        number, first = pl.int_range(LINES), int(_START.timestamp()) * 10**9
        lines = pl.select(
            time=first + number * _APART,
            line=pl.format("NVRM: Xid (PCI:0000:3b:00): 13, pid={}, name=train, Graphics SM Warp Exception", number),
            job=pl.lit("syslog"),
            host=pl.format("node-{}", number % hosts),
        )
        with mock_loki() as loki, tempfile.TemporaryDirectory() as folder:
            loki.push_all(lines)
            Path(folder, "site.toml").write_text(f'loki.url = "{loki.url}"')
            options = f"--quiet --from 2025-03-01 --to 2025-03-02 --config {folder}/site.toml --store {folder}/store"
            cost = time_command(HEARANK, "ingest", *options.split())
            baseline = time_command(sys.executable, "-c", _GATHER, loki.url, str(first))
            with closing(sqlite3.connect(f"{folder}/store/hearank.db")) as database:
                (events,) = database.execute("SELECT count(*) FROM pulled_events").fetchone()
        yield Figure(
            f"`ingest`, {LINES:,} lines from a mock of Loki (simulated), making {events:,} events",
            f"{cost.seconds:.0f} s",
            f"the same pages, only gathered: {baseline.seconds:.0f} s, {baseline.peak_mib:,.0f} MiB",
            "300 MB",
            cost.peak_mib * 2**20 < 300e6,
            cost.peak_mib,
        )
