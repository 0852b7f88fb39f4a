"""Readings of degraded cards and links."""

import sqlite3
from collections.abc import Collection, Sequence
from datetime import datetime

import msgspec
import polars as pl

from hearank.core import EARLIEST, LATEST, Span
from hearank.core.times import to_micros
from hearank.domain.degradation import PART, READINGS
from hearank.store.directory import Store
from hearank.store.sql import query_frame, to_rows

_PART, _COLUMNS = ", ".join(PART), ", ".join(READINGS)
# SQLite would visit every row to group them. These hop along the primary key, from each value to the next.
_LAST = """
WITH RECURSIVE hosts(host) AS (
    SELECT min(host) FROM degradation
    UNION ALL SELECT (SELECT min(host) FROM degradation WHERE host > own.host) FROM hosts AS own WHERE host NOT NULL
), gpus(host, gpu) AS (
    SELECT host, (SELECT min(gpu) FROM degradation WHERE host = own.host) FROM hosts AS own
    UNION ALL SELECT host, (SELECT min(gpu) FROM degradation WHERE host = own.host AND gpu > own.gpu)
    FROM gpus AS own WHERE gpu NOT NULL
), links(host, gpu, link) AS (
    SELECT host, gpu, (SELECT min(link) FROM degradation WHERE host = own.host AND gpu = own.gpu) FROM gpus AS own
    UNION ALL SELECT host, gpu, (
        SELECT min(link) FROM degradation WHERE host = own.host AND gpu = own.gpu AND link > own.link
    ) FROM links AS own WHERE link NOT NULL
)
SELECT host, gpu, link, (
    SELECT max(time) FROM degradation WHERE host = own.host AND gpu = own.gpu AND link = own.link AND time < ?
) AS time FROM links AS own
"""


def add_readings(connection: sqlite3.Connection, readings: pl.DataFrame, entry: int | None) -> int:
    """Returns how many are new. The first reading of a step stands."""
    if readings.is_empty():
        return 0
    sql = f"INSERT OR IGNORE INTO degradation VALUES ({', '.join('?' * len(READINGS))}, ?)"
    return connection.executemany(sql, ((*row, entry) for row in to_rows(readings.select(list(READINGS))))).rowcount


def add_unjudged(connection: sqlite3.Connection, hosts: Collection[str], span: Span) -> None:
    sql = """INSERT INTO unjudged_hosts VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET start = min(start, ?2), "end" = max("end", ?3)"""
    connection.executemany(sql, ((host, *map(to_micros, span)) for host in hosts))


def read_unjudged(store: Store, span: Span) -> list[str]:
    """The hosts, by sources' names, that had cards with no utilisation in a span."""
    sql = 'SELECT host FROM unjudged_hosts WHERE "end" > ? AND start <= ?'
    with store.reading(needs_format=9) as connection:
        return [host for (host,) in connection.execute(sql, [*map(to_micros, span)])]


def read_readings(store: Store, span: Span = (EARLIEST, LATEST), hosts: Collection[str] | None = None) -> pl.DataFrame:
    """From a span's start up to its end, in order of card or link, and then of time. `hosts` are sources' names."""
    where, values = "time >= ? AND time < ?", list[object](map(to_micros, span))
    if hosts is not None:
        where += " AND host IN (SELECT value FROM json_each(?))"
        values.append(msgspec.json.encode(list(hosts)).decode())
    with store.reading(needs_format=7) as connection:
        return readings_in(connection, f"{where} ORDER BY {_PART}, time", values)


def read_degraded(store: Store, before: datetime) -> pl.DataFrame:
    """The last reading before a time of each card and link, unless it was then seen sound.

    It takes a few seeks for each part that ever had a reading, however many readings there are.
    """
    sql = f"SELECT {_COLUMNS} FROM ({_LAST}) CROSS JOIN degradation USING ({_PART}, time) WHERE cause NOT NULL"
    with store.reading(needs_format=7) as connection:
        return query_frame(connection, sql, READINGS, [to_micros(before)])


def readings_in(connection: sqlite3.Connection, where: str, values: Sequence[object]) -> pl.DataFrame:
    return query_frame(connection, f"SELECT {_COLUMNS} FROM degradation WHERE {where}", READINGS, values)
