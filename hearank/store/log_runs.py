"""When each host was heard in a log. Only ingests change its runs, so a poll's news is a few rows beside them."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

import polars as pl

from hearank.core import Span
from hearank.domain.monitoring import merge_runs
from hearank.domain.pace import HOST_HOURS, Run, folded, hour_number, hour_start
from hearank.store.directory import Store
from hearank.store.sql import query_frame

_RUNS = pl.Schema(
    {"source": pl.String(), **HOST_HOURS, "pause": pl.Float64()} | dict.fromkeys(("hours", "paced", "due"), pl.Int64())
)


def add_polled_hours(connection: sqlite3.Connection, source: str, hours: pl.DataFrame) -> None:
    connection.executemany(
        "INSERT OR IGNORE INTO polled_hours VALUES (?, ?, ?, ?)", ((source, *row) for row in hours.iter_rows())
    )


def add_hours(connection: sqlite3.Connection, source: str, hours: pl.DataFrame, until: datetime) -> list[Span]:
    """Fold an ingest's hours, and the polls' up to its end, into their hosts' runs. Returns when any host was heard."""
    sql = "DELETE FROM polled_hours WHERE server = ? AND first <= ? RETURNING host, first, last"
    polled = connection.execute(sql, [source, hour_number(until)]).fetchall()
    if hours.is_empty() and not polled:
        return []
    hours = pl.concat([hours, pl.DataFrame(polled, HOST_HOURS, orient="row")])
    heard, runs = defaultdict(list), defaultdict(list)
    for host, *span in hours.iter_rows():
        heard[host].append(tuple(span))
    for host, *run in connection.execute(
        f"SELECT host, {', '.join(Run._fields)} FROM log_runs WHERE server = ?", [source]
    ):
        runs[host].append(Run(*run))
    revised = {host: new for host, spans in heard.items() if (new := folded(runs[host], spans)) != runs[host]}
    connection.executemany("DELETE FROM log_runs WHERE server = ? AND host = ?", ((source, host) for host in revised))
    connection.executemany(
        "INSERT INTO log_runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        ((source, host, *run, run.due if run is own[-1] else None) for host, own in revised.items() for run in own),
    )
    together = merge_runs(hours, [], 1).iter_rows()
    spans = ((hour_start(first), min(hour_start(last + 1), until)) for first, last in together)
    return [(since, until) for since, until in spans if since < until]


def read_runs(store: Store) -> pl.DataFrame:
    """The fields of each `Run`, with its `source` and `host`. `due` is set only for a host's newest."""
    with store.reading(needs_format=6) as connection:
        return query_frame(connection, "SELECT * FROM log_runs", _RUNS)


def read_polled_hours(store: Store, hosts: Collection[str]) -> pl.DataFrame:
    """The `HOST_HOURS` of these hosts that polls have found since the last ingest."""
    sql = "SELECT host, first, last FROM polled_hours WHERE host IN (SELECT value FROM json_each(?))"
    with store.reading(needs_format=6) as connection:
        return query_frame(connection, sql, HOST_HOURS, [json.dumps(list(hosts))])


def read_overdue(store: Store, source: str, at: datetime) -> frozenset[str]:
    """The hosts that a log should have heard again by this time, and that no poll has."""
    sql = (
        "SELECT host FROM log_runs AS run WHERE server = ? AND due <= ? AND NOT EXISTS "
        "(SELECT 1 FROM polled_hours WHERE host = run.host AND server = run.server AND last > run.last)"
    )
    with store.reading(needs_format=6) as connection:
        return frozenset(host for (host,) in connection.execute(sql, [source, hour_number(at)]))
